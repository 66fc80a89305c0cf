//! Copying a dataset, with its versions and tags. Only missing files are copied, and the manifest goes last.

use std::collections::{BTreeMap, HashMap, HashSet};

use object_store::PutMode;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::verify::check_digest;
use crate::commit::{
    Digests, FileKind, IndexUsage, KnownDigests, NewFiles, Usage, create_folders, is_collectable, is_ours,
    mark_running, publish,
};
use crate::error::unless_missing;
use crate::index::IndexFile;
use crate::manifest::{LayerEntry, Manifest, SHARDS_DIR};
use crate::storage::{FileDigest, Object, Upload};
use crate::versions::{newest, published_file, version_file};
use crate::write::{IndexWriter, with_shards_renamed};
use crate::{Dataset, Error, ErrorKind, Location, Progress, Result};

/// A smaller file is copied in one piece, so that it can replace an older one of its name.
const SMALL_FILE_BYTES: u64 = 64 << 20;

/// The version that the copy is at, and what it took.
#[derive(Debug, Serialize)]
pub struct Synced {
    pub version: u64,
    pub files: u64,
    pub bytes: u64,
}

fn is_linked(path: &str) -> bool {
    path.starts_with("../")
}

/// The same for every sync of one file, so that a later sync finds it.
fn derived_id(path: &str) -> u128 {
    xxh3_128(path.as_bytes())
}

/// Where a file lies in the copy. A linked shard comes inside.
fn shard_in_copy(path: &str) -> String {
    if is_linked(path) { FileKind::Shard.path(0, &format!("{:032x}", derived_id(path))) } else { path.to_owned() }
}

/// What the versions of a dataset need.
#[derive(Default)]
struct Needs {
    versions: Vec<u64>,
    /// With their digests, where they have any.
    files: BTreeMap<String, Option<FileDigest>>,
    /// Index files that name linked shards, and so have to be rewritten.
    linking: Vec<IndexUsage>,
}

impl Needs {
    fn of(head: &Dataset) -> Result<Self> {
        let (mut needs, mut usage, mut known) = (Self::default(), Usage::default(), KnownDigests::default());
        for version in head.history()?.rev() {
            let version = version?;
            needs.versions.push(version.version());
            known.learn(&version)?;
            for index in usage.further_index(&version)? {
                let is_linking = index.shards.iter().any(|shard| is_linked(shard));
                for path in index.shards.iter().chain(Some(&index.path).filter(|_| !is_linking)) {
                    needs.files.entry(path.clone()).or_insert_with(|| known.files.get(path).cloned());
                }
                needs.linking.extend(is_linking.then_some(index));
            }
        }
        needs.versions.reverse();
        // They keep ferroload's `map` from writing over a layer's shards.
        for path in head.manifest.adoptions().iter().map(|adoption| &adoption.original.index) {
            if head.root.contains(&head.root.resolve(path)?) && head.root.resolve(path)?.exists()? {
                needs.files.entry(path.clone()).or_default();
            }
        }
        Ok(needs)
    }
}

/// The copy as it is before the sync.
struct Target<'a> {
    root: &'a Location,
    sizes: HashMap<String, u64>,
    head: Option<u64>,
    /// The files that its versions name, which have been checked.
    committed: Digests,
}

impl<'a> Target<'a> {
    fn survey(source: &Dataset, root: &'a Location, needs: &Needs) -> Result<Self> {
        if source.root.contains(root) || root.contains(&source.root) {
            return Err(Error::argument(format_args!(
                "cannot sync {} to {root}: one lies inside the other",
                source.root
            )));
        } else if root.local_path().is_some_and(|path| path.is_file()) {
            return Err(Error::exists(format_args!("cannot sync to {root}: it is a file")));
        }
        source.access.admit(published_file(root)?)?;
        root.require_writable()?;
        let sizes: HashMap<String, u64> =
            root.list(|_| true, usize::MAX)?.into_iter().map(|file| (file.path, file.size)).collect();
        let Some(head) = newest(root)?.0 else {
            return match sizes.keys().filter(|path| !is_collectable(path) && !needs.files.contains_key(*path)).min() {
                Some(path) => {
                    Err(Error::exists(format_args!("cannot sync to {root}: it holds other files, such as '{path}'")))
                }
                None => Ok(Self { root, sizes, head: None, committed: Digests::new() }),
            };
        };
        let theirs = match head.version {
            same if same == source.version() => Some(source.manifest.identity()),
            earlier => unless_missing(Manifest::identity_at(&version_file(&source.root, earlier)?))?,
        };
        if theirs != Some(head.identity()) {
            let why = format!(
                "its version {} is not one of {}, so it is another dataset or has been changed",
                head.version, source.root
            );
            return Err(Error::new(ErrorKind::Conflict, format_args!("cannot sync to {root}: {why}")));
        }
        let (head, mut committed) = (Dataset::of_manifest(root, head, &source.access), KnownDigests::default());
        for version in head.history()? {
            committed.learn(&version?)?;
        }
        Ok(Self { root, sizes, head: Some(head.version()), committed: committed.files })
    }

