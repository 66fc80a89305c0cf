//! Files that hold what each version would otherwise repeat: the digests of many shards, and many `commit_id`s.
//!
//! A list belongs to the versions whose `files` have its own digest. Only commits and upkeep read one; queries never do.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::{Digests, FileKind, NewFiles};
use crate::manifest::{Manifest, SHARDS_DIR, load_json};
use crate::parallel::concurrently;
use crate::storage::FileDigest;
use crate::{Dataset, Result};

/// As many entries of a kind stay in the manifest.
const MAX_INLINE: usize = 64;
/// About 100,000 digests.
const MAX_LIST_BYTES: u64 = 16 << 20;

pub(super) fn is_list(path: &str) -> bool {
    FileKind::Digests.names(path) || FileKind::CommitIds.names(path)
}

impl Manifest {
    pub fn lists(&self) -> impl Iterator<Item = (&String, &FileDigest)> {
        self.extension().into_iter().flat_map(|ours| &ours.files).filter(|(path, _)| is_list(path))
    }

    fn lists_of(&self, kind: FileKind) -> impl Iterator<Item = (&String, &FileDigest)> {
        self.lists().filter(move |(path, _)| kind.names(path))
    }
}

fn load<V: DeserializeOwned>(dataset: &Dataset, path: &str) -> Result<BTreeMap<String, V>> {
    load_json(&dataset.index_file(path)?)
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
        let lists = version.manifest.lists_of(FileKind::Digests).map(|(path, _)| path);
        let unread: Vec<&String> = lists.filter(|&path| self.lists.insert(path.clone())).collect();
        let listed = concurrently(&unread, version.root().parallelism(), |path| load(version, path))?;
        self.files.extend(listed.into_iter().flatten());
        Ok(())
    }
}

/// Leaves `manifest` with the digests of the `used` files alone.
pub(super) fn retain(dataset: &Dataset, manifest: &mut Manifest, used: &HashSet<String>) -> Result<()> {
    let lists: Vec<String> = manifest.lists_of(FileKind::Digests).map(|(path, _)| path.clone()).collect();
    let files = &mut manifest.extension_mut().files;
    for path in lists {
        let listed: Digests = load(dataset, &path)?;
        if !listed.keys().all(|shard| used.contains(shard)) {
            files.remove(&path);
            files.extend(listed);
        }
    }
    files.retain(|path, _| used.contains(path));
    Ok(())
}

/// The version that the commit `id` made, if that is `head` or an earlier one.
pub(super) fn version_of(head: &Dataset, id: &str) -> Result<Option<u64>> {
    let Some(ours) = head.manifest.extension() else { return Ok(None) };
    let inline = (ours.commit.id == id).then_some(ours.commit.version).or_else(|| ours.commit_ids.get(id).copied());
    let in_list = |(path, _): (&String, _)| load(head, path).map(|mut ids| ids.remove(id)).transpose();
    inline.map(Ok).or_else(|| head.manifest.lists_of(FileKind::CommitIds).find_map(in_list)).transpose()
}

/// Whatever a commit replaces or goes back to, no `commit_id` before it is forgotten.
pub(super) fn inherit_commit_ids(head: &Manifest, next: &mut Manifest) {
    let ours = next.extension_mut();
    ours.commit_ids = head.extension().map(|theirs| theirs.commit_ids.clone()).unwrap_or_default();
    ours.files.retain(|path, _| !FileKind::CommitIds.names(path));
    ours.files.extend(head.lists_of(FileKind::CommitIds).map(|(path, list)| (path.clone(), list.clone())));
}

/// Moves entries into lists, once they are many. The digests of linked shards stay, for a sync renames those.
pub(super) fn spill(dataset: &Dataset, new_files: &NewFiles, manifest: &mut Manifest) -> Result<()> {
    let files = &mut manifest.extension_mut().files;
    if files.keys().filter(|path| path.starts_with(SHARDS_DIR)).count() > MAX_INLINE {
        let shards = files.extract_if(.., |path, _| path.starts_with(SHARDS_DIR)).collect();
        add_lists(dataset, new_files, manifest, FileKind::Digests, shards)?;
    }
    if manifest.extension_mut().commit_ids.len() > MAX_INLINE {
        let ids = std::mem::take(&mut manifest.extension_mut().commit_ids);
        add_lists(dataset, new_files, manifest, FileKind::CommitIds, ids)?;
    }
    Ok(())
}

/// Lists `entries`, along with those of the smallest lists of their kind.
fn add_lists<V: Serialize + DeserializeOwned>(
    dataset: &Dataset,
    new_files: &NewFiles,
    manifest: &mut Manifest,
    kind: FileKind,
    mut entries: BTreeMap<String, V>,
) -> Result<()> {
    let mut lists: Vec<(u64, String)> = manifest.lists_of(kind).map(|(path, list)| (list.size, path.clone())).collect();
    let (files, mut bytes) = (&mut manifest.extension_mut().files, json(&entries).len() as u64);
    lists.sort_unstable();
    for (size, path) in lists {
        // A list is rewritten only along with half as much again, so lists stay few and are rewritten seldom.
        if size > 2 * bytes || bytes + size > MAX_LIST_BYTES {
            break;
        }
        entries.extend(load(dataset, &path)?);
        bytes += size;
        files.remove(&path);
    }
    for chunk in Vec::from_iter(&entries).chunks(entries.len().div_ceil(bytes.div_ceil(MAX_LIST_BYTES) as usize)) {
        files.extend([new_files.write_apart(kind, &json(&BTreeMap::from_iter(chunk.iter().copied())))?]);
    }
    Ok(())
}

fn json(entries: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(entries).expect("its keys are text")
}
