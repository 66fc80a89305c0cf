//! Reading a file that belongs to no dataset, on a disk or in a store. Errors leave it to the caller to name the file.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::Location;
use super::remote::{Ahead, RemoteFile, bare};
use crate::runtime::wait_interruptibly;
use crate::{Error, Result};

/// What tells one content of a file from another. A new name or a new link leaves it as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Edition {
    pub size: u64,
    modified: SystemTime,
    e_tag: Option<String>,
}

impl Edition {
    pub(super) fn on_disk(about: &std::fs::Metadata) -> Result<Self> {
        Ok(Self { size: about.len(), modified: about.modified()?, e_tag: None })
    }

    pub(super) fn in_store(file: &RemoteFile) -> Self {
        Self { size: file.meta.size, modified: file.meta.last_modified.into(), e_tag: file.meta.e_tag.clone() }
    }

    /// Whether nothing that both know tells them apart. A listing gives no time, and may give no ETag.
    pub(crate) fn may_be(&self, other: &Self) -> bool {
        self.size == other.size
            && match self.e_tag.as_ref().zip(other.e_tag.as_ref()) {
                Some((own, other)) => bare(own) == bare(other),
                None => [other.modified, SystemTime::UNIX_EPOCH].contains(&self.modified),
            }
    }
}

enum Handle {
    Disk(Arc<File>),
    Store(Arc<RemoteFile>),
}

pub struct OpenFile {
    pub edition: Edition,
    handle: Handle,
}

impl OpenFile {
    /// About the most that the readers of a remote file hold together.
    pub const READ_AHEAD_BYTES: u64 = 16 << 20;

    pub fn open(location: &Location) -> Result<Self> {
        match location.local_path() {
            Some(path) => Self::on_disk(&path),
            None => wait_interruptibly(RemoteFile::open(location.clone(), None)).map(Self::in_store),
        }
    }

    /// Also takes the names that no store, and so no `Location`, can hold.
    pub fn on_disk(path: &Path) -> Result<Self> {
        // Without O_NONBLOCK, opening a pipe would wait for a writer.
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let about = file.metadata()?;
        if !about.is_file() {
            return Err(Error::argument("it is not a regular file"));
        }
        Ok(Self { edition: Edition::on_disk(&about)?, handle: Handle::Disk(Arc::new(file)) })
    }

    /// A file of a store as a listing gave it, which spares a request.
    pub fn listed(location: Location, size: u64, e_tag: &str) -> Self {
        Self::in_store(RemoteFile::listed(location, size, e_tag))
    }

    fn in_store(file: RemoteFile) -> Self {
        Self { edition: Edition::in_store(&file), handle: Handle::Store(Arc::new(file)) }
    }

    pub fn size(&self) -> u64 {
        self.edition.size
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.handle, Handle::Store(_))
    }

    /// A store is read ahead of it, by more the longer it goes without a jump.
    pub fn reader(&self) -> FileReader {
        self.reader_within(std::iter::once(0..self.size()).collect(), Self::READ_AHEAD_BYTES)
    }

    /// For one who will read these sorted `spans`, beside others. A store is asked for the first at once.
    pub fn reader_of(&self, spans: impl IntoIterator<Item = Range<u64>>, ahead_bytes: u64) -> FileReader {
        let mut reader = self.reader_within(spans.into_iter().collect(), ahead_bytes);
        if let Source::Store(ahead) = &mut reader.source {
            ahead.start();
        }
        reader
    }

    fn reader_within(&self, spans: Vec<Range<u64>>, ahead_bytes: u64) -> FileReader {
        let source = match &self.handle {
            Handle::Disk(file) => Source::Disk(Arc::clone(file)),
            Handle::Store(file) => Source::Store(Ahead::new(Arc::clone(file), spans, ahead_bytes)),
        };
        FileReader { source, position: 0, size: self.size() }
    }

    pub fn read_whole(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size() as usize];
        self.reader().read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

enum Source {
    Disk(Arc<File>),
    Store(Ahead),
}

/// It has a position of its own, and on a disk no buffer. It ends where the file did when it was opened.
pub struct FileReader {
    source: Source,
    position: u64,
    size: u64,
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.size.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        let count = match &mut self.source {
            _ if length == 0 => 0,
            Source::Disk(file) => match file.read_at(&mut buffer[..length], self.position)? {
                0 => return Err(io::Error::other(Error::corrupt("it was truncated while it was read"))),
                count => count,
            },
            Source::Store(ahead) => ahead.at(self.position).map_err(io::Error::other)?.read(buffer)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FileReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.size.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
