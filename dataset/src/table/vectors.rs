//! Reading just the chosen rows of a column of embeddings.

use arrow::array::ArrayRef;

use super::layout::Stored;
use super::{Content, Rows, Source, Table};
use crate::Result;

/// A piece of vectors stays in a core's own cache from being read to being used.
const PIECE_BYTES: usize = 384 << 10;

impl Table {
    /// The size of a row if the column is read directly, so that reading a few rows costs only their bytes; else 0.
    pub fn vector_bytes(&self, column: usize) -> usize {
        let column = &self.columns[column];
        let Content::Value { stored_name } = &column.content else { return 0 };
        let mut widest = 0;
        for &source in column.sources.iter().filter(|_| column.field.data_type().is_nested()) {
            // A read will meet the error again.
            let Ok(layouts) = self.sources[source].layouts() else { return 0 };
            for layout in layouts {
                let Some(position) = layout.position(Stored::Value(stored_name)) else { continue };
                let Some(vectors) = layout.file.vectors(position) else { return 0 };
                widest = widest.max(vectors.row_bytes);
            }
        }
        widest
    }

    /// How many rows of `columns` to read at a time, for one who is done with them before the next.
    pub fn piece_rows(&self, columns: &[usize]) -> usize {
        self.rows_within(columns, PIECE_BYTES)
    }

    /// The rows whose vectors take `bytes`. It is a whole stripe where smaller reads would cost more.
    pub fn rows_within(&self, columns: &[usize], bytes: usize) -> usize {
        let is_local = !self.dataset.root().is_remote();
        let row_bytes = columns.iter().filter(|_| is_local).map(|&column| self.vector_bytes(column)).sum();
        bytes.checked_div(row_bytes).unwrap_or(usize::MAX).clamp(1, Self::STRIPE_ROWS as usize)
    }
}

impl Source {
    /// `None` unless the file that holds these rows stores `stored` as vectors.
    pub(super) fn read_vectors(&self, rows: &Rows, stored: Stored<'_>) -> Result<Option<ArrayRef>> {
        match self {
            Self::Base(base) => {
                let (layout, in_file) = base.rows_of(rows.ids())?;
                layout.read_vectors(stored, || Ok(rows.chosen(in_file)))
            }
            Self::Layer(entry) => {
                let Some(layer) = entry.layer_for(rows.ids())? else { return Ok(None) };
                layer.or_from_copy(|layer| match layer.may_hold(rows.ids())? {
                    true => layer.layout.read_vectors(stored, || Ok(rows.chosen(layer.rows_of(rows.ids())?))),
                    false => Ok(None),
                })
            }
        }
    }
}
