//! Finding a version of a dataset.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::unless_missing;
use crate::manifest::Manifest;
use crate::parallel::concurrently;
use crate::{Access, Error, ErrorKind, Location, Result, access, ledger};

/// Bounds the requests for the history of a dataset that cannot be listed.
const MAX_PROBED_VERSIONS: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Version {
    #[default]
    Head,
    Number(u64),
    Tag(String),
}

/// One version of a dataset. It stays on that version whatever is committed later.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub(crate) root: Location,
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) access: Access,
    pub(crate) is_head: bool,
}

pub(crate) fn published_file(root: &Location) -> Result<Location> {
    root.resolve("manifest.json")
}

pub(crate) fn version_file(root: &Location, number: u64) -> Result<Location> {
    root.resolve(&format!("versions/v{number}.json"))
}

/// `None` where the store does not tell.
fn version_numbers(root: &Location) -> Result<Option<Vec<u64>>> {
    let number = |name: &String| name.strip_prefix('v')?.strip_suffix(".json")?.parse::<i64>().ok()?.try_into().ok();
    let names = unless_missing(root.resolve("versions")?.file_names())?.flatten();
    Ok(names.map(|names| names.iter().filter_map(number).collect::<BTreeSet<u64>>().into_iter().collect()))
}

/// The newest manifest, or `None` where there is no dataset, and the number that the next commit takes.
pub(crate) fn newest(root: &Location) -> Result<(Option<Manifest>, u64)> {
    let mut expired = None;
    loop {
        // In a store, both are asked for at once.
        let mut found = concurrently(&[true, false], if root.is_remote() { 2 } else { 1 }, |&is_manifest| {
            Ok(match is_manifest {
                true => (unless_missing(Manifest::load(&published_file(root)?))?, None),
                false => (None, version_numbers(root)?.and_then(|numbers| numbers.last().copied())),
            })
        })?;
        let (published, highest) = (found[0].0.take(), found[1].1.unwrap_or(0));
        let published_version = published.as_ref().map_or(0, |published| published.version);
        if highest <= published_version {
            return Ok((published, published_version + 1));
        }
        // Our commits count from the moment their version file exists. ferroload's count once they are published: its
        // writer, run again on a folder, starts over at version 1 and leaves the old higher files behind.
        let head = match Manifest::load(&version_file(root, highest)?) {
            Ok(newest) if newest.commit().is_some() || published.is_none() => Some(newest),
            // A later version has come, and a vacuum, since the folder was listed.
            Err(error) if error.kind() == ErrorKind::NotFound && expired.replace(highest) != Some(highest) => continue,
            Err(error) if error.kind() != ErrorKind::Corrupt || published.is_none() => return Err(error),
            _ => published,
        };
        return Ok((head, highest + 1));
    }
}

impl Dataset {
    pub fn open(root: &Location, version: &Version, access: &Access) -> Result<Self> {
        access.admit(published_file(root)?)?;
        let (Some(head), _) = newest(root)? else {
            let why = match root.local_path().and_then(|path| path.metadata().ok()) {
                Some(found) if found.is_dir() => "is not a Ferroload dataset: it has no manifest.json",
                Some(_) => "is a file, and a Ferroload dataset is a folder",
                None if root.is_remote() => "is not a Ferroload dataset: it has no manifest.json",
                None => "does not exist",
            };
            return Err(Error::not_found(format_args!("{root} {why}")));
        };
        access.admit(version_file(root, head.version)?)?;
        ledger::note_opened(root);
        Self::of_manifest(root, head, access).find(version)
    }

    pub(crate) fn of_manifest(root: &Location, head: Manifest, access: &Access) -> Self {
        Self { root: root.clone(), manifest: Arc::new(head), access: access.clone(), is_head: true }
    }

    /// This version or an earlier one.
    pub fn find(&self, version: &Version) -> Result<Self> {
        match version {
            Version::Head => Ok(self.clone()),
            Version::Number(number) => self.at(*number),
            Version::Tag(name) => self.at(self.tagged(name)?),
        }
    }

    /// Whether `root` has a manifest, readable or not.
    pub fn is_at(root: &Location) -> bool {
        // In a store, opening it will say what is wrong.
        let exists = |file: Result<Location>| file.and_then(|file| file.exists()).unwrap_or(root.is_remote());
        exists(published_file(root)) || exists(version_file(root, 1))
    }

    pub(crate) fn at(&self, number: u64) -> Result<Self> {
        if number == self.version() {
            return Ok(self.clone());
        }
        let file = self.access.admit(version_file(&self.root, number)?)?;
        let earlier = if number < self.version() { unless_missing(Manifest::load(&file))? } else { None };
        let Some(mut manifest) = earlier else {
            let (root, newest) = (&self.root, self.version());
            let why = if (1..newest).contains(&number) { "it has expired, and the" } else { "its" };
            return Err(Error::not_found(format_args!(
                "dataset {root} has no version {number}; {why} newest is {newest}"
            )));
        };
        manifest.use_copies(self.manifest.adoptions());
        Ok(Self { manifest: Arc::new(manifest), is_head: false, ..self.clone() })
    }

    /// Every version up to this one that has not expired, oldest first. Each is loaded when it is reached.
    pub fn history(&self) -> Result<impl DoubleEndedIterator<Item = Result<Self>> + '_> {
        let numbers =
            version_numbers(&self.root)?.unwrap_or_else(|| (1..self.version().min(MAX_PROBED_VERSIONS)).collect());
        let earlier = numbers.into_iter().filter(|&number| number < self.version());
        Ok(earlier.chain([self.version()]).filter_map(|number| unless_missing(self.at(number)).transpose()))
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    pub fn version(&self) -> u64 {
        self.manifest.version
    }

    /// Whether it was the newest version when it was opened.
    pub fn is_head(&self) -> bool {
        self.is_head
    }

    pub fn rows(&self) -> u64 {
        self.manifest.index.rows
    }

    /// When it was made, where its writer recorded that.
    pub fn created(&self) -> Option<chrono::DateTime<chrono::Utc>> {
        // ferroload copies the previous version's time.
        self.manifest.commit()?;
        self.manifest.created_utc.parse().ok()
    }

    /// An index or layer file, or a list.
    pub(crate) fn index_file(&self, path: &str) -> Result<Location> {
        self.access.admit(access::index_file(&self.root, path)?)
    }

    pub(crate) fn require_layer(&self, name: &str) -> Result<()> {
        let missing = || format!("dataset {} has no layer '{name}'; it has {:?}", self.root, self.layer_names());
        self.manifest.entries_of(name).next().map(drop).ok_or_else(|| Error::not_found(missing()))
    }

    /// In the order in which they were added. A layer with several manifest entries appears once.
    pub fn layer_names(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.manifest.layers.iter().map(|layer| layer.name.as_str()).filter(|name| seen.insert(*name)).collect()
    }
}
