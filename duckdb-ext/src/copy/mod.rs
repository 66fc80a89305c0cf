//! `COPY … TO 'path' (FORMAT ferroload)`, apart from DuckDB's callbacks.

mod sink;
mod spare;

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::{Field, Schema, SchemaRef};
use ferrosql_dataset::{Dataset, Error, ErrorKind, Location, Mode, Result, Version, WriteOptions, Writer};

pub use self::sink::Sink;
use self::spare::Spare;
use crate::settings::Settings;
use crate::signals::{self, Watch};

pub const FORMAT: &str = "ferroload";
/// Where a write puts files. Any of them may be a link that leads out of the sandbox.
const FOLDERS: [&str; 5] = [".", "index", "shards", "tags", "versions"];

/// A statement that DuckDB has bound. If it was prepared, it may run many times.
pub struct Statement {
    /// As DuckDB spells it.
    path: String,
    root: Location,
    schema: SchemaRef,
    options: WriteOptions,
    stops_at_ctrl_c: bool,
    /// Only for the first run. A query that reads a dataset is bound anew for each.
    found: Mutex<Option<Found>>,
}

/// The dataset that was at the target when the query was bound.
struct Found {
    version: u64,
    spare: Option<Spare>,
}

impl Statement {
    pub fn bind(path: String, columns: Vec<Field>, given: &[(String, String)], settings: &Settings) -> Result<Self> {
        let mut options = WriteOptions::default();
        given.iter().try_for_each(|(name, value)| options.set(name, value))?;
        let (root, schema) = (settings.access().locate(&path)?, Arc::new(Schema::new(columns)));
        let stops_at_ctrl_c = signals::stops_this_thread()?;
        let mut statement = Self { path, root, schema, options, stops_at_ctrl_c, found: Mutex::new(None) };
        let (root, options) = (&statement.root, statement.options_under(settings)?);

        let head = Dataset::open(root, &Version::Head, &options.access).ok();
        let creates = options.mode == Mode::Create && options.layer.is_none();
        if (head.is_none() || creates) && root.local_path().is_none_or(|path| path.exists()) {
            // The writer must refuse what is there now, before DuckDB gets to clear or replace it.
            drop(statement.open(options)?);
        }
        let found =
            head.map(|head| Found { version: head.version(), spare: root.local_path().as_deref().map(Spare::of) });
        statement.found = Mutex::new(found);
        Ok(statement)
    }

    /// `file` is where DuckDB wants the rows.
    pub fn start(&self, file: &str, settings: &Settings) -> Result<Sink> {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        if file != self.path {
            found.iter_mut().filter_map(|found| found.spare.as_mut()).try_for_each(Spare::restore)?;
            return Err(Error::argument(
                "a dataset is one folder, written in one commit, so FORMAT ferroload does not go with PARTITION_BY, \
                 PER_THREAD_OUTPUT, ORDER_BY, ROW_GROUPS_PER_FILE or USE_TMP_FILE",
            ));
        }
        let watch = self.stops_at_ctrl_c.then(Watch::start);
        let read_version = found.take().map(|found| found.version);
        let options = WriteOptions { read_version, ..self.options_under(settings)? };
        let writer = signals::stoppable(watch.as_ref(), || self.open(options))?;
        Ok(Sink { schema: Arc::clone(&self.schema), writer, links: self.options.link, watch })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    fn options_under(&self, settings: &Settings) -> Result<WriteOptions> {
        FOLDERS.iter().try_for_each(|folder| settings.sandbox.admit_writing(&self.root.resolve(folder)?))?;
        Ok(WriteOptions { access: settings.access(), ..self.options.clone() })
    }

    /// `None` if this `commit_id` has been written already.
    fn open(&self, options: WriteOptions) -> Result<Option<Writer>> {
        if Writer::already_committed(&self.root, &options)?.is_some() {
            return Ok(None);
        }
        Writer::start(&self.root, &self.schema, options).map(Some).map_err(|error| {
            if error.kind() != ErrorKind::Exists || !Dataset::is_at(&self.root) {
                return error;
            }
            let advice = "write MODE 'append' or MODE 'overwrite'; DuckDB keeps its own APPEND and OVERWRITE to itself";
            Error::new(ErrorKind::Exists, format_args!("{error} ({advice})"))
        })
    }
}
