//! Bytes of remote files on the local disk, shared by every process of a user.
//!
//! Each segment of a remote file has a sparse file: a checksum for each page, and then the pages. A page counts only
//! if its checksum matches, so writers need no lock, and a crash can leave nothing torn. No failure here is an error,
//! because the store still has the bytes.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Result;
use crate::storage::options::{size_variable, variable};
use crate::storage::{FileLock, StorageOptions};

/// A tar block, so that a member covers whole pages.
pub(crate) const PAGE_BYTES: u64 = 512;
pub(crate) const SEGMENT_BYTES: u64 = 4 << 20;
const CHECKSUM_BYTES: u64 = 4;
const TABLE_BYTES: u64 = SEGMENT_BYTES / PAGE_BYTES * CHECKSUM_BYTES;
const DISK_BLOCK_BYTES: u64 = 4096;
const DEFAULT_LIMIT: u64 = 100_000_000_000;
const EXTENSION: &str = "segment";

#[derive(Clone)]
pub(crate) struct DiskCache(Arc<Folder>);

struct Folder {
    path: PathBuf,
    chosen_limit: Option<u64>,
    /// Known once the folder has been made, and 0 where that failed.
    limit: OnceLock<u64>,
    /// Bytes that the file `usage` counts already, and that this process has yet to write.
    allowance: AtomicU64,
}

impl DiskCache {
    pub fn new(options: &StorageOptions) -> Result<Option<Self>> {
        let chosen_limit =
            options.cache_size.map_or_else(|| size_variable("FERROSQL_CACHE_SIZE"), |size| Ok(Some(size)))?;
        let user_cache =
            || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let path = options.cache_dir.clone().or_else(|| variable("FERROSQL_CACHE_DIR").map(PathBuf::from));
        let path = path.or_else(|| Some(user_cache()?.join("ferrosql/blobs"))).filter(|_| chosen_limit != Some(0));
        let open = |path| {
            Ok(Self(Arc::new(Folder {
                path: std::path::absolute(path)?,
                chosen_limit,
                limit: OnceLock::new(),
                allowance: AtomicU64::new(0),
            })))
        };
        path.map(open).transpose()
    }

    pub fn limit(&self) -> u64 {
        self.0.limit()
    }

    /// `key` must differ whenever the file's content does.
    pub fn file(&self, key: u128, size: u64) -> CachedFile {
        CachedFile { cache: self.clone(), key, size }
    }

    pub fn path_of(&self, key: u128, part: &str) -> PathBuf {
        self.0.path.join(format!("{key:032x}-{part}.{EXTENSION}"))
    }

    /// Makes room for a file of `bytes`, and then calls `write`.
    pub fn with_room<T>(&self, bytes: u64, write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let (folder, limit) = (&self.0, self.limit());
        if bytes + DISK_BLOCK_BYTES > limit - limit / 10 || !folder.reserve(bytes + DISK_BLOCK_BYTES)? {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let written = write();
        // Another process may have counted the folder while only a part of the file was there.
        if bytes > SEGMENT_BYTES {
            folder.change_usage(|_| folder.evict_down_to(limit))?;
        }
        written
    }
}

impl Folder {
    fn limit(&self) -> u64 {
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
            let share_of_disk = self.change_usage(Ok)?.saturating_add(self.free_bytes()) / 2;
            io::Result::Ok(self.chosen_limit.unwrap_or(DEFAULT_LIMIT.min(share_of_disk)))
        };
        *self.limit.get_or_init(|| prepare().unwrap_or(0))
    }

