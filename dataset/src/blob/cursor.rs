//! Blobs as seekable streams that fetch only what is read, for headers that may lie anywhere in them.

use std::borrow::Cow;
use std::io::{self, BufRead, IoSliceMut, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow::array::LargeBinaryArray;

use super::{BLOCK, BlobReader, Cell, Scratch, members_of};
use crate::parallel::concurrently;
use crate::storage::Object;
use crate::storage::remote::RemoteFile;
use crate::{Error, Location, Result, io_stats};

const LOCAL_BLOCK_BYTES: u64 = 4 << 10;
/// A request costs more than these bytes do.
const REMOTE_BLOCK_BYTES: u64 = 16 << 10;
const MAX_BLOCK_BYTES: u64 = 4 << 20;
/// Each waits for its own requests.
const REMOTE_THREADS: usize = 32;

pub struct BlobCursor<'a> {
    /// Where the blob lies, unless `start` is all of it.
    file: Option<(Arc<Object>, u64)>,
    length: u64,
    position: u64,
    start: Cow<'a, [u8]>,
    /// What was fetched last, after its position.
    latest: (u64, Vec<u8>),
    /// A parser takes any error for a bad file, so a failed read is kept to be reported.
    failure: Option<Error>,
}

impl BlobReader {
    /// What `look` makes of each blob, or `None` for a NULL.
    pub fn inspect<T: Send>(
        &self,
        cells: &LargeBinaryArray,
        threads: usize,
        look: impl Fn(&mut BlobCursor<'_>) -> T + Sync,
    ) -> Result<Vec<Option<T>>> {
        let is_remote = self.is_remote();
        let first_bytes = if is_remote { REMOTE_BLOCK_BYTES } else { LOCAL_BLOCK_BYTES };
        let members = || members_of(cells).collect::<Vec<_>>();
        let _starts = is_remote.then(|| self.hold(&members(), first_bytes, false)).transpose()?;
        let inspect = |cell: Cell<'_>| self.look_at(cell, first_bytes, &look);
        let (cells, threads) = (Vec::from_iter(cells), if is_remote { REMOTE_THREADS } else { threads });
        concurrently(&cells, threads, |cell| cell.map(Cell::unpack).map(inspect).transpose())
    }

    /// What `look` makes of one blob on a disk. As after `read`, `describe` can then name it.
    pub fn read_in_parts<T>(
        &self,
        cell: Cell<'_>,
        scratch: &mut Scratch,
        look: impl FnOnce(&mut BlobCursor<'_>) -> T,
    ) -> Result<T> {
        if let Cell::Member(member) = cell {
            let header = &mut [IoSliceMut::new(scratch.sized(BLOCK))];
            let read = self.shard(&member)?.read_into(member.offset - BLOCK as u64, header);
            read.map_err(|error| self.blame(&member, error))?;
        }
        self.look_at(cell, LOCAL_BLOCK_BYTES, look)
    }

    fn look_at<T>(&self, cell: Cell<'_>, first_bytes: u64, look: impl FnOnce(&mut BlobCursor<'_>) -> T) -> Result<T> {
        let mut cursor = self.cursor(cell, first_bytes)?;
        let found = look(&mut cursor);
        cursor.failure.map_or(Ok(found), |error| Err(self.blame_cell(cell, error)))
    }

    fn cursor<'a>(&self, cell: Cell<'a>, first_bytes: u64) -> Result<BlobCursor<'a>> {
        let (file, start) = match cell {
            Cell::Inline(bytes) => (None, Cow::Borrowed(bytes)),
            Cell::Member(member) => {
                (Some((self.shard(&member)?, member.offset)), self.peek(&member, first_bytes)?.into())
            }
            Cell::File { path, length, e_tag } => {
                let file = match cell.stored_file() {
                    Some(_) => RemoteFile::listed(self.locate_file(path)?, length, e_tag).into(),
                    None => Object::open(&Location::parse(path)?)?,
                };
                if file.size != length {
                    return Err(Error::corrupt("it has changed since its folder was listed").at(path));
                }
                (Some((Arc::new(file), 0)), Cow::default())
            }
        };
        if file.is_some() {
            io_stats::count_blobs(1, start.len() as u64);
        }
        Ok(BlobCursor { file, length: cell.length(), position: 0, start, latest: (0, Vec::new()), failure: None })
    }
}

impl BlobCursor<'_> {
    fn at_hand(&self) -> &[u8] {
        let blocks = [(0, &*self.start), (self.latest.0, &self.latest.1)].into_iter();
        let mut rests = blocks.filter_map(|(at, block)| block.get(self.position.checked_sub(at)? as usize..));
        rests.find(|rest| !rest.is_empty()).unwrap_or_default()
    }

    /// Blocks grow while reading goes straight on.
    fn fetch_unless_at_hand(&mut self, wanted: usize) -> io::Result<()> {
        if self.failure.is_some() {
            return Err(io::ErrorKind::Other.into());
        }
        let is_missing = self.position < self.length && self.at_hand().is_empty();
        let Some((file, offset)) = self.file.as_ref().filter(|_| is_missing) else { return Ok(()) };
        let least = if file.remote.is_some() { REMOTE_BLOCK_BYTES } else { LOCAL_BLOCK_BYTES };
        let (last, last_bytes) = (self.latest.0, self.latest.1.len() as u64);
        let grown = if self.position == last + last_bytes { 2 * last_bytes } else { 0 };
        let bytes = grown.max(wanted as u64).clamp(least, MAX_BLOCK_BYTES).min(self.length - self.position);
        let mut block = vec![0; bytes as usize];
        if let Err(error) = file.read_into(offset + self.position, &mut [IoSliceMut::new(&mut block)]) {
            self.failure = Some(error);
            return Err(io::ErrorKind::Other.into());
        }
        io_stats::count_blobs(0, bytes);
        if self.position == 0 {
            self.start = block.into();
        } else {
            self.latest = (self.position, block);
        }
        Ok(())
    }
}

impl Read for BlobCursor<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        self.fetch_unless_at_hand(target.len())?;
        let count = self.at_hand().read(target)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for BlobCursor<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.fetch_unless_at_hand(0).map(|()| self.at_hand())
    }

    fn consume(&mut self, count: usize) {
        self.position += count as u64;
    }
}

impl Seek for BlobCursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.length.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
