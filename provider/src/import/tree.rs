//! The files below a folder on a disk, or below a prefix in a store.

use std::path::PathBuf;

use ferrosql_dataset::blob::cell_of_file;
use ferrosql_dataset::{Error, FileReader, Location, OpenFile, Result};

use crate::paths::urls::visible_files;
use crate::paths::walk;

pub(super) struct Tree {
    pub location: Location,
    /// The same, as the start of what messages show. For a store it is a URL.
    pub root: PathBuf,
    /// Paths below the root, sorted folder by folder. Everything else knows a file by its position here.
    pub files: Vec<String>,
    /// In a store, the size and the ETag of each.
    listed: Vec<(u64, String)>,
}

pub(super) fn is_folder(location: &Location) -> Result<bool> {
    match location.local_path() {
        Some(path) => Ok(path.is_dir()),
        None => Ok(!location.is_on_the_web() && !location.files_below(1)?.is_empty()),
    }
}

impl Tree {
    /// On a disk, a broken link or a name that is not UTF-8 is an error if the file `matters`.
    pub fn list(location: Location, matters: impl Fn(&str) -> bool) -> Result<Self> {
        let root = PathBuf::from(location.to_string());
        let not_a_folder = || Error::argument(format_args!("{location} is not a folder"));
        let (files, listed) = if location.is_remote() {
            let files = visible_files(&location)?;
            if files.is_empty() && !location.name().is_empty() && location.size()?.is_some_and(|size| size > 0) {
                return Err(not_a_folder());
            }
            files.into_iter().map(|file| (file.path, (file.size, file.e_tag.unwrap_or_default()))).unzip()
        } else if root.is_file() {
            return Err(not_a_folder());
        } else {
            (walk::files(&root, matters)?, Vec::new())
        };
        Ok(Self { location, root, files, listed })
    }

    pub fn path(&self, file: usize) -> PathBuf {
        self.root.join(&self.files[file])
    }

    pub fn cell(&self, file: usize) -> Result<Vec<u8>> {
        let path = self.path(file);
        Ok(match self.listed.get(file) {
            Some((size, e_tag)) => cell_of_file(&path.to_string_lossy(), *size, e_tag),
            None => cell_of_file(&path.to_string_lossy(), path.metadata()?.len(), ""),
        })
    }

    pub fn open(&self, file: usize) -> Result<OpenFile> {
        match self.listed.get(file) {
            Some((size, e_tag)) => Ok(OpenFile::listed(self.location.resolve(&self.files[file])?, *size, e_tag)),
            None => OpenFile::on_disk(&self.path(file)),
        }
    }

    /// A reader for each of some small files. A store is asked for all at once, and a disk's are opened one by one.
    pub fn readers(&self, files: Vec<usize>) -> impl Iterator<Item = Result<FileReader>> {
        let reader = |file| self.open(file).map(|file| file.reader_of(std::iter::once(0..file.size()), file.size()));
        let mut rest = files.into_iter().map(reader);
        let started: Vec<_> = rest.by_ref().take(if self.location.is_remote() { usize::MAX } else { 0 }).collect();
        started.into_iter().chain(rest)
    }
}
