use std::sync::Arc;

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::TableScan;

use crate::files::FileTable;
use crate::import::ImportTable;
use crate::in_place::FileBacked;

/// The scanned table, if its rows are those of some files.
pub(super) fn backing(scan: &TableScan) -> Option<Arc<dyn FileBacked>> {
    let table = source_as_provider(&scan.source).ok()?;
    match table.downcast_ref::<FileTable>() {
        Some(table) => Some(Arc::new(table.clone())),
        None => Arc::clone(&table.downcast_ref::<ImportTable>()?.source).backing(),
    }
}
