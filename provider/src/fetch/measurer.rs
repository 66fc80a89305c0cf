//! From cells to the results of the functions that only measure a blob.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, LargeBinaryArray};
use ferrosql_dataset::{BlobReader, Result};
use ferrosql_media::functions::{Body, Function, Measured, Memo, Source, Tools};
use futures::executor;
use tokio::sync::Semaphore;

/// What all of a plan's measuring shares.
pub(super) struct Measurer {
    pub blobs: Arc<BlobReader>,
    /// By cell, so that a filter's images are not read again for the `SELECT` list.
    known: Box<Memo<Measured>>,
    pub wants_sharpness: AtomicBool,
    pub threads: usize,
    cores: Semaphore,
}

impl Measurer {
    pub fn new(blobs: &Arc<BlobReader>, threads: usize) -> Self {
        let (known, wants_sharpness) = (Box::new(Memo::new()), AtomicBool::new(false));
        Self { blobs: Arc::clone(blobs), known, wants_sharpness, threads, cores: Semaphore::new(threads) }
    }

    /// For each row that is not NULL, a result for each function.
    pub fn rows(&self, cells: &LargeBinaryArray, functions: &[&Function]) -> Result<Vec<Vec<ArrayRef>>> {
        let results = |source: &mut dyn Source, measured: Option<&Measured>| {
            let result = |function: &&Function| match (&function.body, measured) {
                (Body::Signal { pick, .. }, Some(measured)) => pick(measured),
                _ => function.probe(source),
            };
            functions.iter().map(result).collect::<Vec<_>>()
        };
        if functions.iter().all(|function| function.reads_header()) {
            let found = self.blobs.inspect(cells, 1, |blob| results(blob, None))?;
            return Ok(found.into_iter().map(Option::unwrap_or_default).collect());
        }
        let needs_header = functions.iter().any(|function| function.reads_header());
        let known: Vec<_> = cells.iter().map(|cell| self.known.get(self.known.key(cell?))).collect();
        let unread = cells.iter().zip(&known).map(|(cell, known)| cell.filter(|_| needs_header || known.is_none()));
        let blobs = self.blobs.fetch(&unread.collect())?;

        let _core = executor::block_on(self.cores.acquire());
        let (mut tools, with_sharpness) = (Tools::default(), self.wants_sharpness.load(Relaxed));
        let row = |(row, known): (usize, Option<Measured>)| {
            if cells.is_null(row) {
                return Vec::new();
            }
            let blob = blobs.value(row);
            let measure = || self.known.put(self.known.key(cells.value(row)), tools.measure(blob, with_sharpness));
            results(&mut Cursor::new(blob), Some(&known.unwrap_or_else(measure)))
        };
        Ok(known.into_iter().enumerate().map(row).collect())
    }
}
