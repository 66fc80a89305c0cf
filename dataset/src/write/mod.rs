//! Changing a dataset: new files under unique names, and then one commit.

mod adoption;
mod basenames;
mod by_id;
mod catalog;
mod classes;
mod content;
mod edits;
mod fit;
mod frames;
mod given;
mod index_writer;
mod intake;
mod layer;
mod layer_commit;
mod layer_entries;
mod links;
mod merge;
mod options;
mod parallel;
mod row_commit;
mod rows;
mod shape;
mod shard;
mod types;
mod update;
mod vectors;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use self::adoption::adopt;
use self::frames::Placing;
pub(crate) use self::index_writer::IndexWriter;
use self::intake::Intake;
use self::layer::LayerWriter;
pub use self::options::{Mode, WriteOptions};
pub use self::parallel::{ParallelWrite, Stager, write_index};
use self::rows::{Before, RowWriter};
pub(crate) use self::shape::with_shards_renamed;
use self::update::Updater;
use crate::commit::{self, Transaction};
use crate::{BlobReader, Dataset, Location, Result, Version};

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
    intake: Intake,
}

/// Refuses what can be refused before any column is known.
fn begin(root: &Location, options: &WriteOptions) -> Result<Transaction> {
    let head = match options.is_by_id() {
        true => Dataset::open(root, &Version::Head, &options.access)?,
        false => commit::open_or_vacant(root, &options.access)?,
    };
    match (&options.layer, options.mode) {
        (None, Mode::Create) if head.version() > 0 => return Err(commit::already_exists(root)),
        (None, Mode::Overwrite) if options.read_version.is_some_and(|read| read != head.version()) => {
            return Err(commit::conflict(&head, "the rows that the query reads were changed"));
        }
        _ if options.is_by_id() => drop(by_id::source_version(&head, options)?),
        _ => {}
    }
    options.layer.iter().try_for_each(|name| layer::require_writable_layer(&head, name, options))?;
    let mut transaction = Transaction::begin(head, adopt, &options.progress)?;
    transaction.commit_id.clone_from(&options.commit_id);
    Ok(transaction)
}

fn updater(start: &Dataset, schema: &Schema, options: &WriteOptions) -> Result<Box<dyn Job>> {
    Ok(Box::new(Updater::new(start, schema, options.layer.as_deref(), by_id::source_version(start, options)?)?))
}

impl Writer {
    /// The version that a write with this `commit_id` has already made, if one has.
    pub fn already_committed(root: &Location, options: &WriteOptions) -> Result<Option<u64>> {
        options.commit_id.as_deref().map_or(Ok(None), |id| commit::find(root, id, &options.access))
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
        let intake = Intake::new(schema, cells, Arc::clone(&blobs), options.link)?;
        let transaction = begin(root, &options)?;
        let WriteOptions { link, shard_bytes, .. } = options;
        let placing = Placing { links: link.then_some(blobs), has_name_hashes: link, shard_bytes };
        let (start, schema) = (&transaction.start, &intake.schema);
        let job: Box<dyn Job> = match (&options.layer, options.mode) {
            (_, Mode::Update) => updater(start, schema, &options)?,
            (Some(name), _) => Box::new(LayerWriter::new(start, schema, name, &placing, &options)?),
            (None, _) => Box::new(RowWriter::new(start, schema, &placing, options, Before::default())?),
        };
        Ok(Self { job, transaction, intake })
    }

    /// The codec and the extension that it gives a blob which starts so.
    pub fn sniff(start: &[u8]) -> (String, String) {
        let modality = crate::manifest::Modality::from(content::Content::of(start).unwrap_or_default());
        (modality.codec, modality.ext)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let Self { job, transaction, intake } = self;
        intake.each(batch, &transaction.start.access, |rows| {
            job.write(transaction, rows)?;
            transaction.progress.advance(rows.num_rows() as u64)
        })
    }

    /// Makes the rows visible, and returns the version's number.
    pub fn commit(self) -> Result<u64> {
        self.job.commit(&self.transaction)
    }
}
