//! Saves a dataset from DuckDB's own `OVERWRITE`.
//!
//! Together with `PARTITION_BY` and its like, that option makes DuckDB delete every file below the target. It shows
//! a format none of them, and calls it only afterwards. So until the target proves to be written as one, its files
//! stay mapped, which keeps their bytes on disk and reads nothing. Hard links would do too, but they alter the time
//! by which running queries tell that a file has changed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ferrosql_dataset::{Error, Result};
use memmap2::Mmap;
use walkdir::{DirEntry, WalkDir};

/// Linux gives a process 65,530 mappings, and its allocator needs some.
const MAX_FILES: usize = 30_000;

pub(super) struct Spare {
    root: PathBuf,
    files: Vec<(PathBuf, Content)>,
}

enum Content {
    Bytes(Mmap),
    Link(PathBuf),
}

impl Spare {
    pub fn of(root: &Path) -> Self {
        // An entry fails if it is a dangling link, or another writer's file that is gone by now.
        let entries = WalkDir::new(root).follow_links(true).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file()).take(MAX_FILES);
        let mut files: Vec<_> =
            files.filter_map(|file| Some((file.path().to_owned(), Content::of(&file).ok()?))).collect();
        // They come back from the end, and a version must not show before its files.
        let versions = root.join("versions");
        files.sort_by_key(|(path, _)| !path.starts_with(&versions) && path.parent() != Some(root));
        Self { root: root.to_owned(), files }
    }

    /// Puts the files back if DuckDB has deleted them, and keeps them again, as a prepared statement may run again.
    pub fn restore(&mut self) -> Result<()> {
        if self.put_back()? {
            self.files.append(&mut Self::of(&self.root).files);
        }
        Ok(())
    }

    /// Returns whether they had been deleted, which leaves their folders.
    fn put_back(&mut self) -> Result<bool> {
        let is_cleared = fs::read_dir(self.root.join("versions")).is_ok_and(|mut versions| versions.next().is_none());
        // Each file's old blocks are freed before the next is written.
        while let Some((path, content)) = self.files.pop_if(|_| is_cleared) {
            match content.put_at(&path) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    let place = format!("DuckDB deleted {}, and it cannot be put back", path.display());
                    return Err(Error::from(error).at(place));
                }
                _ => {}
            }
        }
        Ok(is_cleared)
    }
}

impl Drop for Spare {
    /// If the query gave no row, DuckDB has not called us since it cleared the target.
    fn drop(&mut self) {
        let _ = self.put_back();
    }
}

impl Content {
    fn of(file: &DirEntry) -> io::Result<Self> {
        if file.path_is_symlink() {
            return fs::read_link(file.path()).map(Self::Link);
        }
        // SAFETY: only the kernel reads the mapping, and it reports a file that has shrunk as an error.
        unsafe { Mmap::map(&File::open(file.path())?) }.map(Self::Bytes)
    }

    fn put_at(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::Link(target) => std::os::unix::fs::symlink(target, path),
            Self::Bytes(bytes) => {
                let mut file = File::create_new(path)?;
                file.write_all(bytes).and_then(|()| file.sync_all())
            }
        }
    }
}
