//! A source's batches as a writer takes them: checked, small, and with their references read or turned into cells.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::{given, links};
use crate::blob::{cells_of_references, is_reference, slices_by_bytes};
use crate::{Access, BlobReader, Error, Result, Table, batch_with_rows, is_blob, limits};

pub(super) struct Intake {
    /// The source's, with its references as blobs.
    pub schema: SchemaRef,
    references: Vec<usize>,
    blobs: Arc<BlobReader>,
    links: bool,
}

/// The columns of a source as they are written.
pub(super) fn with_references_as_blobs(schema: &Schema) -> Result<SchemaRef> {
    for field in schema.fields() {
        limits::check_nesting(field.data_type())
            .map_err(|error| error.at(format_args!("column '{}'", field.name())))?;
    }
    let as_blob = |field: &Arc<Field>| match is_reference(field.data_type()) {
        true => Arc::new(Field::new(field.name(), DataType::LargeBinary, true)),
        false => Arc::clone(field),
    };
    let schema = Schema::new(schema.fields().iter().map(as_blob).collect::<Vec<_>>());
    given::check_names(&schema).map(|()| Arc::new(schema))
}

impl Intake {
    /// The columns `cells` hold blobs that `blobs` has not fetched, which only a write that links may have.
    pub fn new(schema: &Schema, cells: &[usize], blobs: Arc<BlobReader>, links: bool) -> Result<Self> {
        let of_kind = |is_kind: fn(&DataType) -> bool| {
            (0..schema.fields().len()).filter(move |&at| is_kind(schema.field(at).data_type()))
        };
        if let Some(bytes) = of_kind(is_blob).find(|column| links && !cells.contains(column)) {
            return Err(links::not_in_a_tar(schema.field(bytes).name()));
        }
        Ok(Self {
            schema: with_references_as_blobs(schema)?,
            references: of_kind(is_reference).collect(),
            blobs,
            links,
        })
    }

    /// Hands `write` the batch in pieces of at most a stripe's rows, which hold blobs as cells if it links them.
    pub fn each(
        &self,
        batch: &RecordBatch,
        access: &Access,
        mut write: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        // Slices keep the converted copies small, however large the caller's batch is.
        for start in (0..batch.num_rows()).step_by(Table::STRIPE_ROWS as usize) {
            let rows = batch.slice(start, (batch.num_rows() - start).min(Table::STRIPE_ROWS as usize));
            let rows = self.with_cells(&rows, access)?;
            given::check_lengths(&rows)?;
            if self.links || self.references.is_empty() {
                write(&rows)?;
                continue;
            }
            for (slice, _) in slices_by_bytes(&rows, &self.references) {
                let mut arrays = slice.columns().to_vec();
                for &column in &self.references {
                    arrays[column] = Arc::new(self.blobs.fetch(slice.column(column).as_binary())?);
                }
                write(&RecordBatch::try_new(slice.schema(), arrays)?)?;
            }
        }
        Ok(())
    }

    fn with_cells(&self, batch: &RecordBatch, access: &Access) -> Result<RecordBatch> {
        let mut arrays = batch.columns().to_vec();
        for &column in self.references.iter().filter(|&&column| column < batch.num_columns()) {
            arrays[column] = cells_of_references(&arrays[column], &self.blobs, access)?;
        }
        let is_declared =
            |(array, field): (&ArrayRef, &Arc<Field>)| array.data_type().equals_datatype(field.data_type());
        if arrays.len() != self.schema.fields().len() || !arrays.iter().zip(self.schema.fields()).all(is_declared) {
            return Err(Error::argument(format_args!(
                "a batch has the columns {}, and not those of its source",
                batch.schema()
            )));
        }
        let names = self.schema.fields().iter().map(|field| field.name().as_str());
        batch_of(names.zip(arrays), batch.num_rows())
    }
}

/// With the types that the arrays have. A source may declare a column free of NULLs that is not.
pub(super) fn batch_of<'a>(columns: impl Iterator<Item = (&'a str, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, Vec<_>) =
        columns.map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array)).unzip();
    Ok(batch_with_rows(Arc::new(Schema::new(fields)), arrays, rows)?)
}
