//! The DuckDB settings that limit what we may read, write and hold.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferrosql_dataset::{Access, Error, ErrorKind, Location, Result, runtime};

use crate::sandbox::Sandbox;
use crate::signals::{self, Watch};
use crate::stores::{Stores, is_url};

/// The names that [`Settings::new`] takes the values of, each with whether it is a list.
pub const NAMES: [(&str, bool); 6] = [
    ("enable_external_access", false),
    ("allowed_directories", true),
    ("allowed_paths", true),
    ("memory_limit", false),
    ("threads", false),
    ("temp_directory", false),
];

/// An index part has about 512 MiB of blobs, so with memory to spare ordinary datasets are never cut finer.
const MAX_BATCH_BYTES: u64 = 640 << 20;
const MIN_BATCH_BYTES: u64 = 8 << 20;
/// A batch is copied on its way out, and the rest of the query needs room too.
const BATCHES_PER_THREAD: u64 = 4;

#[derive(Clone)]
pub struct Settings {
    pub sandbox: Sandbox,
    pub stores: Stores,
    temp_directory: String,
    memory_limit: u64,
    threads: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sandbox: Sandbox::default(),
            stores: Stores::default(),
            temp_directory: String::new(),
            memory_limit: u64::MAX,
            threads: runtime::cores() as u64,
        }
    }
}

impl Settings {
    pub fn new(values: &[Vec<String>; NAMES.len()], stores: &Stores) -> Self {
        let [external_access, directories, files, memory_limit, threads, temp_directory] = values;
        Self {
            sandbox: if external_access == &["true"] { Sandbox::default() } else { Sandbox::of(directories, files) },
            stores: stores.clone(),
            temp_directory: temp_directory.concat(),
            memory_limit: memory_limit.first().and_then(|text| parse_bytes(text)).unwrap_or(u64::MAX),
            threads: threads.first().and_then(|text| text.parse().ok()).unwrap_or(1).max(1),
        }
    }

    /// Takes on `newer`, but drops no rule: DuckDB never lifts one, so a report that says otherwise is forged.
    pub fn update(&mut self, newer: Self) {
        let earlier = std::mem::replace(self, newer).sandbox;
        self.sandbox.narrow_to(earlier);
    }

    pub fn threads(&self) -> usize {
        self.threads as usize
    }

    /// How many bytes of blobs a scan should put in one batch.
    pub fn batch_bytes(&self) -> u64 {
        (self.memory_limit / self.threads / BATCHES_PER_THREAD).clamp(MIN_BATCH_BYTES, MAX_BATCH_BYTES)
    }

    /// DuckDB counts only some of its vectors against its limit.
    pub fn check_room(&self, bytes_in_batch: u64, asked_for: std::fmt::Arguments<'_>) -> Result<()> {
        if bytes_in_batch <= self.memory_limit {
            return Ok(());
        }
        let limit = self.memory_limit >> 20;
        let message = format!(
            "Out of Memory: DuckDB asked for {asked_for} at once, which exceed its memory_limit of {limit} MiB; raise \
             that, or read fewer rows at a time, as with read_ferroload(path, batch_rows => 100)"
        );
        Err(Error::new(ErrorKind::MemoryLimit, message))
    }

    pub fn access(&self) -> Access {
        let access = Access::default().with_credentials(self.stores.keyring.clone());
        if self.sandbox.is_open() { access } else { access.within(Arc::new(self.sandbox.clone())) }
    }

    /// Runs `open` for a query that is being bound. It is told whether Ctrl-C is meant for that query's requests.
    pub fn opening<T>(&self, path: &str, open: impl FnOnce(bool) -> Result<T>) -> Result<T> {
        if !is_url(path) {
            return open(false);
        }
        let watch = signals::stops_this_thread()?.then(Watch::start);
        let outcome =
            self.stores.keyring.refresh().and_then(|()| signals::stoppable(watch.as_ref(), || open(watch.is_some())));
        signals::check(watch.as_ref())?;
        outcome.map_err(|error| if self.sandbox.is_open() { self.stores.keyring.advise(error) } else { error })
    }

    /// A folder for files that DuckDB will read. In a sandbox that is its own, which it always allows.
    pub fn scratch_folder(&self) -> Result<PathBuf> {
        if self.sandbox.is_open() {
            return Ok(std::env::temp_dir());
        }
        let allowed = Location::parse(&self.temp_directory).ok().filter(|at| self.sandbox.admit_writing(at).is_ok());
        let why = "while enable_external_access is off, a dataset in a store needs DuckDB's temp_directory";
        allowed.and_then(|folder| folder.local_path()).ok_or_else(|| Error::new(ErrorKind::Access, why))
    }

    /// DuckDB 1.4 allows a file in its own folder only if the path starts as the setting does.
    pub fn spelled(&self, file: &Location) -> String {
        let (path, own) = (file.to_string(), (!self.sandbox.is_open()).then(|| self.scratch_folder().ok()).flatten());
        let inside = own.and_then(|own| Path::new(&path).strip_prefix(own).ok());
        inside.map_or_else(|| path.clone(), |inside| Path::new(&self.temp_directory).join(inside).display().to_string())
    }
}

/// Reads a size as DuckDB prints it, such as `18.8 GiB`.
fn parse_bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_once(' ')?;
    let power = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"].iter().position(|known| *known == unit)?;
    Some((number.parse::<f64>().ok()? * 1024f64.powi(power as i32)) as u64)
}
