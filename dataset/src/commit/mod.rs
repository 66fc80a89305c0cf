//! The commit protocol: whoever creates `versions/vN.json` has made version N.

#[cfg(test)]
mod faults;
mod files;
mod lists;
mod originals;
mod pin;
mod publish;
mod usage;

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use object_store::PutMode;

pub(crate) use self::files::{Digests, FileKind, NewFiles, create_folders, is_collectable, is_ours, mark_running};
pub(crate) use self::lists::KnownDigests;
pub(crate) use self::originals::is_fragment;
pub(crate) use self::pin::Pins;
pub(crate) use self::publish::publish;
pub(crate) use self::usage::{IndexUsage, Usage};
use crate::manifest::{Commit, EXTENSION_VERSION, MAX_JSON_BYTES, Manifest, Operation};
use crate::storage::FileLock;
use crate::versions::{newest, published_file, version_file};
use crate::{Access, Dataset, Error, ErrorKind, Location, Progress, Result, Version};

/// Each lost attempt means that another commit has landed.
const MAX_ATTEMPTS: u32 = 200;
const MAX_PAUSE_MILLISECONDS: u32 = 200;

/// Gives the same version with layer files that ferroload will not rewrite.
type Adopt = fn(Dataset, &NewFiles) -> Result<Dataset>;

/// One write, from the version that it began on to its commit. Dropped before that, it removes what it wrote.
pub(crate) struct Transaction {
    /// Version 0, with no rows, where there was no dataset.
    pub start: Dataset,
    pub files: NewFiles,
    pub progress: Progress,
    pub commit_id: Option<String>,
    may_have_landed: AtomicBool,
    adopt: Adopt,
    _running: Option<FileLock>,
}

/// The version that the commit `id` made, if it did.
pub(crate) fn find(root: &Location, id: &str, access: &Access) -> Result<Option<u64>> {
    let Some(head) = newest(root)?.0 else { return Ok(None) };
    let made = lists::version_of(&Dataset::of_manifest(root, head, access), id)?;
    made.map(|version| publish(root).map(|()| version)).transpose()
}

/// The dataset at `root`, or else version 0 if nothing is there but the leftovers of a failed write.
pub(crate) fn open_or_vacant(root: &Location, access: &Access) -> Result<Dataset> {
    access.admit(published_file(root)?)?;
    let refuse = |why: String| Error::exists(format_args!("cannot create a dataset at {root}: {why}"));
    if root.local_path().is_some_and(|path| path.is_file()) {
        return Err(refuse("it is a file".to_owned()));
    }
    root.require_writable()?;
    let other_file = root.list(|path| !is_ours(path), 1)?.pop().map(|file| file.path);
    match (Dataset::open(root, &Version::Head, access), other_file) {
        (Ok(head), _) => Ok(head),
        (Err(error), _) if is_unanswered(&error) => Err(error),
        (Err(_), None) => Ok(Dataset::of_manifest(root, Manifest::empty(root.name()), access)),
        (Err(error), Some(_)) if error.kind() != ErrorKind::NotFound && version_file(root, 1)?.exists()? => Err(error),
        (Err(_), Some(path)) => Err(refuse(format!("it holds other files, such as '{path}'"))),
    }
}

pub(crate) fn already_exists(root: &Location) -> Error {
    // A writer that was killed just after its commit left this undone. A read-only dataset needs none.
    let _ = publish(root);
    Error::exists(format_args!(
        "cannot create a dataset at {root}: it already holds one; append to it, or overwrite it"
    ))
}

pub(crate) fn conflict(head: &Dataset, what: impl Display) -> Error {
    let (root, version) = (head.root(), head.version());
    let message = format!("dataset {root}: {what} by version {version}, which another writer has committed meanwhile");
    Error::new(ErrorKind::Conflict, message + "; nothing was written, so run it again")
}

impl Transaction {
    pub fn begin(head: Dataset, adopt: Adopt, progress: &Progress) -> Result<Self> {
        head.root().require_writable()?;
        head.root().require_conditional_puts()?;
        let begun = Self::assist(head)?;
        Ok(Self { start: adopt(begun.start, &begun.files)?, progress: progress.clone(), adopt, ..begun })
    }

    /// For a worker, which writes files for a transaction that another process has begun and will commit.
    pub fn assist(start: Dataset) -> Result<Self> {
        let files = NewFiles::new(start.root())?;
        let _running = mark_running(start.root());
        Ok(Self {
            start,
            files,
            progress: Progress::default(),
            commit_id: None,
            may_have_landed: false.into(),
            adopt: |head, _| Ok(head),
            _running,
        })
    }

    /// Ends a write that has turned out to change nothing.
    pub fn unchanged(&self) -> Result<u64> {
        publish(self.start.root()).map(|()| self.start.version())
    }

    pub fn require_no_change(&self, head: &Dataset) -> Result<()> {
        if head.version() == self.start.version() { Ok(()) } else { Err(conflict(head, "it was changed")) }
    }

