use std::collections::HashSet;

use crate::index::IndexFile;
use crate::parallel::concurrently;
use crate::{Dataset, Result};

/// The files that versions name. Versions share most of their index, so each file of it is read once.
#[derive(Default)]
pub(crate) struct Usage {
    seen: HashSet<String>,
}

/// An index file and the shards that it names, by their paths from the dataset's folder.
#[derive(Default)]
pub(crate) struct IndexUsage {
    pub path: String,
    pub shards_dir: String,
    pub shards: Vec<String>,
}

impl Dataset {
    /// Fails if it links shards that the access rules do not let it read.
    pub fn check_links(&self) -> Result<()> {
        Usage::default()
            .further_files(self)?
            .iter()
            .try_for_each(|path| self.access.shard(&self.root, "", path).map(drop))
    }
}

impl Usage {
    /// The index files and lists of `version` that no earlier call gave.
    pub fn further_index(&mut self, version: &Dataset) -> Result<Vec<IndexUsage>> {
        let (root, mut unseen) = (version.root(), Vec::new());
        for (path, shards_dir) in version.manifest.index_files() {
            let index = version.index_file(path)?;
            unseen.extend(
                root.path_to(&index)
                    .filter(|path| self.seen.insert(path.clone()))
                    .map(|path| (path, index, shards_dir)),
            );
        }
        let lists = version.manifest.lists().filter(|&(path, _)| self.seen.insert(path.clone()));
        let lists: Vec<IndexUsage> =
            lists.map(|(path, _)| IndexUsage { path: path.clone(), ..Default::default() }).collect();
        let files = concurrently(&unseen, root.parallelism(), |(path, index, shards_dir)| {
            let (folder, mut shards) = (root.resolve(shards_dir)?, Vec::new());
            for name in IndexFile::open(index)?.shard_names()? {
                shards.extend(root.path_to(&folder.resolve(&name)?));
            }
            Ok(IndexUsage { path: path.clone(), shards_dir: (*shards_dir).to_owned(), shards })
        })?;
        Ok(files.into_iter().chain(lists).collect())
    }

    /// The index files and shards of `version` that no earlier call gave, by their paths from its folder.
    pub fn further_files(&mut self, version: &Dataset) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for IndexUsage { path, shards, .. } in self.further_index(version)? {
            found.push(path);
            found.extend(shards.into_iter().filter(|path| self.seen.insert(path.clone())));
        }
        Ok(found)
    }
}
