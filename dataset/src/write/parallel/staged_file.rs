//! A worker's rows between the two rounds: an Arrow stream, with cells in place of blobs.
//!
//! Its first two columns are what the basenames are made from.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use super::columns::Columns;
use super::stage::Stage;
use crate::commit::{FileKind, NewFiles};
use crate::storage::Upload;
use crate::write::basenames::Unnumbered;
use crate::write::intake::batch_of;
use crate::{Error, Location, OpenFile, Result};

const NAME_COLUMNS: [&str; 2] = ["basename", "hash"];

/// A stream has one schema, so rows with another start the next file.
#[derive(Default)]
pub(super) struct StagedFiles {
    pub paths: Vec<String>,
    pub bytes: u64,
    open: Option<(SchemaRef, StreamWriter<Upload>)>,
}

impl StagedFiles {
    pub fn write(&mut self, files: &NewFiles, names: Unnumbered, values: Vec<(&str, ArrayRef)>) -> Result<()> {
        let (count, names) = (names.hashes.values().len(), [Arc::new(names.given) as ArrayRef, Arc::new(names.hashes)]);
        let rows = batch_of(NAME_COLUMNS.into_iter().zip(names).chain(values), count)?;
        if self.open.as_ref().is_some_and(|(schema, _)| schema != rows.schema_ref()) {
            self.close(files)?;
        }
        let (_, stream) = match &mut self.open {
            Some(open) => open,
            closed => {
                let (path, upload) = files.start(FileKind::Staged, u64::MAX)?;
                self.paths.push(path);
                closed.insert((rows.schema(), StreamWriter::try_new(upload, rows.schema_ref())?))
            }
        };
        Ok(stream.write(&rows)?)
    }

    pub fn close(&mut self, files: &NewFiles) -> Result<()> {
        let Some(((_, stream), path)) = self.open.take().zip(self.paths.last()) else { return Ok(()) };
        let upload = stream.into_inner()?;
        self.bytes += upload.size();
        files.finish(path, upload)
    }
}

pub(super) struct StagedRows<'a> {
    pub root: &'a Location,
    pub stages: &'a [Stage],
    pub columns: &'a Columns,
}

impl StagedRows<'_> {
    /// Gives `take` the rows in order, with the write's columns. `next_id` goes into the basenames that are made.
    pub fn read(&self, mut next_id: u64, mut take: impl FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
        for path in self.stages.iter().flat_map(|stage| &stage.files) {
            let file = self.root.resolve(path)?;
            let input = BufReader::new(OpenFile::open(&file).map_err(|error| error.at(&file))?.reader());
            for rows in StreamReader::try_new(input, None).map_err(|error| Error::from(error).at(&file))? {
                let rows = rows.map_err(|error| Error::from(error).at(&file))?;
                let names = Unnumbered {
                    given: rows.column(0).as_string().clone(),
                    hashes: rows.column(1).as_primitive().clone(),
                };
                let values = rows.project(&Vec::from_iter(NAME_COLUMNS.len()..rows.num_columns()))?;
                take(&self.columns.conformed(Arc::new(names.numbered(next_id)), &values)?)?;
                next_id += rows.num_rows() as u64;
            }
        }
        Ok(())
    }
}
