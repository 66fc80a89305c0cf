//! Files that hold the digests of many shards, which each version would otherwise repeat.
//!
//! A list belongs to the versions whose `files` have its own digest. Only upkeep reads one; queries never do.

use std::collections::{BTreeMap, HashSet};

use super::files::{FileKind, NewFiles};
use crate::manifest::{FileDigest, Manifest, SHARDS_DIR, load_json};
use crate::runtime::concurrently;
use crate::{Dataset, Result, access};

/// As many of the dataset's own shards stay in the manifest.
const MAX_INLINE: usize = 64;
const MAX_LISTED: usize = 100_000;
/// About what a shard takes in a list.
const ENTRY_BYTES: u64 = 150;

pub(crate) type Digests = BTreeMap<String, FileDigest>;

impl Manifest {
    pub fn digest_lists(&self) -> impl Iterator<Item = (&String, &FileDigest)> {
        self.extension().into_iter().flat_map(|ours| &ours.files).filter(|(path, _)| FileKind::Digests.names(path))
    }
}

fn load(dataset: &Dataset, path: &str) -> Result<Digests> {
    load_json(&dataset.access.admit(access::index_file(dataset.root(), path)?)?)
}

/// The digests of the versions that it has been shown. Versions share most lists, so each is read once.
#[derive(Default)]
pub(crate) struct KnownDigests {
    pub files: Digests,
    lists: HashSet<String>,
}

impl KnownDigests {
    /// After a failure, it still has what the manifest itself holds.
    pub fn learn(&mut self, version: &Dataset) -> Result<()> {
        self.files.extend(version.manifest.extension().into_iter().flat_map(|ours| ours.files.clone()));
        let lists = version.manifest.digest_lists().map(|(path, _)| path);
        let unread: Vec<&String> = lists.filter(|&path| self.lists.insert(path.clone())).collect();
        let listed = concurrently(&unread, version.root().parallelism(), |path| load(version, path))?;
        self.files.extend(listed.into_iter().flatten());
        Ok(())
    }
}

/// Leaves `manifest` with the digests of the `used` files alone.
pub(super) fn retain(dataset: &Dataset, manifest: &mut Manifest, used: &HashSet<String>) -> Result<()> {
    let lists: Vec<String> = manifest.digest_lists().map(|(path, _)| path.clone()).collect();
    let files = &mut manifest.extension_mut().files;
    for path in lists {
        let listed = load(dataset, &path)?;
        if !listed.keys().all(|shard| used.contains(shard)) {
            files.remove(&path);
            files.extend(listed);
        }
    }
    files.retain(|path, _| used.contains(path));
    Ok(())
}

/// Moves the digests of the dataset's own shards into lists, once they are many. Linked ones stay, for a sync renames them.
pub(super) fn spill(dataset: &Dataset, new_files: &NewFiles, manifest: &mut Manifest) -> Result<()> {
    let mut lists: Vec<(u64, String)> = manifest.digest_lists().map(|(path, file)| (file.size, path.clone())).collect();
    let files = &mut manifest.extension_mut().files;
    if files.keys().filter(|path| path.starts_with(SHARDS_DIR)).count() <= MAX_INLINE {
        return Ok(());
    }
    let mut shards: Digests = files.extract_if(.., |path, _| path.starts_with(SHARDS_DIR)).collect();
    lists.sort_unstable();
    for (size, path) in lists {
        // A list is rewritten only along with half as much again, so lists stay few and are rewritten seldom.
        let entries = (size / ENTRY_BYTES) as usize;
        if entries > 2 * shards.len() || entries + shards.len() > MAX_LISTED {
            break;
        }
        shards.extend(load(dataset, &path)?);
        files.remove(&path);
    }
    for chunk in Vec::from_iter(&shards).chunks(MAX_LISTED) {
        let json = serde_json::to_vec(&BTreeMap::from_iter(chunk.iter().copied())).expect("its keys are text");
        files.extend([new_files.write_apart(FileKind::Digests, &json)?]);
    }
    Ok(())
}
