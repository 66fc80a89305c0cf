use std::collections::HashMap;
use std::fs::File;
use std::io::{IoSliceMut, Read};
use std::sync::Arc;

use arrow::array::{Array, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;
use parking_lot::RwLock;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::xxh3_64;

use super::member::{self, BLOCK};
use super::remote::RemoteShards;
use super::stored_files::FilesAhead;
use super::{Cell, Member, members_of};
use crate::storage::Object;
use crate::{Error, Location, Result, io_stats, limits};

/// Well under the usual limit of 1,024 descriptors, so that several loaders fit in one process.
const OPEN_SHARDS: usize = 128;
/// Members this close share a request. It spans padding and a PAX record.
const MAX_GAP: u64 = 2048;

/// Fetches cells. It serves one query, so a shard that is replaced between queries is opened anew.
#[derive(Debug)]
pub struct BlobReader {
    pub(super) shards: RwLock<HashMap<u64, Location>>,
    open: Cache<u64, Arc<Object>>,
    pub(super) remote: RemoteShards,
    pub(super) files_ahead: FilesAhead,
}

impl Default for BlobReader {
    fn default() -> Self {
        Self {
            shards: RwLock::default(),
            open: Cache::new(OPEN_SHARDS),
            remote: RemoteShards::default(),
            files_ahead: FilesAhead::default(),
        }
    }
}

/// Room for one blob and its header, reused from read to read.
#[derive(Default)]
pub struct Scratch(pub(super) Vec<u8>);

impl Scratch {
    pub(super) fn sized(&mut self, length: usize) -> &mut [u8] {
        if self.0.len() < length {
            self.0 = vec![0; length];
        }
        &mut self.0[..length]
    }
}

impl BlobReader {
    /// Learns the shards that `other` knows, so that it can fetch the same cells.
    pub fn adopt(&self, other: &Self) {
        let known = other.shards.read().clone();
        for shard in known.into_values() {
            self.introduce(shard);
        }
    }

    pub(super) fn introduce(&self, shard: Location) -> u64 {
        let key = xxh3_64(shard.to_string().as_bytes());
        if !self.shards.read().contains_key(&key) {
            self.remote.note(&shard);
            self.shards.write().insert(key, shard);
        }
        key
    }

    pub(crate) fn location(&self, member: &Member) -> Location {
        self.shards.read()[&member.shard].clone()
    }

    pub(super) fn blame(&self, member: &Member, error: Error) -> Error {
        error.at(format_args!("shard {}, sample {}", self.location(member), member.sample_id))
    }

    pub(super) fn blame_cell(&self, cell: Cell<'_>, error: Error) -> Error {
        match cell {
            Cell::Member(member) => self.blame(&member, error),
            Cell::File { path, .. } => error.at(path),
            Cell::Inline(_) => error,
        }
    }

    pub(super) fn shard(&self, member: &Member) -> Result<Arc<Object>> {
        let open = || Object::open_unnamed(&self.location(member), None).map(Arc::new);
        let shard = self.remote_shard(member).unwrap_or_else(|| self.open.get_or_insert_with(&member.shard, open));
        shard
            .and_then(|shard| member::check_bounds(&shard, member.offset, member.length).map(|()| shard))
            .map_err(|error| self.blame(member, error))
    }

    /// The size of a blob that is about to be held whole.
    pub(super) fn whole_length(&self, cell: Cell<'_>) -> Result<usize> {
        limits::blob_bytes(cell.length()).map_err(|error| self.blame_cell(cell, error))
    }

    /// Reads one blob, and lends its bytes.
    pub fn read<'a>(&self, cell: Cell<'a>, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        match cell {
            Cell::Inline(bytes) => Ok(bytes),
            Cell::File { path, .. } => {
                let bytes = scratch.sized(self.whole_length(cell)?);
                match cell.stored_file() {
                    Some(file) => self.fetch_files(vec![(file, bytes)])?,
                    None => read_file(path, bytes)?,
                }
                Ok(bytes)
            }
            Cell::Member(member) => {
                let shard = self.shard(&member)?;
                let bytes = scratch.sized(BLOCK + self.whole_length(cell)?);
                shard
                    .read_into(member.offset - BLOCK as u64, &mut [IoSliceMut::new(bytes)])
                    .and_then(|()| member::check(&bytes[..BLOCK], &member))
                    .map_err(|error| self.blame(&member, error))?;
                io_stats::count_blobs(1, member.length);
                Ok(&bytes[BLOCK..])
            }
        }
    }

    /// Checks that the member is there, and gives up to `length` bytes of its start.
    pub(crate) fn peek(&self, member: &Member, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; BLOCK + length.min(member.length) as usize];
        self.shard(member)?
            .read_into(member.offset - BLOCK as u64, &mut [IoSliceMut::new(&mut bytes)])
            .and_then(|()| member::check(&bytes[..BLOCK], member))
            .map(|()| bytes.split_off(BLOCK))
            .map_err(|error| self.blame(member, error))
    }

    /// Names the blob that `read` has just put in `scratch`, for an error about its content.
    pub fn describe(&self, cell: Cell<'_>, scratch: &Scratch) -> Option<String> {
        match cell {
            Cell::Inline(_) => None,
            Cell::File { path, .. } => Some(path.to_owned()),
            Cell::Member(member) => {
                let name = member::name(scratch.0.get(..BLOCK)?);
                Some(format!("shard {}, sample {} ('{name}')", self.location(&member), member.sample_id))
            }
        }
    }

    /// Reads a column of cells, straight into the result.
    pub fn fetch(&self, cells: &LargeBinaryArray) -> Result<LargeBinaryArray> {
        let lengths = self.lengths(cells)?.into_iter().map(Option::unwrap_or_default);
        let offsets = OffsetBuffer::<i64>::from_lengths(lengths.clone());
        let mut values = vec![0u8; offsets[cells.len()] as usize];
        let mut rest = values.as_mut_slice();
        self.fetch_into(
            cells,
            lengths.map(|length| rest.split_off_mut(..length).expect("it holds them all")).collect(),
        )?;
        Ok(LargeBinaryArray::new(offsets, values.into(), cells.nulls().cloned()))
    }

    /// The size of each blob. They are checked against their shards, because a damaged index must size no allocation.
    pub fn lengths(&self, cells: &LargeBinaryArray) -> Result<Vec<Option<usize>>> {
        self.open_remote(members_of(cells))?;
        let mut last: Option<(u64, Arc<Object>)> = None;
        let mut length = |cell: Cell<'_>| {
            if let Cell::Member(member) = cell {
                let fits = |(key, shard): &(u64, Arc<Object>)| {
                    *key == member.shard && member::check_bounds(shard, member.offset, member.length).is_ok()
                };
                if !last.as_ref().is_some_and(fits) {
                    last = Some((member.shard, self.shard(&member)?));
                }
            }
            self.whole_length(cell)
        };
        cells.iter().map(|cell| cell.map(Cell::unpack).map(&mut length).transpose()).collect()
    }

    /// Fills one buffer per cell, of the size that `lengths` gave. Neighbours in a shard share a request.
    pub fn fetch_into(&self, cells: &LargeBinaryArray, targets: Vec<&mut [u8]>) -> Result<()> {
        let (mut members, mut files) = (Vec::with_capacity(cells.len()), Vec::new());
        for (cell, target) in cells.iter().zip(targets) {
            match cell.map(Cell::unpack) {
                Some(Cell::Member(member)) => members.push((member, target)),
                Some(cell) if let Some(file) = cell.stored_file() => files.push((file, target)),
                Some(Cell::File { path, .. }) => read_file(path, target)?,
                Some(Cell::Inline(bytes)) => target.copy_from_slice(bytes),
                None => {}
            }
        }
        self.fetch_files(files)?;
        members.sort_unstable_by_key(|(member, _)| (member.shard, member.offset));
        self.fetch_remote(&mut members)?;
        let mut framing = Scratch::default();
        for run in members.chunk_by_mut(|(a, _), (b, _)| gap(a, b).is_some_and(|gap| gap <= MAX_GAP)) {
            self.read_run(run, &mut framing)?;
        }
        Ok(())
    }

    /// One request for members that follow each other. Headers and padding go to `framing`, and payloads to their rows.
    fn read_run(&self, run: &mut [(Member, &mut [u8])], framing: &mut Scratch) -> Result<()> {
        let first = run[0].0;
        let gaps = run.windows(2).map(|pair| gap(&pair[0].0, &pair[1].0).expect("members of a run follow each other"));
        let frames: Vec<usize> = std::iter::once(0).chain(gaps).map(|gap| gap as usize + BLOCK).collect();
        let framing = framing.sized(frames.iter().sum());

        let mut buffers = Vec::with_capacity(2 * run.len());
        let mut rest = &mut *framing;
        for ((_, target), &frame) in run.iter_mut().zip(&frames) {
            buffers.push(IoSliceMut::new(rest.split_off_mut(..frame).expect("the buffer holds every frame")));
            buffers.push(IoSliceMut::new(target));
        }
        let read = self.shard(&first)?.read_into(first.offset - BLOCK as u64, &mut buffers);
        read.map_err(|error| self.blame(&first, error))?;

        let mut end = 0;
        for ((member, _), frame) in run.iter().zip(frames) {
            end += frame;
            member::check(&framing[end - BLOCK..end], member).map_err(|error| self.blame(member, error))?;
        }
        io_stats::count_blobs(run.len() as u64, run.iter().map(|(member, _)| member.length).sum());
        Ok(())
    }
}

/// The bytes between the end of `a` and the header of `b`, if `b` follows it in the same shard.
fn gap(a: &Member, b: &Member) -> Option<u64> {
    (a.shard == b.shard).then(|| b.offset.checked_sub(a.offset + a.length + BLOCK as u64))?
}

fn read_file(path: &str, target: &mut [u8]) -> Result<()> {
    let mut read = || {
        // Asking for a byte too many shows that the file has grown, without a second system call.
        let mut file = File::open(path)?;
        let mut count = file.read_vectored(&mut [IoSliceMut::new(target), IoSliceMut::new(&mut [0])])?;
        if count < target.len() && file.metadata()?.len() == target.len() as u64 {
            file.read_exact(&mut target[count..])?;
            count = target.len();
        }
        if count == target.len() { Ok(()) } else { Err(Error::corrupt("it has changed since its folder was listed")) }
    };
    read().map_err(|error| error.at(path))?;
    io_stats::count_request(target.len() as u64);
    io_stats::count_blobs(1, target.len() as u64);
    Ok(())
}
