//! Blobs that are whole files in a store. Their cells hold what the listing said, so each takes one request.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::{BlobReader, Cell};
use crate::storage::remote::{self, RemoteFile};
use crate::{Error, ErrorKind, Location, Result, io_stats, limits};

/// A URL, a size and an ETag.
pub(super) type StoredFile<'a> = (&'a str, u64, &'a str);

/// What has been read ahead, by URL and ETag.
pub(super) type FilesAhead = Mutex<HashMap<(String, String), Weak<Bytes>>>;

/// While this lives, its files are read from memory.
pub struct PrefetchedFiles(#[expect(dead_code, reason = "held for their memory")] Vec<Arc<Bytes>>);

impl<'a> Cell<'a> {
    pub(super) fn stored_file(self) -> Option<StoredFile<'a>> {
        match self {
            Self::File { path, length, e_tag } if !path.starts_with('/') => Some((path, length, e_tag)),
            _ => None,
        }
    }
}

impl BlobReader {
    /// Can fetch the files below `folder`. No access rule applies, so it must not come from a dataset or a query.
    pub fn of_folder(folder: &Location) -> Self {
        let reader = Self::default();
        if folder.is_remote() {
            reader.introduce(folder.clone());
        }
        reader
    }

    /// Brings those of the cells into memory that are whole files in stores.
    pub fn prefetch_files<'a>(&self, cells: impl Iterator<Item = Cell<'a>>) -> Result<PrefetchedFiles> {
        let files: Vec<_> = cells.filter_map(Cell::stored_file).collect();
        let found = self.load_files(&files)?;
        let mut ahead = self.files_ahead.lock();
        ahead.retain(|_, bytes| bytes.strong_count() > 0);
        ahead.extend(files.iter().map(key).zip(found.iter().map(Arc::downgrade)));
        Ok(PrefetchedFiles(found))
    }

    pub(super) fn fetch_files(&self, targets: Vec<(StoredFile<'_>, &mut [u8])>) -> Result<()> {
        let (files, targets): (Vec<_>, Vec<_>) = targets.into_iter().unzip();
        for (bytes, target) in self.load_files(&files)?.iter().zip(targets) {
            target.copy_from_slice(bytes);
            io_stats::count_blobs(1, bytes.len() as u64);
        }
        Ok(())
    }

    /// Those that are not in memory or in the cache are requested at once.
    fn load_files(&self, files: &[StoredFile<'_>]) -> Result<Vec<Arc<Bytes>>> {
        let mut found: Vec<_> = files.iter().map(|file| self.files_ahead.lock().get(&key(file))?.upgrade()).collect();
        let missing: Vec<usize> = (0..files.len()).filter(|&at| found[at].is_none()).collect();
        let whole = |&at: &usize| {
            let (url, size, e_tag) = files[at];
            limits::blob_bytes(size).map_err(|error| error.at(url))?;
            Ok((Arc::new(RemoteFile::listed(self.locate_file(url)?, size, e_tag)), 0..size))
        };
        let wanted = missing.iter().map(whole).collect::<Result<Vec<_>>>()?;
        let loaded = remote::load(&wanted, 1).map_err(|(at, error)| error.at(files[missing[at]].0))?;
        missing.into_iter().zip(loaded).for_each(|(at, bytes)| found[at] = Some(Arc::new(bytes)));
        Ok(found.into_iter().flatten().collect())
    }

    /// By way of its folder, which knows how the store is reached. Only a bucket's own URL ends with a slash.
    pub(super) fn locate_file(&self, url: &str) -> Result<Location> {
        let known = self.shards.read();
        let mut cuts = url.rmatch_indices('/').flat_map(|(at, _)| [at, at + 1]).map(|at| url.split_at(at));
        let found = cuts.find_map(|(folder, rest)| Some((known.get(&xxh3_64(folder.as_bytes()))?, rest)));
        let (folder, rest) = found.ok_or_else(|| Error::new(ErrorKind::Internal, "its folder is unknown").at(url))?;
        folder.resolve(rest.trim_start_matches('/'))
    }
}

fn key(&(url, _, e_tag): &StoredFile<'_>) -> (String, String) {
    (url.to_owned(), e_tag.to_owned())
}
