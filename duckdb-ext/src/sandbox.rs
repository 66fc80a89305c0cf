//! `enable_external_access` and its exceptions, for paths and URLs alike.

use ferrosql_dataset::{Error, ErrorKind, Fence, Location, Result};

const SCHEMES: [&str; 10] = ["s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "http", "https", "hf"];

/// A file may be read if every rule allows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sandbox(Vec<Rule>);

/// Places as a `Location` shows them, each with a slash at its end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Rule {
    directories: Vec<String>,
    files: Vec<String>,
}

impl Sandbox {
    pub fn of(directories: &[String], files: &[String]) -> Self {
        let places = |paths: &[String]| paths.iter().filter_map(|path| allowed_place(path)).collect();
        Self(vec![Rule { directories: places(directories), files: places(files) }])
    }

    pub fn is_open(&self) -> bool {
        self.0.is_empty()
    }

    /// From now on it allows nothing.
    pub fn close(&mut self) {
        self.0.push(Rule::default());
    }

    pub fn narrow_to(&mut self, other: Self) {
        for rule in other.0 {
            if !self.0.contains(&rule) {
                self.0.push(rule);
            }
        }
    }

    pub fn admit_writing(&self, folder: &Location) -> Result<()> {
        self.check(folder, "writing to", Rule::allows_folder)
    }

    fn check(&self, place: &Location, action: &str, allows: fn(&Rule, &str) -> bool) -> Result<()> {
        if self.is_open() {
            return Ok(());
        }
        // Parsing resolves links, which could otherwise lead out of an allowed directory.
        let target = slashed(&if place.is_remote() { place.clone() } else { Location::parse(&place.to_string())? });
        if !(place.is_remote() && may_climb(&target)) && self.0.iter().all(|rule| allows(rule, &target)) {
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
    fn allows_folder(&self, folder: &str) -> bool {
        self.directories.iter().any(|directory| folder.starts_with(directory))
    }
}

fn slashed(place: &Location) -> String {
    format!("{}/", place.to_string().trim_end_matches('/'))
}

/// Without `httpfs`, DuckDB 1 takes a URL for a relative path, and lists `s3://a/` as `s3:/a/` or `/folder/s3:/a/`.
fn allowed_place(listed: &str) -> Option<String> {
    let url = listed.split_once(":/").and_then(|(start, rest)| {
        let scheme = start.rsplit('/').next().filter(|scheme| SCHEMES.contains(scheme))?;
        Some(format!("{scheme}://{}", rest.trim_start_matches('/')))
    });
    let place = Location::parse(url.as_deref().unwrap_or(listed)).ok().map(|place| slashed(&place));
    // Such as `s3://` or `hf://datasets/owner/`, which are no place by themselves.
    place.or(url.filter(|url| url.ends_with('/')))
}

/// The repository and the revision of an `hf://` URL go into a request as they were written.
fn may_climb(url: &str) -> bool {
    url.to_lowercase().replace("%2e", ".").replace("%2f", "/").split(['/', '\\', '@']).any(|part| part.trim() == "..")
        || url.contains(['\t', '\n', '\r'])
}