    /// The bytes on the disk or a little more, as all processes count them.
    fn change_usage(&self, change: impl FnOnce(u64) -> io::Result<u64>) -> io::Result<u64> {
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).open(self.path.join("usage"))?;
        let (lock, mut bytes) = (FileLock::wait_for(file)?, [0; 8]);
        let counted = if lock.file().read_exact_at(&mut bytes, 0).is_ok() {
            u64::from_le_bytes(bytes)
        } else {
            self.evict_down_to(u64::MAX)?
        };
        let changed = change(counted)?;
        lock.file().write_all_at(&changed.to_le_bytes(), 0).map(|()| changed)
    }

    fn free_bytes(&self) -> u64 {
        let Ok(path) = std::ffi::CString::new(self.path.as_os_str().as_bytes()) else { return 0 };
        // SAFETY: the path ends in a NUL, and zeroes are a valid `statvfs`, which a failure leaves as it is.
        let found = unsafe {
            let mut found: libc::statvfs = std::mem::zeroed();
            libc::statvfs(path.as_ptr(), &raw mut found);
            found
        };
        (found.f_bavail as u64).saturating_mul(found.f_frsize as u64)
    }

    /// Makes room for `bytes`. False if they cannot fit.
    fn reserve(&self, bytes: u64) -> io::Result<bool> {
        let limit = self.limit();
        if bytes > limit || self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok() {
            return Ok(bytes <= limit);
        }
        let asked = bytes + (limit / 128).min(SEGMENT_BYTES);
        self.change_usage(|counted| match counted.saturating_add(asked) {
            within if within <= limit => Ok(within),
            // A tenth is made free at a time, so that the folder is seldom listed.
            _ => Ok(self.evict_down_to((limit - limit / 10).saturating_sub(asked))? + asked),
        })?;
        self.allowance.store(asked - bytes, Relaxed);
        Ok(true)
    }

    /// Removes the segments that were used longest ago, and returns the bytes of the others.
    fn evict_down_to(&self, most: u64) -> io::Result<u64> {
        let describe = |entry: std::fs::DirEntry| {
            let meta =
                entry.metadata().ok().filter(|_| entry.path().extension().is_some_and(|end| end == EXTENSION))?;
            Some((meta.accessed().ok().max(meta.modified().ok()), meta.blocks() * 512, entry.path()))
        };
        let mut segments: Vec<_> = std::fs::read_dir(&self.path)?.flatten().filter_map(describe).collect();
        segments.sort_unstable();
        let mut kept = segments.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in segments {
            if kept > most && std::fs::remove_file(path).is_ok() {
                kept -= size;
            }
        }
        Ok(kept)
    }
}

pub(crate) struct CachedFile {
    cache: DiskCache,
    key: u128,
    size: u64,
}

/// The pieces of `range` that lie in one segment each.
pub(super) fn by_segment(range: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let Range { start, end } = *range;
    (start / SEGMENT_BYTES..end.div_ceil(SEGMENT_BYTES))
        .map(move |at| start.max(at * SEGMENT_BYTES)..end.min((at + 1) * SEGMENT_BYTES))
}

impl CachedFile {
    fn open(&self, offset: u64, to_write: bool) -> io::Result<File> {
        let path = self.cache.path_of(self.key, &(offset / SEGMENT_BYTES).to_string());
        OpenOptions::new().read(true).write(to_write).create(to_write).open(path)
    }

