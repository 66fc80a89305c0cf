//! The DuckDB settings that limit what we may read, write and hold.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferrosql_dataset::{Access, Error, ErrorKind, Fence, Location, Result, runtime};

/// The names that [`Settings::new`] takes the values of, each with whether it is a list.
pub const NAMES: [(&str, bool); 5] = [
    ("enable_external_access", false),
    ("allowed_directories", true),
    ("allowed_paths", true),
    ("memory_limit", false),
    ("threads", false),
];

/// An index part has about 512 MiB of blobs, so with memory to spare ordinary datasets are never cut finer.
const MAX_BATCH_BYTES: u64 = 640 << 20;
const MIN_BATCH_BYTES: u64 = 8 << 20;
/// A batch is copied on its way out, and the rest of the query needs room too.
const BATCHES_PER_THREAD: u64 = 4;

#[derive(Clone, Debug)]
pub struct Settings {
    pub sandbox: Sandbox,
    memory_limit: u64,
    threads: u64,
}

/// A file may be read if every rule allows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sandbox(Vec<Rule>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Rule {
    directories: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { sandbox: Sandbox::default(), memory_limit: u64::MAX, threads: runtime::cores() as u64 }
    }
}

impl Settings {
    pub fn new(values: &[Vec<String>; NAMES.len()]) -> Self {
        let [external_access, directories, files, memory_limit, threads] = values;
        let local =
            |paths: &[String]| paths.iter().filter_map(|path| Location::parse(path).ok()?.local_path()).collect();
        let mut rules = Vec::new();
        if external_access != &["true"] {
            rules.push(Rule { directories: local(directories), files: local(files) });
        }
        Self {
            sandbox: Sandbox(rules),
            memory_limit: memory_limit.first().and_then(|text| parse_bytes(text)).unwrap_or(u64::MAX),
            threads: threads.first().and_then(|text| text.parse().ok()).unwrap_or(1).max(1),
        }
    }

    /// Takes on `newer`, but drops no rule: DuckDB never lifts one, so a report that says otherwise is forged.
    pub fn update(&mut self, newer: Self) {
        let Sandbox(earlier) = std::mem::replace(self, newer).sandbox;
        for rule in earlier {
            if !self.sandbox.0.contains(&rule) {
                self.sandbox.0.push(rule);
            }
        }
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
        if self.sandbox.0.is_empty() {
            Access::default()
        } else {
            Access::default().within(Arc::new(self.sandbox.clone()))
        }
    }
}

impl Sandbox {
    /// From now on it allows nothing.
    pub fn close(&mut self) {
        self.0.push(Rule::default());
    }

    pub fn admit_writing(&self, folder: &Location) -> Result<()> {
        self.check(folder, "writing to", Rule::allows_folder)
    }

    fn check(&self, place: &Location, action: &str, allows: fn(&Rule, &Path) -> bool) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        // Parsing resolves links, which could otherwise lead out of an allowed directory.
        let target = Location::parse(&place.to_string())?.local_path();
        if target.is_some_and(|target| self.0.iter().all(|rule| allows(rule, &target))) {
            return Ok(());
        }
        let why = "see enable_external_access, allowed_directories and disabled_filesystems";
        Err(Error::new(ErrorKind::Access, format_args!("DuckDB's configuration forbids {action} {place}: {why}")))
    }
}

impl Fence for Sandbox {
    fn admit(&self, file: &Location) -> Result<()> {
        self.check(file, "reading", |rule, file| rule.allows_folder(file) || rule.files.iter().any(|at| at == file))
    }
}

impl Rule {
    fn allows_folder(&self, folder: &Path) -> bool {
        self.directories.iter().any(|directory| folder.starts_with(directory))
    }
}

/// Reads a size as DuckDB prints it, such as `18.8 GiB`.
fn parse_bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_once(' ')?;
    let power = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"].iter().position(|known| *known == unit)?;
    Some((number.parse::<f64>().ok()? * 1024f64.powi(power as i32)) as u64)
}
