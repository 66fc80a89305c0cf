//! A query's row list, on which both `Loader` and `Dataset` are built.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use ferrosql_dataset::blob::{CacheFit, Cell, Scratch};
use ferrosql_dataset::{Error, Result, Spooled};
use ferrosql_loader::{self as loader, RowList, Source, Stage, Taken};
use ferrosql_provider::{Batches, ListKey, RowPlan};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use crate::batch::BatchConverter;
use crate::bytes::HeapAnchor;
use crate::errors::{check_signals, detached};
use crate::options::feed_options;
use crate::query::Query;
use crate::values::{self, Scalar};

/// The bytes of a row list, or a descriptor of the file that holds them.
#[derive(FromPyObject)]
enum Rows<'py> {
    Memory(Bound<'py, PyBytes>),
    File(RawFd),
}

/// What else another process needs of a list: its fingerprint, its columns of cells, their shards, and the editions of
/// the files that its addresses are in.
type Particulars = (u64, Vec<usize>, Vec<(u64, String, String)>, u64);

/// What the rows of a plan mean, and those rows.
pub fn source_of(plan: RowPlan) -> (Source, Batches) {
    let RowPlan { rows, listed_cells, finish, peek, schema, cells, blobs, taken, .. } = plan;
    let taken = Taken { row_bytes: taken.row_bytes, is_remote: taken.is_remote };
    (Source { finish, peek, schema, cells, blobs, listed_cells, taken }, rows)
}

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Feed {
    pub feed: Arc<loader::Feed>,
    #[pyo3(get)]
    is_repeatable: bool,
    editions: u64,
    anchor: Arc<HeapAnchor>,
    /// Where every column is one, its name and its conversion. A row then needs no batch.
    scalars: Option<Vec<(Py<PyString>, Scalar)>>,
}

impl Feed {
    pub fn wrap(py: Python<'_>, feed: loader::Feed, is_repeatable: bool) -> Self {
        let fields = feed.source.schema.fields().iter();
        let scalars =
            fields.map(|field| Some((PyString::intern(py, field.name()).unbind(), values::scalar(field.data_type())?)));
        Self {
            scalars: scalars.collect::<Option<_>>().filter(|_| feed.is_plain()),
            feed: Arc::new(feed),
            is_repeatable,
            editions: 0,
            anchor: Arc::default(),
        }
    }

    pub fn converter(&self, convert: Option<Py<PyAny>>) -> BatchConverter {
        BatchConverter { convert, anchor: Arc::clone(&self.anchor) }
    }

    fn check(&self, position: u64) -> Result<()> {
        if position < self.count() { Ok(()) } else { Err(Error::argument(format_args!("there is no row {position}"))) }
    }

    fn blob<'py>(&self, py: Python<'py>, cell: Cell<'_>) -> PyResult<Bound<'py, PyAny>> {
        thread_local!(static SCRATCH: std::cell::Cell<Scratch> = Default::default());
        let mut scratch = SCRATCH.take();
        let blob = detached(py, || self.feed.source.blobs.read(cell, &mut scratch))?.into_bound_py_any(py);
        SCRATCH.set(scratch);
        blob
    }
}

#[pymethods]
impl Feed {
    /// Runs the query. `must_sort` is for rows from another engine, whose order may vary.
    #[new]
    fn new(query: &Query, options: &Bound<'_, PyAny>, seed: u64, must_sort: bool, threads: usize) -> PyResult<Self> {
        let (py, options) = (options.py(), feed_options(options)?);
        let (feed, is_repeatable, editions) = detached(py, || {
            let plan = query.0.row_plan(seed)?;
            let RowPlan { is_repeatable, is_ordered, taken, .. } = plan;
            let (source, rows) = source_of(plan);
            let cells = source.listed_cells.clone();
            let run = || match RowList::collect(rows, &cells)? {
                list if must_sort || !is_ordered => list.sorted(&cells, threads, check_signals),
                list => Ok(list),
            };
            let list = || {
                // Cells are of use only to the reader that has met them.
                let key = if is_repeatable && cells.is_empty() { query.0.list_key(seed)? } else { None };
                let entry = key.map(|ListKey { cache, key }| cache.entry(key, check_signals)).transpose()?;
                let list = match entry.flatten() {
                    Some(entry) => RowList::kept(&entry, run, check_signals)?,
                    None => run()?,
                };
                Ok(list.of_files(taken.digest))
            };
            Ok((loader::Feed::new(source, options, list)?, is_repeatable, taken.editions))
        })?;
        Ok(Self { editions, ..Self::wrap(py, feed, is_repeatable) })
    }