    /// Returns the bytes that it has copied, or `None` if the file is there already.
    fn copy(
        &self,
        source: &Dataset,
        path: &str,
        digest: Option<&FileDigest>,
        progress: &Progress,
    ) -> Result<Option<u64>> {
        let (new_path, open) = (shard_in_copy(path), || Object::open(&source.access.shard(&source.root, "", path)?));
        let location = self.root.resolve(&new_path)?;
        // ferroload rewrites its layer files in place.
        let may_have_changed =
            path.starts_with("index/") && !is_collectable(path) && self.head != Some(source.version());
        if let Some(&size) = self.sizes.get(&new_path).filter(|_| !may_have_changed) {
            let is_whole = match digest {
                // A store shows a file only once it is whole, and a disk may have lost the end of one.
                Some(digest) if !self.root.is_remote() && !self.committed.contains_key(&new_path) => {
                    check_digest(&Object::open(&location)?, digest, true, &Progress::default()).is_ok()
                }
                Some(digest) => size == digest.size,
                None => size == open()?.size,
            };
            if is_whole {
                return progress.advance(size).map(|()| None);
            }
        }
        let file = open()?;
        if digest.is_none() && file.size <= SMALL_FILE_BYTES {
            let mut bytes = Vec::new();
            file.stream(|piece| progress.advance(piece.len() as u64).map(|()| bytes.extend(piece)))?;
            return location.put(bytes, PutMode::Overwrite).map(|()| Some(file.size));
        }
        location.resolve("..")?.create_folder()?;
        if !self.root.is_remote() {
            location.delete()?;
        }
        let upload = || {
            let mut upload = Upload::start(&location, SMALL_FILE_BYTES, digest.cloned())?;
            file.stream(|piece| upload.append(piece).and_then(|()| progress.advance(piece.len() as u64)))?;
            upload.finish()?.wait()
        };
        let copied = upload().map_err(|error| error.at(format_args!("copying {}", file.location)));
        copied.map(|digest| Some(digest.size)).inspect_err(|_| drop(location.local_path().map(std::fs::remove_file)))
    }

    /// An index file whose linked shards have their names in the copy. Returns its path and digest, and if it is new.
    fn rewrite(&self, source: &Dataset, index: &IndexUsage) -> Result<(String, FileDigest, bool)> {
        let files = NewFiles::with_id(self.root, derived_id(&index.path))?;
        let kind = if index.path.starts_with("index/part-") { FileKind::Part } else { FileKind::Layer };
        let path = kind.path(0, files.id());
        if let Some(digest) = self
            .committed
            .get(&path)
            .filter(|digest| is_ours(&index.path) && self.sizes.get(&path) == Some(&digest.size))
        {
            return Ok((path, digest.clone(), false));
        }
        self.root.resolve(&path)?.delete()?;
        let (folder, file) =
            (source.root.resolve(&index.shards_dir)?, IndexFile::open(&source.root.resolve(&index.path)?)?);
        let rename = |name: &str| {
            let path = shard_in_copy(&source.root.path_to(&folder.resolve(name)?).unwrap_or_default());
            Ok(path.strip_prefix(SHARDS_DIR).map_or_else(|| format!("../{path}"), str::to_owned))
        };
        IndexWriter::copy(&files, kind, &[file], |rows| with_shards_renamed(rows, rename))?;
        let digest = files.digest(&path)?.expect("it has just been written");
        files.keep(|_| true);
        Ok((path, digest, true))
    }
}

