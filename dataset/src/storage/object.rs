use std::fs::OpenOptions;
use std::io::IoSliceMut;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};

use super::local::LocalFile;
use super::remote::{self, RemoteFile, SEGMENT_BYTES};
use super::{Edition, Location};
use crate::runtime::{self, wait_interruptibly};
use crate::{Error, ErrorKind, Result, io_stats};

/// The coarsest clock that file systems stamp with. A file changed more recently could change again unnoticed.
pub(super) const CLOCK_TICK_SECONDS: i64 = 2;
/// An index's neighbouring columns are wanted next, so a remote read brings some along.
const INDEX_GRANULE: u64 = 16 << 10;
const SEGMENTS_AHEAD: usize = 4;

/// What tells one content of a file from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stamp {
    Local { inode: u64, changed: (i64, i64) },
    Remote { e_tag: Option<String>, modified: chrono::DateTime<chrono::Utc> },
}

/// A file as it was when it was opened.
#[derive(Debug)]
pub(crate) struct Object {
    pub location: Location,
    pub size: u64,
    pub stamp: Stamp,
    handle: Option<LocalFile>,
    pub remote: Option<Arc<RemoteFile>>,
}

impl From<RemoteFile> for Object {
    fn from(file: RemoteFile) -> Self {
        let stamp = Stamp::Remote { e_tag: file.meta.e_tag.clone(), modified: file.meta.last_modified };
        Self {
            location: file.location.clone(),
            size: file.meta.size,
            stamp,
            handle: None,
            remote: Some(Arc::new(file)),
        }
    }
}

impl Object {
    pub fn open(location: &Location) -> Result<Self> {
        Self::open_unnamed(location, None).map_err(|error| error.at(location))
    }

    /// As `open`, for callers that name the file in errors themselves. They will read its last `tail` bytes first.
    pub fn open_unnamed(location: &Location, tail: Option<u64>) -> Result<Self> {
        let Some(path) = location.local_path() else {
            return wait_interruptibly(RemoteFile::open(location.clone(), tail)).map(Self::from);
        };
        // Without O_NONBLOCK, a link to a pipe would hang here.
        let handle = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let meta = handle.metadata()?;
        if !meta.is_file() {
            return Err(Error::corrupt("it is not a regular file"));
        }
        let stamp = Stamp::Local { inode: meta.ino(), changed: (meta.ctime(), meta.ctime_nsec()) };
        Ok(Self {
            location: location.clone(),
            size: meta.len(),
            stamp,
            handle: Some(LocalFile::new(handle)),
            remote: None,
        })
    }

    /// A local file's as it is now, and a remote one's as it was opened, which each request checks.
    pub fn edition(&self) -> Result<Edition> {
        match (&self.remote, &self.handle) {
            (Some(file), _) => Ok(Edition::in_store(file)),
            (_, Some(handle)) => Edition::on_disk(&handle.file.metadata()?),
            (None, None) => Self::open_unnamed(&self.location, None)?.edition(),
        }
    }

    /// Lets go of the descriptor. Later reads reopen the file, and fail if it has changed.
    pub fn closed(self) -> Self {
        self.remote.iter().for_each(|file| file.forget_held());
        Self { handle: None, ..self }
    }

    /// Whether any later change is sure to alter the stamp, so that the stamp can key a cache.
    pub fn is_settled(&self) -> bool {
        match self.stamp {
            Stamp::Local { changed, .. } => chrono::Utc::now().timestamp() - changed.0 > CLOCK_TICK_SECONDS,
            Stamp::Remote { .. } => self.remote.as_ref().is_some_and(|file| file.is_settled()),
        }
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.read_widened(ranges, INDEX_GRANULE)
    }

    fn read_widened(&self, ranges: &[Range<u64>], granule: u64) -> Result<Vec<Bytes>> {
        if let Some(range) = ranges.iter().find(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::corrupt(format_args!("bytes {range:?} lie outside its {} bytes", self.size)));
        }
        if self.handle.is_some() {
            let read = |range: &Range<u64>| {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                self.read_into(range.start, &mut [IoSliceMut::new(&mut bytes)])?;
                Ok(bytes.into())
            };
            return ranges.iter().map(read).collect();
        }
        if let Some(file) = &self.remote {
            let wanted: Vec<_> = ranges.iter().map(|range| (Arc::clone(file), range.clone())).collect();
            return remote::load(&wanted, granule).map_err(|(_, error)| error);
        }
        self.reopened()?.read_ranges(ranges)
    }

    /// A [closed](Self::closed) local file, open again.
    pub fn reopened(&self) -> Result<Self> {
        let reopened = Self::open_unnamed(&self.location, None)?;
        if reopened.stamp != self.stamp {
            return Err(Error::changed());
        }
        Ok(reopened)
    }

    /// Hands all of the file to `take`, in order, from the store and never from the cache.
    pub fn stream(&self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut ranges =
            (0..self.size).step_by(SEGMENT_BYTES as usize).map(|start| start..self.size.min(start + SEGMENT_BYTES));
        let blame = |error: Error| error.at(&self.location);
        let Some(file) = &self.remote else {
            let mut buffer = vec![0; self.size.min(SEGMENT_BYTES) as usize];
            return ranges.try_for_each(|range| {
                let piece = &mut buffer[..(range.end - range.start) as usize];
                self.read_into(range.start, &mut [IoSliceMut::new(piece)]).map_err(blame)?;
                take(piece)
            });
        };
        let started = futures::stream::iter(ranges).map(|range| runtime::handle().spawn(Arc::clone(file).fetch(range)));
        let mut pieces = started.buffered(SEGMENTS_AHEAD).map_err(|error| Error::new(ErrorKind::Internal, error));
        while let Some(piece) = wait_interruptibly(pieces.try_next())? {
            take(&piece.map_err(blame)?)?;
        }
        Ok(())
    }

    /// Fills `buffers` from the bytes that start at `offset`, with one request.
    pub fn read_into(&self, offset: u64, buffers: &mut [IoSliceMut<'_>]) -> Result<()> {
        let length: u64 = buffers.iter().map(|buffer| buffer.len() as u64).sum();
        let Some(handle) = &self.handle else {
            let mut bytes = self.read_widened(std::slice::from_ref(&(offset..offset + length)), 1)?.remove(0);
            buffers.iter_mut().for_each(|buffer| bytes::Buf::copy_to_slice(&mut bytes, buffer));
            return Ok(());
        };
        io_stats::count_request(length);
        handle.read_into(offset, length, buffers)
    }
}
