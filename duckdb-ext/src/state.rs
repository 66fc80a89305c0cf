//! What a function keeps from one batch to the next.

use std::sync::Arc;

use ferrosql_dataset::{BlobReader, Result};

use crate::scan::Scan;
use crate::settings::Settings;
use crate::signals::Watch;

/// It never outlives a query, so neither do its open shards.
pub struct State {
    pub settings: Settings,
    pub blobs: BlobReader,
    pub watch: Option<Watch>,
    scan: Option<Arc<Scan>>,
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self { settings, blobs: BlobReader::default(), watch: None, scan: None }
    }

    pub fn scan(&mut self, handle: i64) -> Result<Arc<Scan>> {
        if let Some(scan) = self.scan.as_ref().filter(|scan| scan.handle == handle) {
            return Ok(Arc::clone(scan));
        }
        Ok(Arc::clone(self.scan.insert(Scan::find(handle, &self.settings)?)))
    }
}
