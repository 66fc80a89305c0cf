//! What a function keeps from one batch to the next.

use std::sync::Arc;

use ferrosql_dataset::{BlobReader, Result};

use crate::scan::Scan;
use crate::settings::Settings;
use crate::signals::Watch;

/// It never outlives a query, so neither do its open local shards.
pub struct State {
    pub settings: Settings,
    pub blobs: Arc<BlobReader>,
    pub watch: Option<Watch>,
    scan: Option<Arc<Scan>>,
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self { settings, blobs: Arc::default(), watch: None, scan: None }
    }

    pub fn scan(&mut self, handle: i64) -> Result<Arc<Scan>> {
        if let Some(scan) = self.scan.as_ref().filter(|scan| scan.handle == handle) {
            return Ok(Arc::clone(scan));
        }
        let scan = Scan::find(handle, &self.settings)?;
        if let Some(remote) = &scan.remote {
            self.blobs = Arc::clone(&remote.blobs);
            self.watch = self.watch.take().or_else(|| remote.stops_at_ctrl_c.then(Watch::start));
        }
        Ok(Arc::clone(self.scan.insert(scan)))
    }
}
