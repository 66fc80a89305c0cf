//! One run of a `COPY`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use ferrosql_dataset::blob::is_reference;
use ferrosql_dataset::{Result, Writer};

use crate::signals::{self, Watch};

/// DuckDB's batch is never copied whole, and Ctrl-C is looked for between its pieces.
const PIECE_BYTES: u64 = 4 << 20;
/// Pieces of references are larger, because in a store each costs a round trip.
const REFERENCE_DISCOUNT: u64 = 8;

/// Dropped before its commit, it removes what it wrote.
pub struct Sink {
    pub(super) schema: SchemaRef,
    /// `None` if the `commit_id` has been written already.
    pub(super) writer: Option<Writer>,
    pub(super) links: bool,
    pub(super) watch: Option<Watch>,
}

impl Sink {
    /// The type in which `write` wants a column: blobs and texts are only borrowed.
    pub fn lent_type(field: &FieldRef) -> &DataType {
        match field.data_type() {
            DataType::Utf8 | DataType::LargeBinary => &DataType::BinaryView,
            other => other,
        }
    }

    /// It keeps nothing of `columns`.
    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let (weights, strictly) = (self.weights(columns), CastOptions { safe: false, ..CastOptions::default() });
        let (mut start, mut bytes) = (0, 0u64);
        for (end, &weight) in (1..).zip(&weights) {
            bytes = bytes.saturating_add(weight);
            if bytes < PIECE_BYTES && end < weights.len() {
                continue;
            }
            signals::check(self.watch.as_ref())?;
            let copy = |(values, field): (&ArrayRef, &FieldRef)| {
                cast_with_options(&values.slice(start, end - start), field.data_type(), &strictly)
            };
            let piece = columns.iter().zip(self.schema.fields()).map(copy).collect::<Result<_, _>>()?;
            let piece = RecordBatch::try_new(Arc::clone(&self.schema), piece)?;
            let write = || self.writer.iter_mut().try_for_each(|writer| writer.write(&piece));
            signals::stoppable(self.watch.as_ref(), write)?;
            (start, bytes) = (end, 0);
        }
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        // DuckDB may keep the sink until the connection's next query.
        let watch = self.watch.take();
        signals::check(watch.as_ref())?;
        signals::stoppable(watch.as_ref(), || self.writer.take().map(Writer::commit).transpose().map(drop))
    }

    /// The bytes that each row has the writer copy.
    fn weights(&self, columns: &[ArrayRef]) -> Vec<u64> {
        let mut weights = vec![0u64; columns[0].len()];
        let mut add = |lengths: &mut dyn Iterator<Item = u64>| {
            weights.iter_mut().zip(lengths).for_each(|(weight, length)| *weight = weight.saturating_add(length));
        };
        for values in columns {
            if let Some(strings) = values.as_binary_view_opt() {
                add(&mut strings.lengths().map(u64::from));
            } else if is_reference(values.data_type())
                && !self.links
                && let Some(lengths) = values.as_struct()["length"].as_any().downcast_ref::<Int64Array>()
            {
                add(&mut lengths.iter().map(|length| length.unwrap_or(0) as u64 / REFERENCE_DISCOUNT));
            }
        }
        weights
    }
}