    pub fn require_same_ids(&self, head: &Dataset) -> Result<()> {
        let is_same = head.manifest.numbering() == self.start.manifest.numbering();
        if is_same { Ok(()) } else { Err(conflict(head, "its rows were renumbered")) }
    }

    /// A manifest in the making, as a dataset that can be read.
    pub fn draft(&self, manifest: &mut Manifest) -> Result<Dataset> {
        manifest.extension_mut().files.extend(self.files.digests()?);
        Ok(Dataset::of_manifest(self.start.root(), manifest.clone(), &self.start.access))
    }

    /// For a commit that may have let go of all of a shard's members.
    pub fn forget_unused_shards(&self, manifest: &mut Manifest) -> Result<()> {
        let used: HashSet<String> = Usage::default().further_files(&self.draft(manifest)?)?.into_iter().collect();
        lists::retain(&self.start, manifest, &used)
    }

    /// Commits what `apply` makes of the newest version, and tries again where another writer was quicker.
    pub fn commit(&self, operation: Operation, mut apply: impl FnMut(&Dataset) -> Result<Manifest>) -> Result<u64> {
        let root = self.start.root();
        self.files.settle()?;
        for attempt in 1..=MAX_ATTEMPTS {
            let (head, number) = newest(root)?;
            let head = head.map(|head| Dataset::of_manifest(root, head, &self.start.access));
            if let Some((head, id)) = head.as_ref().zip(self.commit_id.as_ref())
                && let Some(version) = lists::version_of(head, id)?
            {
                return publish(root).map(|()| version);
            }
            let head = match head.filter(|head| head.version() != self.start.version()) {
                Some(later) => (self.adopt)(later, &self.files)?,
                None => self.start.clone(),
            };
            let mut manifest = apply(&head)?;
            lists::inherit_commit_ids(&head.manifest, &mut manifest);
            self.seal(&mut manifest, number, operation)?;
            let mut written = self.files.digests()?;
            written.retain(|path, _| manifest.digest(path).is_some());
            lists::spill(&head, &self.files, &mut manifest)?;
            self.files.make_durable()?;
            self.progress.check()?;
            if self.create_version(&manifest, &written)? {
                return publish(root).or_else(|_| publish(root)).map(|()| number).map_err(|error| {
                    error.at(format_args!(
                        "version {number} is committed, but ferroload will not see it before the next"
                    ))
                });
            }
            let pause = uuid::Uuid::new_v4().as_fields().0 % (5 * attempt).min(MAX_PAUSE_MILLISECONDS);
            std::thread::sleep(Duration::from_millis(pause.into()));
        }
        Err(conflict(&self.start, format_args!("it was overtaken {MAX_ATTEMPTS} times, first")))
    }

    fn seal(&self, manifest: &mut Manifest, version: u64, operation: Operation) -> Result<()> {
        manifest.version = version;
        manifest.created_utc = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        let named: HashSet<String> = manifest.index_files().map(|(path, _)| path.to_owned()).collect();
        let ours = manifest.extension_mut();
        ours.extension_version = EXTENSION_VERSION;
        ours.commit =
            Commit { version, id: self.commit_id.as_deref().unwrap_or(self.files.id()).to_owned(), operation };
        ours.commit_ids.extend(self.commit_id.clone().map(|id| (id, version)));
        ours.files.extend(self.files.digests()?);
        ours.files.retain(|path, _| !path.starts_with("index/") || named.contains(path) || lists::is_list(path));
        Ok(())
    }

    /// False if another writer has taken the number. The version needs `written`, though a list may be all that says so.
    fn create_version(&self, manifest: &Manifest, written: &Digests) -> Result<bool> {
        let (file, json) = (version_file(self.start.root(), manifest.version)?, manifest.to_json());
        if json.len() as u64 > MAX_JSON_BYTES {
            let message = format!("it would have over {} MiB, and no reader would open it", MAX_JSON_BYTES >> 20);
            return Err(Error::new(ErrorKind::Unsupported, message).at(file));
        }
        let created = file.put(json.clone(), PutMode::Create);
        // A put can fail after it has taken effect, and one that is repeated then finds its own file.
        let landed = match created {
            Ok(()) => Ok(true),
            Err(_) => Manifest::load(&file).map(|found| found.to_json() == json),
        };
        let outcome = match (created, landed) {
            (Ok(()), _) | (_, Ok(true)) => Ok(true),
            (Err(error), _) if error.kind() != ErrorKind::Exists => Err(error),
            (_, Err(error)) if is_unanswered(&error) => {
                Err(error.at(format_args!("version {} may have been committed", manifest.version)))
            }
            _ => return Ok(false),
        };
        // After an error it may have landed or may yet, and then it needs its files.
        self.may_have_landed.store(true, Relaxed);
        self.files.keep(|path| {
            written.contains_key(path)
                || manifest.digest(path).is_some()
                || manifest.adoptions().iter().any(|adoption| adoption.copy.index == path)
        });
        outcome
    }
}

/// Whether the error says nothing of the file that was asked for.
fn is_unanswered(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Storage | ErrorKind::Access | ErrorKind::Interrupted)
}
