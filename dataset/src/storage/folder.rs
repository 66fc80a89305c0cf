//! Listing, adding and removing the files of a folder.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tempfile::NamedTempFile;

use super::{Location, Object};
use crate::error::unless_missing;
use crate::runtime::{wait, wait_interruptibly};
use crate::{Error, ErrorKind, Result};

/// Starts the name of a small file that is not yet whole.
pub(crate) const TEMPORARY_PREFIX: &str = ".ferrosql-";

pub struct Listed {
    /// Below the folder that was listed.
    pub path: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
    pub e_tag: Option<String>,
}

impl Location {
    /// Runs `work` on the store, or on the local disk as one.
    pub(super) fn ask<T: Send>(
        &self,
        work: impl for<'a> FnOnce(&'a dyn ObjectStore) -> BoxFuture<'a, object_store::Result<T>> + Send,
    ) -> Result<T> {
        let answer = match &self.remote {
            Some(remote) => wait_interruptibly(async {
                let client = remote.client().await?;
                work(client.store.as_ref()).await.map_err(|error| remote.explain(&client, error))
            }),
            None => wait(work(&LocalFileSystem::new())).map_err(Error::from),
        };
        answer.map_err(|error| error.at(self))
    }

    /// The names of the files directly in this folder. A missing folder has none. `None` where it may not be listed.
    pub(crate) fn file_names(&self) -> Result<Option<Vec<String>>> {
        if let Some(path) = self.local_path() {
            let names = unless_missing(names_on_disk(&path).map_err(|error| self.blame(error)))?;
            return Ok(Some(names.unwrap_or_default()));
        }
        let key = self.key().clone();
        let list = || self.ask(|store| Box::pin(async move { store.list_with_delimiter(Some(&key)).await }));
        match (!self.is_on_the_web()).then(list).transpose() {
            // A public bucket often lets its files be read, and not listed.
            Err(error) if error.kind() == ErrorKind::Access => Ok(None),
            listing => Ok(listing?.map(|found| {
                found.objects.iter().filter_map(|file| file.location.filename()).map(str::to_owned).collect()
            })),
        }
    }

    /// The files at any depth whose paths below this folder are `wanted`, up to `most`.
    pub(crate) fn list(&self, wanted: fn(&str) -> bool, most: usize) -> Result<Vec<Listed>> {
        let key = self.key().clone();
        self.ask(move |store| {
            let start = key.as_ref().len();
            let files = store.list(Some(&key)).map_ok(move |file| Listed {
                path: file.location.as_ref()[start..].trim_start_matches('/').to_owned(),
                size: file.size,
                modified: file.last_modified,
                e_tag: file.e_tag,
            });
            // Some tools mark a folder of a store by an empty object of its name.
            let is_file = |file: &Listed| !file.path.is_empty();
            Box::pin(
                files
                    .try_filter(move |file| std::future::ready(is_file(file) && wanted(&file.path)))
                    .take(most)
                    .try_collect(),
            )
        })
    }

    /// `None` if there is no such file.
    pub fn size(&self) -> Result<Option<u64>> {
        let key = self.key().clone();
        Ok(unless_missing(self.ask(|store| Box::pin(async move { store.head(&key).await })))?.map(|meta| meta.size))
    }

    pub(crate) fn exists(&self) -> Result<bool> {
        Ok(self.size()?.is_some())
    }

    /// All of a small file, as it is now. In a store that is one request.
    pub(crate) fn get(&self, most_bytes: u64) -> Result<Bytes> {
        let key = self.key().clone();
        if self.is_remote() {
            return self.ask(|store| Box::pin(async move { store.get(&key).await?.bytes().await }));
        }
        let file = Object::open(self)?;
        if file.size > most_bytes {
            return Err(Error::corrupt(format_args!("it is larger than the limit of {most_bytes} bytes")).at(self));
        }
        Ok(file.read_ranges(std::slice::from_ref(&(0..file.size))).map_err(|error| error.at(self))?.remove(0))
    }

    /// Stores a small file whole or not at all, durably. `PutMode::Create` fails if the name is taken.
    pub(crate) fn put(&self, bytes: Vec<u8>, mode: PutMode) -> Result<()> {
        let key = self.key().clone();
        match self.local_path() {
            Some(path) => put_on_disk(&path, &bytes, &mode).map_err(|error| self.blame(error)),
            None => {
                self.require_writable()?;
                self.ask(|store| Box::pin(async move { store.put_opts(&key, bytes.into(), mode.into()).await }))
                    .map(drop)
            }
        }
    }

    /// A file that is gone already is no error.
    pub(crate) fn delete(&self) -> Result<()> {
        let key = self.key().clone();
        self.require_writable()?;
        unless_missing(self.ask(|store| Box::pin(async move { store.delete(&key).await }))).map(drop)
    }

    /// Refuses a store that would let two writers both commit one version. Each process asks a store once.
    pub(crate) fn require_conditional_puts(&self) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let client = wait_interruptibly(remote.client())?;
        if client.is_fit_for_commits.load(Relaxed) {
            return Ok(());
        }
        let probe = self.resolve(&format!("{TEMPORARY_PREFIX}{}", uuid::Uuid::new_v4().simple()))?;
        probe.put(Vec::new(), PutMode::Overwrite).map_err(|error| error.at("cannot write"))?;
        let second = probe.put(Vec::new(), PutMode::Create);
        // A vacuum removes it where a writer may not.
        let _ = probe.delete();
        match second {
            Err(error) if error.kind() == ErrorKind::Exists => client.is_fit_for_commits.store(true, Relaxed),
            Err(error) => return Err(error),
            Ok(()) => {
                let why = "the store ignores conditional puts (If-None-Match), so two writers could lose a commit";
                return Err(Error::new(ErrorKind::Unsupported, why).at(self));
            }
        }
        Ok(())
    }

    /// Makes an empty folder where the store has folders.
    pub(crate) fn create_folder(&self) -> Result<()> {
        self.local_path().map_or(Ok(()), |path| create_durably(&path)).map_err(|error| self.blame(error))
    }

    /// Makes the names in this folder survive a power cut.
    pub(crate) fn flush_folder(&self) -> Result<()> {
        self.local_path().map_or(Ok(()), |path| File::open(path)?.sync_all()).map_err(|error| self.blame(error))
    }

    /// The folder, to be locked. Stores have no locks.
    pub(crate) fn open_folder(&self) -> Option<File> {
        File::open(self.local_path()?).ok()
    }
}

