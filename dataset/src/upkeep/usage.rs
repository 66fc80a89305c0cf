use std::collections::HashSet;

use crate::index::IndexFile;
use crate::{Dataset, Result, access};

/// The files that versions name. Versions share most of their index, so each file of it is read once.
#[derive(Default)]
pub(crate) struct Usage {
    seen: HashSet<String>,
}

impl Usage {
    /// The index files and shards of `version` that no earlier call gave, by their paths from its folder.
    pub fn further_files(&mut self, version: &Dataset) -> Result<Vec<String>> {
        let (root, mut found) = (version.root(), Vec::new());
        for (path, shards_dir) in version.manifest.index_files() {
            let index = access::index_file(root, path)?;
            let Some(path) = root.path_to(&index).filter(|path| self.seen.insert(path.clone())) else { continue };
            found.push(path);
            let folder = root.resolve(shards_dir)?;
            for name in IndexFile::open(&version.access.admit(index)?)?.shard_names()? {
                found.extend(root.path_to(&folder.resolve(&name)?).filter(|path| self.seen.insert(path.clone())));
            }
        }
        Ok(found)
    }
}
