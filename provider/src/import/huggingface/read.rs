//! One file's rows, in the columns of the whole table and in batches of a few megabytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::DataType;
use ferrosql_dataset::take::Layout;
use ferrosql_dataset::{Error, OpenFile, Result};
use parquet::file::metadata::ParquetMetaData;

use super::{Content, HuggingFace, Shard, media};
use crate::files::ipc;
use crate::formats::parquet::{ParquetFile, row_bytes};
use crate::formats::widen::conformed;
use crate::import::table::{BATCH_BYTES, BATCH_ROWS, Emit};

/// A footer gives only the average size of a row, and repeated blobs count in it once.
const BLOB_BATCH_ROWS: usize = 128;
const REMOTE_FILES_AT_ONCE: usize = 16;

impl HuggingFace {
    pub(super) fn read(&self, shard: &Shard, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        let open = OpenFile::open(&shard.path)?;
        if open.edition != shard.edition {
            return Err(Error::corrupt("it has changed since it was first read; call read_huggingface again"));
        }
        let has_blobs = columns.iter().any(|&column| self.schema.field(column).data_type() == &DataType::LargeBinary);
        let files_at_once = if shard.path.is_remote() { REMOTE_FILES_AT_ONCE } else { 1 };
        let mut shape = |batch: RecordBatch| {
            // Nothing tells the size of a file that a row only names.
            let names_files = has_blobs && batch.columns().iter().any(media::names_files);
            let step = if names_files { files_at_once } else { BATCH_ROWS };
            (0..batch.num_rows()).step_by(step).try_for_each(|start| {
                let rows = batch.slice(start, step.min(batch.num_rows() - start));
                let arrays = columns.iter().map(|&column| self.array(shard, column, &rows)).collect::<Result<_>>()?;
                emit(arrays, rows.num_rows())
            })
        };
        if self.layout == Layout::Arrow {
            let is_needed = |name: &String| columns.iter().any(|&column| self.contents[column].stored() == Some(name));
            return ipc::read(&open, is_needed, &mut shape);
        }
        let stored = ParquetFile::open(open)?;
        let file = &stored.footer;
        // A name needs only the `path` of its struct.
        let is_needed = |leaf: &[String]| {
            columns.iter().any(|&column| match &self.contents[column] {
                Content::Basename(stored) | Content::Path(stored) => leaf == [stored.as_str(), "path"],
                other => other.stored() == Some(&leaf[0]),
            })
        };
        let all = file.parquet_schema().columns().iter().enumerate();
        let leaves: Vec<usize> = all.filter(|(_, leaf)| is_needed(leaf.path().parts())).map(|(at, _)| at).collect();
        let batch_rows =
            rows_in_a_batch(file.metadata(), &leaves).min(if has_blobs { BLOB_BATCH_ROWS } else { BATCH_ROWS });
        stored.batches(&leaves, batch_rows)?.try_for_each(|batch| shape(batch?))
    }

    pub(super) fn array(&self, shard: &Shard, column: usize, batch: &RecordBatch) -> Result<ArrayRef> {
        let (field, content, rows) = (self.schema.field(column), &self.contents[column], batch.num_rows());
        let Some(name) = content.stored() else {
            return Ok(Arc::new(StringArray::from(vec![shard.split.as_deref(); rows])));
        };
        let Some(stored) = batch.column_by_name(name).filter(|stored| !stored.data_type().is_null()) else {
            return Ok(new_null_array(field.data_type(), rows));
        };
        let classes =
            |as_names| self.classes[name].column(stored, shard.classes.get(name).map(|own| &own[..]), as_names);
        let values = match content {
            Content::Basename(_) => media::basenames(stored),
            Content::Path(_) => media::paths(stored),
            Content::Blob(_) => media::blobs(stored, &shard.path),
            Content::Class(_) => classes(false),
            Content::ClassName(_) => classes(true),
            Content::Value(_) | Content::Split => return conformed(Some(stored), field, rows),
        };
        values.map_err(|error| error.at(format_args!("column '{name}'")))
    }
}

fn rows_in_a_batch(file: &ParquetMetaData, leaves: &[usize]) -> usize {
    (BATCH_BYTES / file.row_groups().iter().map(|group| row_bytes(group, leaves)).fold(1, usize::max)).max(1)
}
