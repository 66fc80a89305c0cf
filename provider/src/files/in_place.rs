//! The table as one whose rows can be taken by their addresses.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use ferrosql_dataset::take::{Layout, Survey};
use ferrosql_dataset::{Result, batch_with_rows, concatenated};
use xxhash_rust::xxh3::Xxh3;

use super::columns::Origin;
use super::pieces::{NumberedPieces, Piece};
use super::table::{FileTable, Reader};
use crate::formats::{BATCH_BYTES, BATCH_ROWS};
use crate::in_place::{FileBacked, InPlace, Planned};

impl FileBacked for FileTable {
    fn files(&self) -> Vec<Planned<'_>> {
        self.files.iter().map(|file| Planned { location: &file.location, edition: file.edition.as_ref() }).collect()
    }

    fn layout(&self) -> Option<Layout> {
        match self.reader {
            Reader::Parquet => Some(Layout::Parquet),
            Reader::Arrow => Some(Layout::Arrow),
            Reader::Text(_) => None,
        }
    }

    fn stamp(&self) -> Option<u64> {
        let mut hasher = Xxh3::new();
        (self.stamp, self.format.name(), &self.schema).hash(&mut hasher);
        Some(hasher.digest())
    }

    fn stored(&self, file: usize, column: usize, _: &Survey) -> Option<usize> {
        if let Origin::Stored(position) = self.files[file].origins[column] { Some(position) } else { None }
    }

    fn shaped(&self, file: usize, column: usize, rows: usize, stored: Option<ArrayRef>) -> Result<ArrayRef> {
        self.column(file, column, rows, |_| stored.expect("a stored column has been taken"))
    }

    fn with_addresses(&self, schema: SchemaRef, opened: &Arc<InPlace>) -> Arc<dyn TableProvider> {
        Arc::new(Self { schema, in_place: Some(Arc::clone(opened)), ..self.clone() })
    }
}

/// Reads only the buffers of the `stored` columns of an Arrow file, where its plain scan reads whole messages.
pub(super) fn arrow_pieces(
    table: &Arc<InPlace>,
    file: usize,
    stored: Vec<usize>,
    row_bytes: u64,
) -> Result<NumberedPieces> {
    let (table, rows) = (Arc::clone(table), Layout::Arrow.rows(&table.files[file])?);
    let step = (BATCH_BYTES as u64 / row_bytes.max(1)).clamp(1, BATCH_ROWS as u64);
    Ok(Box::new((0..rows).step_by(step as usize).map(move |first| {
        let (table, stored) = (Arc::clone(&table), stored.clone());
        let piece: Piece = Box::new(move |emit| {
            let numbers: Vec<u64> = (first..rows.min(first + step)).collect();
            let column = |&column: &usize| {
                let parts = Layout::Arrow.take(&table.files[file], column, &numbers)?;
                Ok(concatenated(&parts)?)
            };
            let arrays = stored.iter().map(column).collect::<Result<Vec<_>>>()?;
            let fields: Vec<Field> =
                arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect();
            emit(batch_with_rows(Arc::new(Schema::new(fields)), arrays, numbers.len())?)
        });
        Ok((first, piece))
    })))
}
