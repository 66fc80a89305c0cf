use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use ferrosql_dataset::blob::CacheFit;
use ferrosql_dataset::{BlobReader, Error, ErrorKind, Result};
use ferrosql_media::Random;

use crate::columns::Columns;
use crate::draft::{Draft, Pick};
use crate::job::Job;
use crate::nulls::describe_row;
use crate::order::Weights;
use crate::seek_tables::SeekTables;
use crate::tensor::BufferPool;
use crate::times::Times;
use crate::{Batch, BlobList, ColumnOptions, Form, RowList, Stage, queue};

pub type Finish = Box<dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync>;

pub type Peek = Box<dyn Fn(&RecordBatch, usize) -> Result<Option<ArrayRef>> + Send + Sync>;

/// Makes room for blobs of these sizes.
pub type AllocateBlobs = fn(&[Option<usize>]) -> Result<Box<dyn BlobList>>;

/// What the rows of a list mean.
pub struct Source {
    /// Turns some of the list's rows into as many rows of `schema`. Without it they have that schema already.
    pub finish: Option<Finish>,
    /// One column of what `finish` gives, if that can be had without reading a blob.
    pub peek: Peek,
    pub schema: SchemaRef,
    /// The columns of `schema` that hold cells, and the reader that fetches them.
    pub cells: Vec<usize>,
    pub blobs: Arc<BlobReader>,
    /// The columns of the list that hold cells.
    pub listed_cells: Vec<usize>,
    pub taken: Taken,
}

/// What `finish` reads from files for each row, beside the blobs of cells.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taken {
    pub row_bytes: u64,
    pub is_remote: bool,
}

impl Source {
    /// For a list that holds its rows as they are to be served.
    pub fn plain(schema: SchemaRef, cells: Vec<usize>) -> Self {
        let peek = Box::new(|rows: &RecordBatch, column| Ok(Some(Arc::clone(rows.column(column)))));
        let (blobs, taken) = (Arc::default(), Taken::default());
        Self { finish: None, peek, schema, listed_cells: cells.clone(), cells, blobs, taken }
    }
}

#[derive(Clone, Debug, Default)]
pub struct FeedOptions {
    pub columns: ColumnOptions,
    /// The column in proportion to which rows are drawn, with replacement.
    pub weights: Option<String>,
    /// Leaves out the rows whose blobs are missing, damaged or not what their decoder takes.
    pub skips_errors: bool,
    /// Where the list is a window on a query's rows, the position of its first.
    pub first_row: u64,
}

pub struct Feed {
    pub list: RowList,
    pub source: Source,
    pub(crate) columns: Columns,
    pub(crate) weights: Option<Weights>,
    pub(crate) skips_errors: bool,
    pub(crate) first_row: u64,
    pub(crate) buffers: Arc<BufferPool>,
    /// For each column.
    pub(crate) seek_tables: Vec<SeekTables>,
    pub(crate) times: Times,
    pub(crate) cache_fit: OnceLock<CacheFit>,
}

impl Feed {
    /// Calls `list` only once the options are known to fit the source. It reads no blob.
    pub fn new(source: Source, options: FeedOptions, list: impl FnOnce() -> Result<RowList>) -> Result<Self> {
        let FeedOptions { columns, weights, skips_errors, first_row } = options;
        let buffers = BufferPool::new(queue::LEAST_AHEAD * columns.decode.len());
        let (columns, list) = (Columns::new(&source, columns)?, list()?);
        // A NULL is better reported now than hours into an epoch.
        for (chunk, first) in list.chunks().filter(|_| source.finish.is_none() || source.taken.row_bytes > 0) {
            let describe = |row: usize| describe_row(chunk, row, first_row + first + row as u64);
            for (at, column) in columns.0.iter().enumerate() {
                (source.peek)(chunk, at)?.map(|array| column.usable(&array, skips_errors, describe)).transpose()?;
            }
        }
        let weights = weights.map(|name| Weights::of(&list, &source, &name)).transpose()?;
        let seek_tables =
            columns.0.iter().map(|column| SeekTables::new(column.decoder.as_ref(), list.count())).collect();
        Ok(Self {
            list,
            source,
            columns,
            weights,
            skips_errors,
            first_row,
            buffers,
            seek_tables,
            times: Times::default(),
            cache_fit: OnceLock::new(),
        })
    }

    /// Whether a row is just what the list holds, with its cells fetched.
    pub fn is_plain(&self) -> bool {
        self.source.finish.is_none() && self.columns.are_plain()
    }

    pub(crate) fn skips(&self, error: &Error) -> bool {
        self.skips_errors && matches!(error.kind(), ErrorKind::Decode | ErrorKind::Corrupt | ErrorKind::NotFound)
    }

    /// The time that threads have spent in `stage` since this was last asked.
    pub fn take_time(&self, stage: Stage) -> Duration {
        self.times.take(stage)
    }

    /// The rows at these positions of the list, in [`Form::Separate`]. `seed` decides crops and flips.
    pub fn rows(self: &Arc<Self>, positions: &[u64], seed: u64, threads: usize) -> Result<Batch> {
        let pick = |(number, &row)| Pick { row, random: Random::new(seed).child(number) };
        // All at once, where a request for each would wait for the one before.
        let _fetched = self.source.blobs.is_remote().then(|| self.prefetch(positions, false)).transpose()?;
        let draft = Draft::new(self, (0..).zip(positions).map(pick).collect())?;
        let job = Job::new(Arc::clone(self), draft, Form::Separate)?;
        std::thread::scope(|scope| {
            for _ in 1..threads.min(job.rows_left()) {
                scope.spawn(|| job.work(|| false));
            }
            job.work(|| false);
        });
        Ok(job.assemble()?.batch)
    }
}