    /// Never 0, which stands for a page that is missing.
    fn checksums<'a>(&self, offset: u64, bytes: &'a [u8]) -> impl Iterator<Item = [u8; 4]> + use<'a> {
        let seeds = (offset.wrapping_add(self.key as u64)..).step_by(PAGE_BYTES as usize);
        bytes
            .chunks(PAGE_BYTES as usize)
            .zip(seeds)
            .map(|(page, seed)| (xxh3_64_with_seed(page, seed) as u32).max(1).to_le_bytes())
    }

    /// The open segment and the checksums of `piece`, if it has them all.
    fn table(&self, piece: &Range<u64>) -> Option<(File, Vec<u8>)> {
        let (file, mut table) = (
            self.open(piece.start, false).ok()?,
            vec![0; ((piece.end - piece.start).div_ceil(PAGE_BYTES) * CHECKSUM_BYTES) as usize],
        );
        file.read_exact_at(&mut table, piece.start % SEGMENT_BYTES / PAGE_BYTES * CHECKSUM_BYTES).ok()?;
        (!table.as_chunks().0.contains(&[0; 4])).then_some((file, table))
    }

    /// `piece` lies in one segment, and starts at a page.
    pub fn has(&self, piece: &Range<u64>) -> bool {
        self.table(piece).is_some()
    }

    pub fn read(&self, range: &Range<u64>) -> Option<Bytes> {
        let pages = range.start - range.start % PAGE_BYTES..range.end.next_multiple_of(PAGE_BYTES).min(self.size);
        let mut bytes = Vec::new();
        for piece in by_segment(&pages) {
            let (file, table) = self.table(&piece)?;
            bytes.resize((piece.end - pages.start) as usize, 0);
            let room = &mut bytes[(piece.start - pages.start) as usize..];
            file.read_exact_at(room, TABLE_BYTES + piece.start % SEGMENT_BYTES).ok()?;
            if !self.checksums(piece.start, room).eq(table.as_chunks().0.iter().copied()) {
                return None;
            }
        }
        Some(Bytes::from(bytes).slice((range.start - pages.start) as usize..(range.end - pages.start) as usize))
    }

    /// `bytes` are whole pages, or end the file.
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        let write = |piece: Range<u64>| {
            let (pages, within) =
                (&bytes[(piece.start - offset) as usize..(piece.end - offset) as usize], piece.start % SEGMENT_BYTES);
            let table: Vec<u8> = self.checksums(piece.start, pages).flatten().collect();
            // Each of the two writes may touch a block of the disk at either end.
            if self.cache.0.reserve((pages.len() + table.len()) as u64 + 4 * DISK_BLOCK_BYTES)? {
                let file = self.open(piece.start, true)?;
                file.write_all_at(pages, TABLE_BYTES + within)?;
                file.write_all_at(&table, within / PAGE_BYTES * CHECKSUM_BYTES)?;
            }
            io::Result::Ok(())
        };
        let _ = by_segment(&(offset..offset + bytes.len() as u64)).try_for_each(write);
    }

    /// What the processes that want a whole segment lock, so that only one of them fetches it.
    pub fn segment_lock(&self, offset: u64) -> Option<File> {
        self.open(offset, self.cache.limit() > 0).ok()
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_gives_the_right_bytes_or_none_and_stays_within_its_limit() {
        const LIMIT: u64 = 6 << 20;
        let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(6));
        let options = StorageOptions {
            cache_dir: Some(folder.path().into()),
            cache_size: Some(LIMIT),
            ..StorageOptions::default()
        };
        let mut content = vec![0; 2 * SEGMENT_BYTES as usize + 700_001];
        random.fill_bytes(&mut content);
        let size = content.len() as u64;
        let (file, mut hits) = (DiskCache::new(&options).unwrap().unwrap().file(7, size), 0);
        for _ in 0..150 {
            let start = random.random_range(0..size);
            let range = start..size.min(start + random.random_range(1..200_000));
            let pages = start - start % PAGE_BYTES..range.end.next_multiple_of(PAGE_BYTES).min(size);
            file.write(pages.start, &content[pages.start as usize..pages.end as usize]);
            if random.random_bool(0.3) {
                let segment = file.open(start, true).unwrap();
                match random.random() {
                    true => segment.write_all_at(b"torn", TABLE_BYTES + start % SEGMENT_BYTES).unwrap(),
                    false => segment.set_len(random.random_range(0..SEGMENT_BYTES)).unwrap(),
                }
            }
            if let Some(bytes) = file.read(&range) {
                assert!(bytes == content[range.start as usize..range.end as usize]);
                hits += 1;
            }
            let on_disk: u64 = std::fs::read_dir(folder.path())
                .unwrap()
                .map(|entry| entry.unwrap().metadata().unwrap().blocks() * 512)
                .sum();
            assert!(on_disk <= LIMIT + 3 * DISK_BLOCK_BYTES, "{on_disk}");
        }
        assert!((90..140).contains(&hits), "{hits}");
    }
}
