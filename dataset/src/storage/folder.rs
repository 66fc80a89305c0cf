//! Listing, adding and removing the files of a folder.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use chrono::{DateTime, Utc};
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::{ObjectStoreExt, PutMode};

use super::Location;
use crate::Result;
use crate::error::unless_missing;
use crate::runtime::wait;

/// Starts the name of a small file that is not yet whole.
pub(crate) const TEMPORARY_PREFIX: &str = ".ferrosql-";

pub(crate) struct Listed {
    /// Below the folder that was listed.
    pub path: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
}

/// A lock that ends with its process, however that ends. Where the store has no locks, it holds nothing.
pub(crate) struct FolderLock(Option<File>);

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough where a forked child has the descriptor too.
        let _ = self.0.as_ref().map(File::unlock);
    }
}

impl Location {
    /// The names of the files directly in this folder. A missing folder has none.
    pub(crate) fn file_names(&self) -> Result<Vec<String>> {
        let (store, path) = self.parts();
        let listing = wait(store.list_with_delimiter(Some(path))).map_err(|error| self.blame(error))?;
        Ok(listing.objects.iter().filter_map(|file| file.location.filename()).map(str::to_owned).collect())
    }

    fn walk(&self) -> impl Stream<Item = Result<Listed>> + Send + Unpin {
        let (store, path) = self.parts();
        let files = store.list(Some(path)).map_ok(|file| Listed {
            path: file.location.as_ref()[path.as_ref().len()..].trim_start_matches('/').to_owned(),
            size: file.size,
            modified: file.last_modified,
        });
        files.map_err(|error| self.blame(error))
    }

    /// The files at any depth.
    pub(crate) fn list(&self) -> Result<Vec<Listed>> {
        wait(self.walk().try_collect())
    }

    /// The first file at any depth whose path below this folder is `wanted`.
    pub(crate) fn find(&self, wanted: impl Fn(&str) -> bool + Sync) -> Result<Option<String>> {
        let mut matches = self.walk().try_filter(|file| std::future::ready(wanted(&file.path)));
        Ok(wait(matches.next()).transpose()?.map(|file| file.path))
    }

    pub(crate) fn exists(&self) -> Result<bool> {
        let (store, path) = self.parts();
        Ok(unless_missing(wait(store.head(path)).map_err(|error| self.blame(error)))?.is_some())
    }

    /// Stores a small file whole or not at all, durably. `PutMode::Create` fails if the name is taken.
    pub(crate) fn put(&self, bytes: Vec<u8>, mode: PutMode) -> Result<()> {
        let (store, path) = self.parts();
        match self.local_path() {
            Some(path) => put_on_disk(&path, &bytes, &mode).map_err(|error| self.blame(error)),
            None => wait(store.put_opts(path, bytes.into(), mode.into())).map(drop).map_err(|error| self.blame(error)),
        }
    }

    /// A file that is gone already is no error.
    pub(crate) fn delete(&self) -> Result<()> {
        let (store, path) = self.parts();
        unless_missing(wait(store.delete(path)).map_err(|error| self.blame(error))).map(drop)
    }

    /// Makes an empty folder where the store has folders.
    pub(crate) fn create_folder(&self) -> Result<()> {
        self.local_path().map_or(Ok(()), |path| create_durably(&path)).map_err(|error| self.blame(error))
    }

    /// Makes the names in this folder survive a power cut.
    pub(crate) fn flush_folder(&self) -> Result<()> {
        self.local_path().map_or(Ok(()), |path| File::open(path)?.sync_all()).map_err(|error| self.blame(error))
    }

    /// Any number of processes can hold this at once.
    pub(crate) fn lock_shared(&self) -> FolderLock {
        FolderLock(
            self.local_path().and_then(|path| File::open(path).ok()).filter(|folder| folder.lock_shared().is_ok()),
        )
    }

    /// `None` while anyone else holds a lock.
    pub(crate) fn lock_alone(&self) -> Option<FolderLock> {
        let folder = self.local_path().and_then(|path| File::open(path).ok());
        let is_taken = matches!(folder.as_ref().map(File::try_lock), Some(Err(TryLockError::WouldBlock)));
        (!is_taken).then(|| FolderLock(folder))
    }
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
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    create_durably(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    if mode == &PutMode::Create { file.persist_noclobber(path) } else { file.persist(path) }?;
    File::open(folder)?.sync_all()
}
