use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStoreExt};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::Remote;
use super::cache::{CachedFile, SEGMENT_BYTES};
use crate::storage::Location;
use crate::storage::object::CLOCK_TICK_SECONDS;
use crate::{Error, ErrorKind, Result};

const UNKNOWN_TIME: DateTime<Utc> = DateTime::UNIX_EPOCH;

/// A remote file as it was when it was opened.
pub(crate) struct RemoteFile {
    pub location: Location,
    pub(super) remote: Arc<Remote>,
    pub meta: ObjectMeta,
    pub(super) cached: Option<CachedFile>,
    /// What has been read ahead, by its start, and for how many holders.
    held: Mutex<BTreeMap<u64, (Bytes, usize)>>,
    /// The starts of the segments that were found whole in the cache.
    filled: Mutex<HashSet<u64>>,
}

/// While this lives, reads of a range are served from memory.
pub(crate) struct Held(Arc<RemoteFile>, u64);

impl Drop for Held {
    fn drop(&mut self) {
        let mut held = self.0.held.lock();
        if let Some((_, holders)) = held.get_mut(&self.1) {
            *holders -= 1;
            if *holders == 0 {
                held.remove(&self.1);
            }
        }
    }
}

impl RemoteFile {
    /// With `tail`, the same request brings so many bytes of the file's end, where the store can do that.
    pub async fn open(location: Location, tail: Option<u64>) -> Result<Self> {
        let remote = location.remote.as_ref().expect("it is in a store");
        let tail = tail.or(remote.is_signed_url().then_some(1));
        let with_tail = async |length| {
            let options = GetOptions { range: Some(GetRange::Suffix(length)), ..GetOptions::default() };
            remote
                .request(async |client| {
                    let reply = client.store.get_opts(location.key(), options).await?;
                    Ok((reply.meta.clone(), BTreeMap::from([(reply.range.start, (reply.bytes().await?, 1))])))
                })
                .await
        };
        let (meta, held) = match futures::future::OptionFuture::from(tail.map(with_tail)).await {
            Some(Err(error)) if error.kind() != ErrorKind::Unsupported => return Err(error),
            Some(Ok(found)) => found,
            _ => {
                let head = remote.request(async |client| {
                    let _turn = client.pace.admit(0).await;
                    client.store.head(location.key()).await
                });
                (head.await?, BTreeMap::new())
            }
        };
        Ok(Self::new(&location, meta, held))
    }

    /// As a listing gave it, with no request. An empty `e_tag` is none, and then only its size can show a change.
    pub fn listed(location: Location, size: u64, e_tag: &str) -> Self {
        let e_tag = Some(e_tag.to_owned()).filter(|e_tag| !e_tag.is_empty());
        let meta =
            ObjectMeta { location: location.key().clone(), last_modified: UNKNOWN_TIME, size, e_tag, version: None };
        Self::new(&location, meta, BTreeMap::new())
    }

    fn new(location: &Location, meta: ObjectMeta, held: BTreeMap<u64, (Bytes, usize)>) -> Self {
        let remote = location.remote.as_ref().expect("it is in a store");
        let mut file = Self {
            location: location.clone(),
            remote: Arc::clone(remote),
            meta,
            cached: None,
            held: Mutex::new(held),
            filled: Mutex::default(),
        };
        let key = format!(
            "{} {location} {} {:?} {}",
            remote.server(),
            file.meta.size,
            file.meta.e_tag,
            file.meta.last_modified
        );
        file.cached = remote
            .cache
            .as_ref()
            .filter(|_| file.is_settled())
            .map(|cache| cache.file(xxh3_128(key.as_bytes()), file.meta.size));
        file
    }

    /// Whether any later change is sure to show in its ETag or its time.
    pub fn is_settled(&self) -> bool {
        let age = Some(self.meta.last_modified).filter(|time| time > &UNKNOWN_TIME).map(|time| Utc::now() - time);
        self.meta.e_tag.is_some() || age.is_some_and(|age| age > TimeDelta::seconds(CLOCK_TICK_SECONDS))
    }

    /// One request, past the cache.
    pub async fn fetch(self: Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        let options = GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
        let reply = self.remote.request(async |client| {
            let _turn = client.pace.admit(range.end - range.start).await;
            let reply = client.store.get_opts(self.location.key(), options).await?;
            Ok((reply.meta.clone(), reply.bytes().await?))
        });
        let (now, bytes) = reply.await?;
        let is_same_content = match now.e_tag.as_ref().zip(self.meta.e_tag.as_ref()) {
            Some((now, then)) => bare(now) == bare(then),
            None => [now.last_modified, UNKNOWN_TIME].contains(&self.meta.last_modified),
        };
        if now.size != self.meta.size || !is_same_content {
            return Err(Error::changed());
        }
        Ok(bytes)
    }

    pub(super) fn at_hand(&self, range: &Range<u64>) -> Option<Bytes> {
        let in_memory = self.held.lock().range(..=range.start).next_back().and_then(|(start, (bytes, _))| {
            let within = (range.start - start) as usize..(range.end - start) as usize;
            (within.end <= bytes.len()).then(|| bytes.slice(within))
        });
        let found = in_memory.or_else(|| self.cached.as_ref()?.read(range));
        if found.is_none() {
            self.filled.lock().remove(&(range.start - range.start % SEGMENT_BYTES));
        }
        found
    }

    pub(super) fn is_filled(&self, start: u64) -> bool {
        let is_known = self.filled.lock().contains(&start);
        let segment = start..self.meta.size.min(start + SEGMENT_BYTES);
        let is_new = !is_known && self.cached.as_ref().is_some_and(|cached| cached.has(&segment));
        self.filled.lock().extend(is_new.then_some(start));
        is_known || is_new
    }

    pub fn hold(self: &Arc<Self>, start: u64, bytes: Bytes) -> Held {
        self.held.lock().entry(start).or_insert((bytes, 0)).1 += 1;
        Held(Arc::clone(self), start)
    }

    /// Lets go of the tail.
    pub fn forget_held(&self) {
        self.held.lock().clear();
    }
}

/// Proxies weaken an ETag, and Azure lists it without its quotes.
pub(crate) fn bare(e_tag: &str) -> &str {
    e_tag.trim_start_matches("W/").trim_matches('"')
}

impl std::fmt::Debug for RemoteFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.location)
    }
}