/// object_store would look up each file's size and time, which takes ten times as long.
fn names_on_disk(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type().is_ok_and(|kind| kind.is_file()) || entry.path().is_file() {
            names.extend(entry.file_name().into_string());
        }
    }
    Ok(names)
}

fn create_durably(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    std::fs::create_dir_all(folder).map_err(|error| match error.kind() {
        // A caller would take this kind for a file that another writer has made.
        io::ErrorKind::AlreadyExists => io::Error::other("a file is in the way of its folder"),
        _ => error,
    })?;
    File::open(parent)?.sync_all()
}

/// object_store would name the file before its content is on the disk, and a power cut could leave it empty.
fn put_on_disk(path: &Path, bytes: &[u8], mode: &PutMode) -> io::Result<()> {
    let mut draft = draft_on_disk(path)?;
    draft.as_file_mut().write_all(bytes)?;
    publish_on_disk(draft, path, mode)
}

fn folder_of(file: &Path) -> io::Result<&Path> {
    Ok(file.parent().ok_or(io::ErrorKind::IsADirectory)?)
}

pub(super) fn draft_on_disk(path: &Path) -> io::Result<NamedTempFile> {
    let folder = folder_of(path)?;
    create_durably(folder)?;
    tempfile::Builder::new().prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
}

pub(super) fn publish_on_disk(draft: NamedTempFile, path: &Path, mode: &PutMode) -> io::Result<()> {
    draft.as_file().sync_all()?;
    if mode == &PutMode::Create { draft.persist_noclobber(path) } else { draft.persist(path) }?;
    File::open(folder_of(path)?)?.sync_all()
}
