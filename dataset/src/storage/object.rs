use std::fs::{File, OpenOptions};
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use bytes::Bytes;
use object_store::ObjectStoreExt;

use super::Location;
use crate::runtime::wait;
use crate::{Error, Result, io_stats};

/// The coarsest clock that file systems stamp with. A file changed more recently could change again unnoticed.
const CLOCK_TICK_SECONDS: i64 = 2;
/// The most buffers that one `preadv` takes on Linux and macOS.
const MAX_BUFFERS: usize = 1024;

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
    handle: Option<File>,
}

impl Object {
    pub fn open(location: &Location) -> Result<Self> {
        Self::open_unnamed(location).map_err(|error| error.at(location))
    }

    /// As `open`, for callers that name the file in errors themselves.
    pub fn open_unnamed(location: &Location) -> Result<Self> {
        let Some(path) = location.local_path() else {
            let (store, path) = location.parts();
            let meta = wait(store.head(path))?;
            let stamp = Stamp::Remote { e_tag: meta.e_tag, modified: meta.last_modified };
            return Ok(Self { location: location.clone(), size: meta.size, stamp, handle: None });
        };
        // Without O_NONBLOCK, a link to a pipe would hang here.
        let handle = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let meta = handle.metadata()?;
        if !meta.is_file() {
            return Err(Error::corrupt("it is not a regular file"));
        }
        let stamp = Stamp::Local { inode: meta.ino(), changed: (meta.ctime(), meta.ctime_nsec()) };
        Ok(Self { location: location.clone(), size: meta.len(), stamp, handle: Some(handle) })
    }

    /// Lets go of the descriptor. Later reads reopen the file, and fail if it has changed.
    pub fn closed(self) -> Self {
        Self { handle: None, ..self }
    }

    /// Whether any later change is sure to alter the stamp, so that the stamp can key a cache.
    pub fn is_settled(&self) -> bool {
        match self.stamp {
            Stamp::Local { changed, .. } => chrono::Utc::now().timestamp() - changed.0 > CLOCK_TICK_SECONDS,
            Stamp::Remote { .. } => true,
        }
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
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
        if matches!(self.stamp, Stamp::Local { .. }) {
            let reopened = Self::open_unnamed(&self.location)?;
            if reopened.stamp != self.stamp {
                return Err(Error::corrupt("it has changed since the query was planned; run the query again"));
            }
            return reopened.read_ranges(ranges);
        }
        let (store, path) = self.location.parts();
        ranges.iter().for_each(|range| io_stats::count_request(range.end - range.start));
        Ok(wait(store.get_ranges(path, ranges))?)
    }

    /// Fills `buffers` from the bytes that start at `offset`, with one request.
    pub fn read_into(&self, mut offset: u64, mut buffers: &mut [IoSliceMut<'_>]) -> Result<()> {
        let length: u64 = buffers.iter().map(|buffer| buffer.len() as u64).sum();
        let Some(handle) = &self.handle else {
            let mut bytes = self.read_ranges(std::slice::from_ref(&(offset..offset + length)))?.remove(0);
            buffers.iter_mut().for_each(|buffer| bytes::Buf::copy_to_slice(&mut bytes, buffer));
            return Ok(());
        };
        io_stats::count_request(length);
        let end = offset + length;
        while offset < end {
            let count = buffers.len().min(MAX_BUFFERS) as libc::c_int;
            // SAFETY: `IoSliceMut` has the layout of `iovec`, and `count` of them are borrowed mutably.
            let read = unsafe { libc::preadv(handle.as_raw_fd(), buffers.as_ptr().cast(), count, offset as i64) };
            match read {
                0 => return Err(Error::corrupt(format_args!("it is truncated at byte {offset}"))),
                1.. => {
                    offset += read as u64;
                    IoSliceMut::advance_slices(&mut buffers, read as usize);
                }
                _ => match io::Error::last_os_error() {
                    error if error.kind() == io::ErrorKind::Interrupted => {}
                    error => return Err(error.into()),
                },
            }
        }
        Ok(())
    }
}
