use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::parallel::concurrently;
use crate::storage::{FileDigest, FileLock, Finishing, TEMPORARY_PREFIX, Upload};
use crate::{Error, Location, Result};

/// By path from the dataset's folder.
pub(crate) type Digests = BTreeMap<String, FileDigest>;

/// ferroload needs both, even when they are empty.
const FOLDERS: [&str; 2] = ["shards", "index"];

#[derive(Clone, Copy)]
pub(crate) enum FileKind {
    Shard,
    Part,
    Layer,
    Digests,
    CommitIds,
    /// A worker's rows, until they have their place in the index. No version names one.
    Staged,
}

impl FileKind {
    const ALL: [Self; 6] = [Self::Shard, Self::Part, Self::Layer, Self::Digests, Self::CommitIds, Self::Staged];

    pub fn path(self, number: usize, id: &str) -> String {
        let (prefix, suffix) = self.affixes();
        format!("{prefix}{number:05}-{id}{suffix}")
    }

    /// Whether `path` is one that a write of ours gives to a file of this kind.
    pub fn names(self, path: &str) -> bool {
        let (prefix, suffix) = self.affixes();
        let parts = path.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix)?.split_once('-'));
        parts.is_some_and(|(number, id)| number.parse::<u32>().is_ok() && uuid::Uuid::try_parse(id).is_ok())
    }

    /// What stands before and after a file's number and its write's id.
    fn affixes(self) -> (&'static str, &'static str) {
        match self {
            Self::Shard => ("shards/shard-", ".tar"),
            Self::Part => ("index/part-", ".parquet"),
            Self::Layer => ("index/layer-", ".parquet"),
            Self::Digests => ("index/digests-", ".json"),
            Self::CommitIds => ("index/commit-ids-", ".json"),
            Self::Staged => ("index/staged-", ".arrows"),
        }
    }
}

/// The files of one write. Their names hold a random id, so no other writer can touch them.
pub(crate) struct NewFiles {
    root: Location,
    id: String,
    state: Mutex<State>,
}

type IdSpan = (u64, u64);

#[derive(Default)]
struct State {
    counts: [usize; FileKind::ALL.len()],
    finishing: Vec<(String, Finishing, Option<IdSpan>)>,
    digests: Digests,
    /// What to remove when the write ends.
    unwanted: Vec<String>,
}

impl NewFiles {
    pub fn new(root: &Location) -> Result<Self> {
        Self::with_id(root, uuid::Uuid::new_v4().as_u128())
    }

    pub fn with_id(root: &Location, id: u128) -> Result<Self> {
        create_folders(root)?;
        Ok(Self { root: root.clone(), id: format!("{id:032x}"), state: Mutex::default() })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// A new file, and its path inside the dataset.
    pub fn start(&self, kind: FileKind, cached_bytes: u64) -> Result<(String, Upload)> {
        let mut state = self.state.lock();
        let path = kind.path(state.counts[kind as usize], &self.id);
        state.counts[kind as usize] += 1;
        state.unwanted.push(path.clone());
        Ok((path.clone(), Upload::start(&self.root.resolve(&path)?, cached_bytes, None)?))
    }

    /// The disk catches up while the next file is being written.
    pub fn finish(&self, path: &str, upload: Upload) -> Result<()> {
        self.finish_with_ids(path, upload, None)
    }

    /// `ids` go into the file's digest.
    pub fn finish_with_ids(&self, path: &str, upload: Upload, ids: Option<IdSpan>) -> Result<()> {
        let finishing = upload.finish()?;
        self.state.lock().finishing.push((path.to_owned(), finishing, ids));
        Ok(())
    }

    /// Writes a file that `digests` leaves out, because it belongs to one attempt at the commit and not to the next.
    pub fn write_apart(&self, kind: FileKind, bytes: &[u8]) -> Result<(String, FileDigest)> {
        let (path, mut upload) = self.start(kind, u64::MAX)?;
        upload.append(bytes)?;
        Ok((path, upload.finish()?.wait()?))
    }

    /// Waits until every finished file can be read.
    pub fn settle(&self) -> Result<()> {
        let mut state = self.state.lock();
        while let Some((path, mut finishing, ids)) = state.finishing.pop() {
            state.digests.insert(path, FileDigest { ids, ..finishing.wait()? });
        }
        Ok(())
    }

    /// Those of the finished files.
    pub fn digests(&self) -> Result<Digests> {
        self.settle().map(|()| self.state.lock().digests.clone())
    }

    pub fn digest(&self, path: &str) -> Result<Option<FileDigest>> {
        self.settle().map(|()| self.state.lock().digests.get(path).cloned())
    }

    /// Makes sure that the settled files are still there, and would survive a power cut.
    pub fn make_durable(&self) -> Result<()> {
        let paths: Vec<String> = self.state.lock().digests.keys().cloned().collect();
        concurrently(&paths, self.root.parallelism(), |path| {
            let removed = || format!("dataset {}: {path} was removed while it was being written", self.root);
            if self.root.resolve(path)?.exists()? { Ok(()) } else { Err(Error::not_found(removed())) }
        })?;
        self.flush_folders()
    }

    fn flush_folders(&self) -> Result<()> {
        FOLDERS.iter().try_for_each(|folder| self.root.resolve(folder)?.flush_folder())
    }

    /// Leaves the finished files to the process that commits them.
    pub fn hand_over(&self) -> Result<Digests> {
        let digests = self.digests()?;
        self.flush_folders()?;
        self.keep(|path| digests.contains_key(path));
        Ok(digests)
    }

    /// From now on, what another process has handed over is committed or removed with the rest.
    pub fn take_over(&self, digests: Digests) {
        let mut state = self.state.lock();
        state.unwanted.extend(digests.keys().cloned());
        state.digests.extend(digests);
    }

    pub fn keep(&self, is_wanted: impl Fn(&str) -> bool) {
        self.state.lock().unwanted.retain(|path| !is_wanted(path));
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        state.finishing.clear();
        let threads = if self.root.is_remote() { self.root.parallelism() } else { 1 };
        // No version names a file that stays behind, so it does no harm.
        let remove = |path: &String| Ok(self.root.resolve(path).and_then(|file| file.delete()).is_ok());
        let _ = concurrently(&state.unwanted, threads, remove);
    }
}

pub(crate) fn create_folders(root: &Location) -> Result<()> {
    FOLDERS.iter().try_for_each(|folder| root.resolve(folder)?.create_folder())
}

/// While this is held, a vacuum knows that files without a version may yet get one.
pub(crate) fn mark_running(root: &Location) -> Option<FileLock> {
    FileLock::shared(root.open_folder()?).ok()
}

/// Whether `path`, inside a dataset, is a name that only a write of ours gives.
pub(crate) fn is_ours(path: &str) -> bool {
    FileKind::ALL.iter().any(|kind| kind.names(path))
        || path.rsplit('/').next().is_some_and(|name| name.starts_with(TEMPORARY_PREFIX))
}

/// Whether a file inside a dataset is named as we or ferroload name data. No other file is ever deleted.
pub(crate) fn is_collectable(path: &str) -> bool {
    let is_numbered = |name: &str, prefix: &str, suffix: &str| {
        let number = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        number.is_some_and(|number| {
            !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
        })
    };
    let name = path.rsplit('/').next().unwrap_or(path);
    is_ours(path)
        || is_numbered(path, "index/part-", ".parquet")
        || (path.starts_with("shards/") && is_numbered(name.strip_suffix(".idx").unwrap_or(name), "shard-", ".tar"))
}
