//! Finding a version of a dataset.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::manifest::{Manifest, load_json};
use crate::{Access, Error, ErrorKind, Location, Result, access};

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

#[derive(Deserialize)]
struct Tag {
    version: u64,
}

pub(crate) fn published_file(root: &Location) -> Result<Location> {
    root.resolve("manifest.json")
}

pub(crate) fn version_file(root: &Location, number: u64) -> Result<Location> {
    root.resolve(&format!("versions/v{number}.json"))
}

fn version_numbers(root: &Location) -> Result<Vec<u64>> {
    let number = |name: &String| name.strip_prefix('v')?.strip_suffix(".json")?.parse().ok();
    let mut numbers: Vec<u64> = root.resolve("versions")?.file_names()?.iter().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The newest manifest, or `None` where there is no dataset.
pub(crate) fn head(root: &Location) -> Result<Option<Manifest>> {
    let published = unless_missing(Manifest::load(&published_file(root)?))?;
    let highest = unless_missing(version_numbers(root))?.and_then(|numbers| numbers.last().copied());
    let Some(highest) = highest.filter(|&highest| published.as_ref().is_none_or(|p| p.version < highest)) else {
        return Ok(published);
    };
    // Our commits count from the moment their version file exists. ferroload's count once they are published: its
    // writer, run again on a folder, starts over at version 1 and leaves the old higher files behind.
    match Manifest::load(&version_file(root, highest)?) {
        Ok(newest) if newest.commit_id().is_some() || published.is_none() => Ok(Some(newest)),
        Err(error) if error.kind() != ErrorKind::Corrupt || published.is_none() => Err(error),
        _ => Ok(published),
    }
}

impl Dataset {
    pub fn open(root: &Location, version: &Version, access: &Access) -> Result<Self> {
        access.admit(published_file(root)?)?;
        let Some(head) = head(root)? else {
            let why = match root.local_path().and_then(|path| path.metadata().ok()) {
                Some(found) if found.is_dir() => "is not a Ferroload dataset: it has no manifest.json",
                Some(_) => "is a file, and a Ferroload dataset is a folder",
                None => "does not exist",
            };
            return Err(Error::not_found(format_args!("{root} {why}")));
        };
        access.admit(version_file(root, head.version)?)?;
        access::note_opened(root);
        let head = Self { root: root.clone(), manifest: Arc::new(head), access: access.clone(), is_head: true };
        match version {
            Version::Head => Ok(head),
            Version::Number(number) => head.at(*number),
            Version::Tag(name) => match head.tags()?.get(name) {
                Some(&number) => head.at(number),
                None => Err(Error::not_found(format_args!("dataset {root} has no tag '{name}'"))),
            },
        }
    }

    /// Whether `root` has a manifest, readable or not.
    pub fn is_at(root: &Location) -> bool {
        let exists =
            |file: Result<Location>| file.ok().and_then(|file| file.local_path()).is_some_and(|at| at.exists());
        exists(published_file(root)) || exists(version_file(root, 1))
    }

    fn at(&self, number: u64) -> Result<Self> {
        if number == self.version() {
            return Ok(self.clone());
        }
        let file = self.access.admit(version_file(&self.root, number)?)?;
        let earlier = if number < self.version() { unless_missing(Manifest::load(&file))? } else { None };
        let Some(manifest) = earlier else {
            let (root, newest) = (&self.root, self.version());
            return Err(Error::not_found(format_args!(
                "dataset {root} has no version {number}; its newest is {newest}"
            )));
        };
        Ok(Self { manifest: Arc::new(manifest), is_head: false, ..self.clone() })
    }

    /// Every version up to this one, oldest first.
    pub fn history(&self) -> Result<Vec<Self>> {
        let earlier = version_numbers(&self.root)?.into_iter().filter(|&number| number < self.version());
        earlier.chain([self.version()]).map(|number| self.at(number)).collect()
    }

    /// The version that each tag names.
    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let folder = self.root.resolve("tags")?;
        let mut tags = BTreeMap::new();
        for file in folder.file_names()? {
            if let Some(name) = file.strip_suffix(".json") {
                tags.insert(name.to_owned(), load_json::<Tag>(&self.access.admit(folder.resolve(&file)?)?)?.version);
            }
        }
        Ok(tags)
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    pub fn version(&self) -> u64 {
        self.manifest.version
    }

    pub fn rows(&self) -> u64 {
        self.manifest.index.rows
    }

    /// When it was made, where its writer recorded that.
    pub fn created(&self) -> Option<chrono::DateTime<chrono::Utc>> {
        // ferroload copies the previous version's time.
        self.manifest.commit_id()?;
        self.manifest.created_utc.parse().ok()
    }

    /// In the order in which they were added. A layer with several manifest entries appears once.
    pub fn layer_names(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.manifest.layers.iter().map(|layer| layer.name.as_str()).filter(|name| seen.insert(*name)).collect()
    }
}
