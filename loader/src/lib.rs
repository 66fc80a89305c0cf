//! From a list of rows to shuffled, decoded batches. It knows no SQL engine and no Python.

mod batch;
mod collate;
mod epoch;
mod images;
mod order;
mod rows;
mod sorting;
mod tensor;
mod views;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use ferrosql_dataset::{BlobReader, Error, ErrorKind, Result, runtime};
use ferrosql_media::image::ImageOptions;

pub use self::collate::{Batch, BlobList, Column};
pub use self::epoch::Epoch;
use self::rows::RowList;
use self::tensor::BufferPool;
pub use self::tensor::Tensor;

pub type Finish = Box<dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync>;

/// Makes room for blobs of these sizes.
pub type AllocateBlobs = fn(&[Option<usize>]) -> Result<Box<dyn BlobList>>;

/// What the rows of a list mean.
pub struct Source {
    /// Whether the rows come in the same order on every run. If not, the loader sorts them.
    pub is_ordered: bool,
    /// Turns some of the list's rows into as many rows of `schema`. Without it they have that schema already.
    pub finish: Option<Finish>,
    pub schema: SchemaRef,
    /// The columns of `schema` that hold cells, and the reader that fetches them.
    pub cells: Vec<usize>,
    pub blobs: Arc<BlobReader>,
}

#[derive(Clone, Debug)]
pub struct ImageColumn {
    pub name: String,
    pub options: ImageOptions,
    /// Adds `<name>_box` and `<name>_flipped` to each batch.
    pub return_box: bool,
}

#[derive(Clone, Debug)]
pub struct LoaderOptions {
    pub batch_size: usize,
    pub shuffle: bool,
    pub seed: u64,
    pub drop_last: bool,
    /// By default, the cores that the process may use.
    pub threads: Option<usize>,
    pub images: Vec<ImageColumn>,
    pub allocate_blobs: AllocateBlobs,
}

pub struct Loader {
    rows: RowList,
    source: Source,
    options: LoaderOptions,
    /// Per column of the source, its entry in `options.images`.
    decoders: Vec<Option<usize>>,
    buffers: Arc<BufferPool>,
}

impl Loader {
    /// Takes in all of `rows`, and reads no blob.
    pub fn new(
        rows: impl Iterator<Item = Result<RecordBatch>>,
        source: Source,
        options: LoaderOptions,
    ) -> Result<Self> {
        if options.batch_size == 0 || options.threads == Some(0) {
            return Err(Error::argument("batch_size and threads must be at least 1"));
        }
        let decoders = match_decoders(&source.schema, &options.images)?;
        // A NULL is better reported now than hours into an epoch.
        let mut seen = 0;
        let checked = rows.map(|batch| {
            let batch = batch?;
            if source.finish.is_none() {
                collate::check_nulls(&batch, &decoders, |row| (seen + row) as u64)?;
            }
            seen += batch.num_rows();
            Ok(batch)
        });
        let (rows, buffers) =
            (RowList::collect(checked)?, BufferPool::new(epoch::BATCHES_AHEAD * options.images.len()));
        let mut loader = Self { rows, source, options, decoders, buffers };
        if !loader.source.is_ordered {
            loader.rows.sort(&loader.start_threads()?)?;
        }
        match (loader.rows.count(), loader.batches()) {
            (0, _) => Err(Error::argument("the query matches no rows, so there is nothing to load")),
            (rows, 0) => {
                Err(Error::argument(format_args!("drop_last leaves no batch: the query has only {rows} rows")))
            }
            _ => Ok(loader),
        }
    }

    pub fn rows(&self) -> u64 {
        self.rows.count()
    }

    /// The number of batches in an epoch.
    pub fn batches(&self) -> u64 {
        let size = self.options.batch_size as u64;
        if self.options.drop_last { self.rows.count() / size } else { self.rows.count().div_ceil(size) }
    }

    fn threads(&self) -> usize {
        self.options.threads.unwrap_or_else(runtime::cores)
    }

    /// No pool outlives its task, so none is left over to hang in a forked child.
    fn start_threads(&self) -> Result<rayon::ThreadPool> {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads()).thread_name(|_| "ferrosql-loader".to_owned());
        pool.build().map_err(|error| Error::new(ErrorKind::Internal, error))
    }
}

fn is_blob(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

fn match_decoders(schema: &SchemaRef, images: &[ImageColumn]) -> Result<Vec<Option<usize>>> {
    let mut names: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut decoders = vec![None; names.len()];
    for (decoder, ImageColumn { name, .. }) in images.iter().enumerate() {
        let ignoring_case = || names.iter().position(|known| known.to_lowercase() == name.to_lowercase());
        let Some(column) = schema.index_of(name).ok().or_else(ignoring_case) else {
            return Err(Error::argument(format_args!("decode names '{name}', but the query's columns are {names:?}")));
        };
        let data_type = schema.field(column).data_type();
        if !is_blob(data_type) {
            return Err(Error::argument(format_args!("decode names '{name}', which holds {data_type} and not blobs")));
        }
        decoders[column] = Some(decoder);
    }
    for (field, decoder) in schema.fields().iter().zip(&decoders) {
        if decoder.is_some_and(|decoder| images[decoder].return_box) {
            names.extend(images::box_names(field.name()));
        }
    }
    names.sort_unstable();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => {
            Err(Error::argument(format_args!("a batch would have two columns named '{}'; rename one", pair[0])))
        }
        None => Ok(decoders),
    }
}