/// Points a manifest at the files of the copy.
fn relocate(manifest: &mut Manifest, rewritten: &HashMap<&str, (String, FileDigest, bool)>) {
    let relocate_entry = |entry: &mut LayerEntry| {
        if let Some((path, ..)) = rewritten.get(entry.index.as_str()) {
            (entry.index, entry.shards_dir) = (path.clone(), SHARDS_DIR.to_owned());
        }
    };
    for part in &mut manifest.index_shards {
        part.path = rewritten.get(part.path.as_str()).map_or(&part.path, |(path, ..)| path).clone();
    }
    manifest.layers.iter_mut().for_each(relocate_entry);
    if let Some(ours) = &mut manifest.extensions.ferrosql {
        ours.adopted.iter_mut().for_each(|adoption| relocate_entry(&mut adoption.copy));
        let relocate_file = |(path, digest): (String, FileDigest)| match rewritten.get(path.as_str()) {
            Some((path, digest, _)) => (path.clone(), digest.clone()),
            None => (shard_in_copy(&path), digest),
        };
        ours.files = std::mem::take(&mut ours.files).into_iter().map(relocate_file).collect();
    }
}

impl Dataset {
    /// `progress` counts bytes.
    pub fn sync_to(&self, root: &Location, progress: &Progress) -> Result<Synced> {
        let needs = Needs::of(self)?;
        let target = Target::survey(self, root, &needs)?;
        create_folders(root)?;
        let _running = mark_running(root);
        let files: Vec<_> = needs.files.iter().collect();
        progress.expect(files.iter().map(|(_, digest)| Some(digest.as_ref()?.size)).sum::<Option<u64>>().unwrap_or(0));

        let slower = if root.is_remote() { root } else { &self.root };
        let copied =
            progress.each(slower, &files, |(path, digest)| target.copy(self, path, digest.as_ref(), progress))?;
        let rewritten = progress.each(slower, &needs.linking, |index| target.rewrite(self, index))?;
        let sizes: Vec<u64> = copied
            .into_iter()
            .flatten()
            .chain(rewritten.iter().filter(|file| file.2).map(|file| file.1.size))
            .collect();
        let rewritten: HashMap<&str, _> =
            needs.linking.iter().map(|index| index.path.as_str()).zip(rewritten).collect();
        let folders: HashSet<&str> = needs
            .files
            .keys()
            .filter(|path| !is_linked(path))
            .filter_map(|path| Some(path.rsplit_once('/')?.0))
            .collect();
        folders.into_iter().chain(["shards", "index"]).try_for_each(|folder| root.resolve(folder)?.flush_folder())?;

        let mut head = Manifest::clone(&self.manifest);
        for &number in needs.versions.iter().filter(|&&number| Some(number) > target.head) {
            let mut manifest = if number == self.version() {
                head.clone()
            } else {
                Manifest::load(&version_file(&self.root, number)?)?
            };
            relocate(&mut manifest, &rewritten);
            let file = version_file(root, number)?;
            match file.put(manifest.to_json(), PutMode::Create) {
                Err(error)
                    if error.kind() == ErrorKind::Exists && Manifest::identity_at(&file)? == manifest.identity() => {}
                Err(error) if error.kind() == ErrorKind::Exists => {
                    return Err(Error::new(
                        ErrorKind::Conflict,
                        format_args!("{root} has got another version {number} meanwhile"),
                    ));
                }
                outcome => outcome?,
            }
        }
        let copy = Self::of_manifest(root, head.clone(), &self.access);
        let known = copy.tags()?;
        for (name, number) in self
            .tags()?
            .iter()
            .filter(|(name, number)| needs.versions.contains(number) && known.get(*name) != Some(number))
        {
            copy.at(*number)?.tag(name, true)?;
        }
        publish(root)?;
        // ferroload's versions count only once they are published.
        if head.commit().is_none() && Manifest::load(&published_file(root)?)?.version < head.version {
            relocate(&mut head, &rewritten);
            published_file(root)?.put(head.to_json(), PutMode::Overwrite)?;
        }
        Ok(Synced { version: self.version(), files: sizes.len() as u64, bytes: sizes.iter().sum() })
    }
}
