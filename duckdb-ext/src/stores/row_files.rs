//! Local Parquet files that stand in for a remote index, and hold nothing but `sample_id`.
//!
//! No API lets an extension add a file system. `range()` could number the rows too, but DuckDB runs it on one thread,
//! prunes nothing in it, and delays blobs past a top-N only above `read_parquet`.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use ferrosql_dataset::{Error, Location, Result, StoredColumn, StoredTable, Table};
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding;
use parquet::file::properties::WriterProperties;
use tempfile::{NamedTempFile, TempDir};

use crate::signals;

/// They are removed when the database closes.
#[derive(Default)]
pub struct RowFiles(Mutex<Vec<Folder>>);

struct Folder {
    parent: PathBuf,
    has_made_parent: bool,
    own: TempDir,
    process: u32,
}

impl RowFiles {
    /// `stored` as it lies in stand-ins, which go below `parent`.
    pub fn stand_in(&self, stored: StoredTable, parent: &Path) -> Result<StoredTable> {
        let blame = |error: Error| error.at(format_args!("a temporary file in {}", parent.display()));
        let folder = self.folder(parent).map_err(blame)?;
        let part = |(_, ids): (Location, Range<u64>)| {
            let path = folder.join(format!("{}-{}.parquet", ids.start, ids.end));
            if !path.exists() {
                write_ids(&ids, &folder)?.persist(&path).map_err(|failure| failure.error)?;
            }
            Ok((Location::parse(&path.to_string_lossy())?, ids))
        };
        let parts = stored.parts.into_iter().map(part).collect::<Result<_>>().map_err(blame)?;
        let column = |position| (position == 0).then_some(StoredColumn { position, data_type: DataType::Int64 });
        let columns = (0..stored.columns.len()).map(column).collect();
        Ok(StoredTable { parts, width: 1, columns, fingerprint: stored.fingerprint })
    }

    fn folder(&self, parent: &Path) -> Result<PathBuf> {
        let mut folders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Systems clear out old temporary files.
        if let Some(folder) = folders.iter().find(|folder| folder.parent == parent && folder.own.path().is_dir()) {
            return Ok(folder.own.path().to_owned());
        }
        let has_made_parent = fs::create_dir(parent).is_ok();
        let own = TempDir::with_prefix_in("ferrosql-", parent)?;
        let path = own.path().to_owned();
        folders.push(Folder { parent: parent.to_owned(), has_made_parent, own, process: std::process::id() });
        Ok(path)
    }
}

impl Drop for RowFiles {
    fn drop(&mut self) {
        for mut folder in self.0.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            // A forked child leaves them to its parent.
            folder.own.disable_cleanup(folder.process != std::process::id());
            drop(folder.own);
            if folder.has_made_parent {
                let _ = fs::remove_dir(folder.parent);
            }
        }
    }
}

/// Stored as differences, the ids take next to no room.
fn write_ids(ids: &Range<u64>, folder: &Path) -> Result<NamedTempFile> {
    let schema = Arc::new(Schema::new(vec![Field::new("sample_id", DataType::Int64, false)]));
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    let properties = properties.set_encoding(Encoding::DELTA_BINARY_PACKED).build();
    let mut writer = ArrowWriter::try_new(NamedTempFile::new_in(folder)?, Arc::clone(&schema), Some(properties))?;
    for start in ids.clone().step_by(Table::STRIPE_ROWS as usize) {
        signals::check(None)?;
        let stripe = Int64Array::from_iter_values(start as i64..ids.end.min(start + Table::STRIPE_ROWS) as i64);
        writer.write(&RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(stripe)])?)?;
        writer.flush()?;
    }
    Ok(writer.into_inner()?)
}
