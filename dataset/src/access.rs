//! Which files a dataset or a reference may make this process read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Error, ErrorKind, Location, Result};

const ALLOW_ROOTS_VARIABLE: &str = "FERROSQL_ALLOW_ROOTS";

/// Every dataset that this process has opened, by its shown path. A forked child keeps its parent's.
static OPENED: Mutex<Option<HashMap<String, Location>>> = Mutex::new(None);

/// The folders, beyond a dataset's own parent, in which its shards may lie.
#[derive(Clone, Debug, Default)]
pub struct Access {
    allowed: Arc<[Location]>,
}

impl Access {
    /// Allows `roots`, and whatever is in `FERROSQL_ALLOW_ROOTS` when a shard is needed.
    pub fn new(roots: &[String]) -> Result<Self> {
        Ok(Self { allowed: roots.iter().map(|root| Location::parse(root)).collect::<Result<_>>()? })
    }

    fn allows(&self, location: &Location) -> bool {
        let variable = std::env::var(ALLOW_ROOTS_VARIABLE).unwrap_or_default();
        let from_environment = variable.split(':').filter_map(|root| Location::parse(root).ok());
        self.allowed.iter().cloned().chain(from_environment).any(|root| root.contains(location))
    }

    /// The shard that an index row of the dataset at `root` calls `name`, in the folder `directory`.
    pub(crate) fn shard(&self, root: &Location, directory: &str, name: &str) -> Result<Location> {
        let refuse = |why: &str| refusal(format_args!("dataset {root}: the shard '{name}' is refused: {why}"));
        if name.starts_with('/') || name.contains("://") || directory.contains("://") {
            return Err(refuse("a shard's name must be a relative path"));
        }
        let shard = root.resolve(directory)?.resolve(name)?;
        if root.contains(&shard) {
            Ok(shard)
        } else if !shard.name().ends_with(".tar") {
            Err(refuse("it lies outside the dataset and is not a .tar file"))
        } else if root.resolve("..")?.contains(&shard) || self.allows(&shard) {
            Ok(shard)
        } else {
            Err(refuse(&format!(
                "{shard} lies outside the dataset's parent folder; to trust its folder, add it to allow_roots or \
                 {ALLOW_ROOTS_VARIABLE}"
            )))
        }
    }

    /// The dataset that a reference names.
    pub(crate) fn reference_root(&self, root: &str) -> Result<Location> {
        let opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner).as_ref().and_then(|o| o.get(root).cloned());
        opened.or_else(|| Location::parse(root).ok().filter(|root| self.allows(root))).ok_or_else(|| {
            refusal(format_args!(
                "a reference points into {root}, which this process has not opened; query that dataset first, or add \
                 it to allow_roots or {ALLOW_ROOTS_VARIABLE}"
            ))
        })
    }
}

pub(crate) fn note_opened(root: &Location) {
    OPENED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .get_or_insert_default()
        .insert(root.to_string(), root.clone());
}

/// An index or layer file, which must lie inside its dataset.
pub(crate) fn index_file(root: &Location, path: &str) -> Result<Location> {
    let file = root.resolve(path)?;
    if path.starts_with('/') || path.contains("://") || !root.contains(&file) {
        return Err(refusal(format_args!("dataset {root}: the index file '{path}' lies outside the dataset")));
    }
    Ok(file)
}

fn refusal(message: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::Access, message)
}
