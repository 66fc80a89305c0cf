//! Blobs in stores, where a request is slow: shards are opened together, and members are read together and ahead.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::join_all;
use parking_lot::{Mutex, RwLock};

use super::member::{self, BLOCK};
use super::{BlobReader, Member};
use crate::runtime::wait_interruptibly;
use crate::storage::Object;
use crate::storage::remote::{self, Held, RemoteFile, SEGMENT_BYTES, Wanted};
use crate::{Error, ErrorKind, Location, Result, io_stats, limits};

/// Above this, a request for each blob costs little beside its bytes.
const SMALL_BLOB_BYTES: u64 = 16 << 10;
/// The most that reading whole segments may move for each blob that is wanted.
const FILLED_BYTES_PER_BLOB: u64 = 64 << 10;

/// They take no descriptor, so they all stay open, and a second epoch need not ask for any again.
#[derive(Debug, Default)]
pub(super) struct RemoteShards {
    is_any_known: AtomicBool,
    /// An error here is one that asking again would repeat.
    open: RwLock<HashMap<u64, Result<Arc<Object>>>>,
    opening: Mutex<()>,
}

impl RemoteShards {
    pub fn note(&self, shard: &Location) {
        self.is_any_known.fetch_or(shard.is_remote(), Relaxed);
    }
}

/// While this lives, its blobs are read from memory.
pub struct Prefetched(#[expect(dead_code, reason = "held for their memory")] Vec<Held>);

/// How the blobs that a shuffled epoch will want are best fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheFit {
    /// They are large, or few among many, so each gets a request.
    ByRange,
    /// They are small and close together, so whole segments of their shards go into the cache.
    Fill,
    /// As `Fill`, but the cache cannot hold them, so each gets a request after all.
    TooLarge,
}

fn with_header(member: &Member, length: u64) -> Range<u64> {
    member.offset - BLOCK as u64..member.offset + length.min(member.length)
}

impl BlobReader {
    /// Whether any shard that it knows lies in a store.
    pub fn is_remote(&self) -> bool {
        self.remote.is_any_known.load(Relaxed)
    }

    /// `None` for a local shard.
    pub(super) fn remote_shard(&self, member: &Member) -> Option<Result<Arc<Object>>> {
        let known = || self.remote.open.read().get(&member.shard).cloned();
        self.is_remote().then(|| {
            known()
                .or_else(|| self.open_remote([*member].into_iter()).map_or_else(|error| Some(Err(error)), |()| known()))
        })?
    }

    pub(super) fn open_remote(&self, members: impl Iterator<Item = Member>) -> Result<()> {
        if !self.is_remote() {
            return Ok(());
        }
        let keys: HashSet<u64> = members.map(|member| member.shard).collect();
        let closed = || {
            let (open, shards) = (self.remote.open.read(), self.shards.read());
            let closed = keys.iter().filter(|key| !open.contains_key(key) && shards[key].is_remote());
            closed.map(|key| (*key, shards[key].clone())).collect::<Vec<_>>()
        };
        if closed().is_empty() {
            return Ok(());
        }
        let _turn = self.remote.opening.lock();
        let closed = closed();
        let opened = wait_interruptibly(async {
            Ok(join_all(closed.iter().map(|(_, shard)| RemoteFile::open(shard.clone(), None))).await)
        })?;
        for ((key, shard), file) in closed.into_iter().zip(opened) {
            match file {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(error.at(format_args!("shard {shard}")));
                }
                file => self.remote.open.write().insert(key, file.map(|file| Arc::new(file.into()))),
            };
        }
        Ok(())
    }

    /// Those of `members` that lie in stores, and in shards that can hold them. Reading reports the others.
    fn ranges(&self, members: &[Member], length: u64) -> Result<(Vec<usize>, Vec<Wanted>)> {
        self.open_remote(members.iter().copied())?;
        let open = self.remote.open.read();
        let range = |(at, member): (usize, &Member)| {
            let shard = open.get(&member.shard)?.as_ref().ok()?;
            member::check_bounds(shard, member.offset, member.length).ok()?;
            limits::blob_bytes(length.min(member.length)).ok()?;
            Some((at, (shard.remote.clone()?, with_header(member, length))))
        };
        Ok(members.iter().enumerate().filter_map(range).unzip())
    }

    /// Fills the buffers of the members that lie in stores, and takes those out of the list.
    pub(super) fn fetch_remote(&self, targets: &mut Vec<(Member, &mut [u8])>) -> Result<()> {
        if !self.is_remote() {
            return Ok(());
        }
        let members: Vec<Member> = targets.iter().map(|(member, _)| *member).collect();
        let (positions, wanted) = self.ranges(&members, u64::MAX)?;
        let blame = |(at, error): (usize, Error)| self.blame(&members[positions[at]], error);
        for (at, bytes) in remote::load(&wanted, 1).map_err(blame)?.into_iter().enumerate() {
            let (member, target) = &mut targets[positions[at]];
            member::check(&bytes[..BLOCK], member).map_err(|error| blame((at, error)))?;
            target.copy_from_slice(&bytes[BLOCK..]);
            io_stats::count_blobs(1, member.length);
        }
        let (mut fetched, mut all) = (positions.iter().peekable(), 0..);
        targets.retain(|_| all.next().is_some_and(|at| fetched.next_if_eq(&&at).is_none()));
        Ok(())
    }

    /// Brings the members that lie in stores into memory. With `fills`, their whole segments go into the cache first.
    pub fn prefetch(&self, members: &[Member], fills: bool) -> Result<Prefetched> {
        self.hold(members, u64::MAX, fills)
    }

    pub(crate) fn prefetch_headers(&self, members: &[Member]) -> Result<Prefetched> {
        self.hold(members, 0, false)
    }

    pub(super) fn hold(&self, members: &[Member], length: u64, fills: bool) -> Result<Prefetched> {
        let (positions, wanted) = self.ranges(members, length)?;
        let blame = |(at, error): (usize, Error)| self.blame(&members[positions[at]], error);
        if fills {
            remote::fill(&wanted).map_err(blame)?;
        }
        let found = remote::load(&wanted, 1).map_err(blame)?;
        Ok(Prefetched(wanted.iter().zip(found).map(|((file, range), bytes)| file.hold(range.start, bytes)).collect()))
    }

    pub fn cache_fit(&self, members: impl Iterator<Item = Member>) -> CacheFit {
        let (mut count, mut bytes, mut ends) = (0u64, 0u64, HashMap::<(u64, u64), u64>::new());
        for member in members {
            (count, bytes) = (count + 1, bytes.saturating_add(member.length));
            let end = ends.entry((member.shard, member.offset / SEGMENT_BYTES)).or_default();
            *end = (*end).max((member.offset % SEGMENT_BYTES).saturating_add(member.length).min(SEGMENT_BYTES));
        }
        let filled: u64 = ends.values().sum();
        let cache_size = self.shards.read().values().find(|shard| shard.is_remote()).map_or(0, Location::cache_size);
        if bytes >= count * SMALL_BLOB_BYTES || filled > count * FILLED_BYTES_PER_BLOB {
            CacheFit::ByRange
        } else if filled + filled / 4 <= cache_size {
            CacheFit::Fill
        } else {
            CacheFit::TooLarge
        }
    }
}
