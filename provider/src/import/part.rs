//! Some of an importer's files, with the columns and types that all of them have given it.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use ferrosql_dataset::{BlobReader, Result};

use super::table::{Emit, ImportTable, Source};

struct Part {
    whole: Arc<dyn Source>,
    files: Range<usize>,
}

impl ImportTable {
    pub fn of_files(&self, files: Range<usize>) -> Self {
        Self { kind: self.kind, source: Arc::new(Part { whole: Arc::clone(&self.source), files }) }
    }
}

impl Source for Part {
    fn schema(&self) -> SchemaRef {
        self.whole.schema()
    }

    fn rows(&self) -> usize {
        let files = self.whole.files().unwrap_or_default();
        files.iter().take(self.files.end).skip(self.files.start).map(|&(rows, _)| rows as usize).sum()
    }

    fn has_cells(&self, column: usize) -> bool {
        self.whole.has_cells(column)
    }

    fn blobs(&self) -> Option<&BlobReader> {
        self.whole.blobs()
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        self.whole.scan_files(self.files.clone(), columns, emit)
    }
}
