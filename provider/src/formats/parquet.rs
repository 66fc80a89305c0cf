//! Local Parquet files, read a page at a time.

use std::fs::File;
use std::path::Path;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use ferrosql_dataset::Result;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

/// Reads the footer.
pub(crate) fn open(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    Ok(ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?)
}

pub(crate) fn read_whole(path: &Path) -> Result<RecordBatch> {
    let reader = open(path)?.build()?;
    let schema = reader.schema();
    Ok(concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>()?)?)
}