    /// From what `export` gave in another process. The query is given if it has expressions to run per batch.
    #[staticmethod]
    fn adopt(
        rows: Rows<'_>,
        particulars: Particulars,
        query: Option<&Query>,
        options: &Bound<'_, PyAny>,
        seed: u64,
    ) -> PyResult<Self> {
        let ((fingerprint, cells, shards, editions), py, options) = (particulars, options.py(), feed_options(options)?);
        let storage = match rows {
            Rows::Memory(bytes) => Spooled::Memory(bytes.as_bytes().to_vec().into()),
            Rows::File(descriptor) => {
                // SAFETY: the caller keeps the descriptor open during this call.
                Spooled::File(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?.into())
            }
        };
        let feed = detached(py, || {
            let list = RowList::open(storage, fingerprint)?;
            let source = match query.map(|query| query.0.row_plan(seed)).transpose()? {
                Some(plan) if plan.taken.editions == editions => source_of(plan).0,
                Some(_) => return Err(Error::corrupt("the query's files have changed since its rows were listed")),
                None => Source::plain(list.schema(), cells),
            };
            source.blobs.adopt_shards(&shards)?;
            loader::Feed::new(source, options, || Ok(list))
        })?;
        Ok(Self { editions, ..Self::wrap(py, feed, true) })
    }

    fn export<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Particulars)> {
        let rows = match self.feed.list.storage() {
            Spooled::Memory(bytes) => PyBytes::new(py, bytes).into_any(),
            Spooled::File(file) => file.as_raw_fd().into_bound_py_any(py)?,
        };
        let Source { cells, blobs, .. } = &self.feed.source;
        Ok((rows, (self.fingerprint(), cells.clone(), blobs.known_shards(), self.editions)))
    }

    #[getter]
    fn count(&self) -> u64 {
        self.feed.list.count()
    }

    #[getter]
    fn fingerprint(&self) -> u64 {
        self.feed.list.fingerprint()
    }

    #[getter]
    fn columns(&self) -> Vec<&String> {
        self.feed.source.schema.fields().iter().map(|field| field.name()).collect()
    }

    #[getter]
    fn needs_query(&self) -> bool {
        self.feed.source.finish.is_some()
    }

    /// Whether a full shuffle would need a request for each of many small blobs.
    fn overflows_cache(&self, py: Python<'_>) -> bool {
        self.feed.source.blobs.is_remote() && py.detach(|| self.feed.cache_fit()) == CacheFit::TooLarge
    }

    /// The seconds spent reading, decoding and collating since this was last called.
    fn take_seconds(&self) -> [f64; 3] {
        [Stage::Read, Stage::Decode, Stage::Collate].map(|stage| self.feed.take_time(stage).as_secs_f64())
    }

    /// `None` unless `index` is the position of a row that takes only looking values up and reading blobs.
    fn plain_row<'py>(&self, py: Python<'py>, index: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let position = index.extract().ok().filter(|&position| position < self.count());
        let Some((scalars, position)) = self.scalars.as_ref().zip(position) else { return Ok(None) };
        let ((chunk, row), dict) = (self.feed.list.locate(position), PyDict::new(py));
        chunk.columns().iter().for_each(|array| values::touch(array, row));
        for (column, ((name, scalar), array)) in scalars.iter().zip(chunk.columns()).enumerate() {
            let value = if array.is_null(row) {
                py.None().into_bound(py)
            } else if self.feed.source.cells.contains(&column) {
                self.blob(py, Cell::unpack(array.as_binary::<i64>().value(row)))?
            } else {
                scalar(py, array, row)?
            };
            dict.set_item(name, value)?;
        }
        Ok(Some(dict))
    }

    /// `seed` decides the crops and flips.
    fn rows<'py>(
        &self,
        py: Python<'py>,
        positions: Vec<u64>,
        seed: u64,
        threads: usize,
        convert: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let batch = detached(py, || {
            positions.iter().try_for_each(|&position| self.check(position))?;
            self.feed.rows(&positions, seed, threads)
        })?;
        self.converter(convert).rows(py, batch, positions.len())
    }
}
