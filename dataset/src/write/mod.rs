//! Changing a dataset: new files under unique names, and then one commit.

mod basenames;
mod by_id;
mod catalog;
mod classes;
mod edits;
mod fit;
mod frames;
mod given;
mod index_writer;
mod layer;
mod layer_entries;
mod links;
mod merge;
mod options;
mod rows;
mod shape;
mod shard;
mod types;
mod update;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use self::frames::Placing;
pub(crate) use self::index_writer::IndexWriter;
use self::layer::LayerWriter;
pub(crate) use self::layer_entries::rewrite_entry;
pub use self::options::{Mode, WriteOptions};
use self::rows::RowWriter;
pub(crate) use self::shape::with_shards_renamed;
pub use self::types::is_blob;
use self::update::Updater;
use crate::blob::{cells_of_references, is_reference, slices_by_bytes};
use crate::commit::{self, Transaction};
use crate::{BlobReader, Dataset, Error, Location, Result, Table, Version};

/// One kind of write. Its batches have at most a stripe's rows, and hold blobs as cells if it links them.
trait Job: Send {
    fn write(&mut self, transaction: &Transaction, batch: &RecordBatch) -> Result<()>;
    fn commit(self: Box<Self>, transaction: &Transaction) -> Result<u64>;
}

/// Streams rows into one commit. Dropped before that, it removes what it wrote.
pub struct Writer {
    /// First, so that its files are closed before the transaction removes them.
    job: Box<dyn Job>,
    transaction: Transaction,
    /// The source's, with its references as blobs.
    schema: SchemaRef,
    references: Vec<usize>,
    blobs: Arc<BlobReader>,
    links: bool,
}

impl Writer {
    /// The version that a write with this `commit_id` has already made, if one has.
    pub fn already_committed(root: &Location, options: &WriteOptions) -> Result<Option<u64>> {
        options.commit_id.as_deref().map_or(Ok(None), |id| commit::find(root, id))
    }

    /// Columns of references count as blobs.
    pub fn start(root: &Location, schema: &Schema, options: WriteOptions) -> Result<Self> {
        Self::start_with_cells(root, schema, &[], Arc::default(), options)
    }

    /// For a write that links, from a source whose columns `cells` hold blobs that `blobs` has not fetched.
    pub fn start_with_cells(
        root: &Location,
        schema: &Schema,
        cells: &[usize],
        blobs: Arc<BlobReader>,
        options: WriteOptions,
    ) -> Result<Self> {
        options.check()?;
        let references: Vec<usize> =
            (0..schema.fields().len()).filter(|&at| is_reference(schema.field(at).data_type())).collect();
        let mut fields = schema.fields().to_vec();
        for (position, field) in fields.iter_mut().enumerate() {
            if references.contains(&position) {
                *field = Arc::new(Field::new(field.name(), DataType::LargeBinary, true));
            } else if options.link && is_blob(field.data_type()) && !cells.contains(&position) {
                return Err(links::not_in_a_tar(field.name()));
            }
        }
        let schema = Arc::new(Schema::new(fields));
        given::check_names(&schema)?;

        let head = match (&options.layer, options.mode) {
            (Some(_), _) | (_, Mode::Update) => Dataset::open(root, &Version::Head, &options.access)?,
            _ => commit::open_or_vacant(root, &options.access)?,
        };
        if options.layer.is_none() && options.mode == Mode::Create && head.version() > 0 {
            return Err(commit::already_exists(root));
        }
        let mut transaction = Transaction::begin(head, &options.progress)?;
        transaction.commit_id.clone_from(&options.commit_id);
        let placing = Placing { links: options.link.then(|| Arc::clone(&blobs)), shard_bytes: options.shard_bytes };
        let (start, links) = (&transaction.start, options.link);
        let job: Box<dyn Job> = match (&options.layer, options.mode) {
            (layer, Mode::Update) => {
                Box::new(Updater::new(start, &schema, layer.as_deref(), by_id::source_version(start, &options)?)?)
            }
            (Some(name), _) => Box::new(LayerWriter::new(start, &schema, name, &placing, &options)?),
            (None, _) => Box::new(RowWriter::new(start, &schema, &placing, options)?),
        };
        Ok(Self { job, transaction, schema, references, blobs, links })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        // Slices keep the converted copies small, however large the caller's batch is.
        for start in (0..batch.num_rows()).step_by(Table::STRIPE_ROWS as usize) {
            let rows =
                self.with_cells(&batch.slice(start, (batch.num_rows() - start).min(Table::STRIPE_ROWS as usize)))?;
            given::check_lengths(&rows)?;
            if self.links || self.references.is_empty() {
                self.job.write(&self.transaction, &rows)?;
            } else {
                for (slice, _) in slices_by_bytes(&rows, &self.references) {
                    let mut arrays = slice.columns().to_vec();
                    for &column in &self.references {
                        arrays[column] = Arc::new(self.blobs.fetch(slice.column(column).as_binary())?);
                    }
                    self.job.write(&self.transaction, &RecordBatch::try_new(slice.schema(), arrays)?)?;
                }
            }
            self.transaction.progress.advance(rows.num_rows() as u64)?;
        }
        Ok(())
    }

    fn with_cells(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut arrays = batch.columns().to_vec();
        for &column in self.references.iter().filter(|&&column| column < batch.num_columns()) {
            arrays[column] = cells_of_references(&arrays[column], &self.blobs, &self.transaction.start.access)?;
        }
        let is_declared =
            |(array, field): (&ArrayRef, &Arc<Field>)| array.data_type().equals_datatype(field.data_type());
        if arrays.len() != self.schema.fields().len() || !arrays.iter().zip(self.schema.fields()).all(is_declared) {
            return Err(Error::argument(format_args!(
                "a batch has the columns {}, and not those of its source",
                batch.schema()
            )));
        }
        // A source may declare a column free of NULLs that is not.
        let field =
            |(array, field): (&ArrayRef, &Arc<Field>)| Field::new(field.name(), array.data_type().clone(), true);
        let schema = Schema::new(arrays.iter().zip(self.schema.fields()).map(field).collect::<Vec<_>>());
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(schema), arrays, &options)?)
    }

    /// Makes the rows visible, and returns the version's number.
    pub fn commit(self) -> Result<u64> {
        self.job.commit(&self.transaction)
    }
}
