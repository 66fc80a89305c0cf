//! Reading a member in parts, for formats whose first bytes tell which others are needed.

use std::io::IoSliceMut;
use std::ops::Range;
use std::sync::Arc;

use super::member::{self, BLOCK};
use super::{BlobReader, Cell, Member, Scratch};
use crate::storage::Object;
use crate::{Error, Result, io_stats};

/// A member whose tar header has been checked, and whose start has been read.
pub struct OpenMember<'a> {
    reader: &'a BlobReader,
    shard: Arc<Object>,
    member: Member,
    /// The tar header, and then the blob with each part at its own offset.
    bytes: &'a mut [u8],
    start_length: usize,
}

impl BlobReader {
    /// Reads the tar header and up to `start_length` bytes of the blob, in one request.
    pub fn open_member<'a>(
        &'a self,
        member: Member,
        start_length: usize,
        scratch: &'a mut Scratch,
    ) -> Result<OpenMember<'a>> {
        let shard = self.shard(&member)?;
        let length = self.whole_length(Cell::Member(member))?;
        let (bytes, start_length) = (scratch.sized(BLOCK + length), start_length.min(length));
        shard
            .read_into(member.offset - BLOCK as u64, &mut [IoSliceMut::new(&mut bytes[..BLOCK + start_length])])
            .and_then(|()| member::check(&bytes[..BLOCK], &member))
            .map_err(|error| self.blame(&member, error))?;
        io_stats::count_blobs(1, start_length as u64);
        Ok(OpenMember { reader: self, shard, member, bytes, start_length })
    }
}

impl<'a> OpenMember<'a> {
    pub fn start(&self) -> &[u8] {
        &self.bytes[BLOCK..][..self.start_length]
    }

    /// The bytes at `range` of the blob. Those that its start did not hold take one more request.
    pub fn read(self, range: Range<usize>) -> Result<&'a [u8]> {
        let Self { reader, shard, member, bytes, start_length } = self;
        let blob = &mut bytes[BLOCK..];
        if range.start > range.end || range.end > blob.len() {
            return Err(reader.blame(&member, Error::corrupt(format_args!("it has no bytes {range:?}"))));
        }
        let missing = range.start.max(start_length)..range.end;
        if !missing.is_empty() {
            let (offset, length) = (member.offset + missing.start as u64, missing.len() as u64);
            let read = shard.read_into(offset, &mut [IoSliceMut::new(&mut blob[missing])]);
            read.map_err(|error| reader.blame(&member, error))?;
            io_stats::count_blobs(0, length);
        }
        Ok(&blob[range])
    }
}
