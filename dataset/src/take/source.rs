//! One edition of a file, read by position for as long as it stays the same.

use std::hash::Hash;
use std::io::IoSliceMut;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::Xxh3;

use super::memory::{Memory, Part, Weighed};
use crate::storage::Object;
use crate::{DerivedCache, Edition, Error, ErrorKind, Location, Result};

/// Small reads from a store or a compressed page bring, and keep, so much of what lies around them.
pub(super) const PIECE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Source {
    location: Location,
    edition: Edition,
    /// Names its handle, which was opened with one session's credentials.
    id: u128,
    key: Option<u128>,
    cache: DerivedCache,
}

impl Source {
    /// Fails unless the file is still the edition that a query was `planned` on.
    pub fn open(location: &Location, planned: Option<&Edition>, cache: &DerivedCache) -> Result<Self> {
        let object = Object::open(location)?;
        let edition = object.edition().map_err(|error| error.at(location))?;
        if planned.is_some_and(|planned| !planned.may_be(&edition)) {
            return Err(Error::changed().at(location));
        }
        let mut hasher = Xxh3::new();
        (location.to_string(), object.size, &object.stamp).hash(&mut hasher);
        let (id, key) = (uuid::Uuid::new_v4().as_u128(), object.is_settled().then(|| hasher.digest128()));
        Memory::get()?.handles(location.is_remote()).insert(id, Arc::new(object));
        Ok(Self { location: location.clone(), edition, id, key, cache: cache.clone() })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn edition(&self) -> &Edition {
        &self.edition
    }

    /// Differs whenever the content does. A file that was written a moment ago has none, as it may change unnoticed.
    pub fn key(&self) -> Option<u128> {
        self.key
    }

    /// The file is checked after `work`, so that nothing comes of bytes that were being replaced.
    pub(super) fn reading<T>(&self, work: impl FnOnce(&Reader<'_>) -> Result<T>) -> Result<T> {
        let check = |object: &Object| if object.edition()? == self.edition { Ok(()) } else { Err(Error::changed()) };
        let reopen = || {
            let object = Object::open_unnamed(&self.location, None)?;
            check(&object).map(|()| Arc::new(object))
        };
        let memory = Memory::get()?;
        let object = memory.handles(self.location.is_remote()).get_or_insert_with(&self.id, reopen)?;
        let reader = Reader { source: self, object, memory };
        // The decoders panic on some damage, where they could have given an error.
        let outcome = Error::catching(|| work(&reader)).map_err(|error| match error.kind() {
            ErrorKind::Internal | ErrorKind::Argument => Error::corrupt(error),
            _ => error,
        });
        check(&reader.object).and(outcome)
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Ok(memory) = Memory::get() {
            memory.handles(self.location.is_remote()).remove(&self.id);
        }
    }
}

pub(super) struct Reader<'a> {
    source: &'a Source,
    object: Arc<Object>,
    pub memory: &'static Memory,
}

impl Reader<'_> {
    pub fn size(&self) -> u64 {
        self.object.size
    }

    pub fn is_remote(&self) -> bool {
        self.object.remote.is_some()
    }

    pub fn key(&self, part: Part) -> (u128, Part) {
        (self.source.key.unwrap_or(self.source.id), part)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.object.read_ranges(&[range])?.remove(0))
    }

    pub fn read_many(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.object.read_ranges(ranges)
    }

    /// Adds the bytes at `range` to `out`.
    pub fn append(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        if range.start > range.end || range.end > self.size() {
            return Err(Error::corrupt(format_args!("bytes {range:?} lie outside its {} bytes", self.size())));
        }
        let (length, block) = ((range.end - range.start) as usize, PIECE_BYTES as u64);
        if !self.is_remote() || length > PIECE_BYTES / 2 {
            let start = out.len();
            out.resize(start + length, 0);
            return self.object.read_into(range.start, &mut [IoSliceMut::new(&mut out[start..])]);
        }
        for start in (range.start - range.start % block..range.end).step_by(PIECE_BYTES) {
            let bytes = self.kept(Part::Block(start), || self.read(start..self.size().min(start + block)))?;
            out.extend(
                &bytes[range.start.saturating_sub(start) as usize..bytes.len().min((range.end - start) as usize)],
            );
        }
        Ok(())
    }

    /// Bytes from memory, or else from `load`.
    pub fn kept(&self, part: Part, load: impl FnOnce() -> Result<Bytes>) -> Result<Bytes> {
        self.memory.pages.get_or_insert_with(&self.key(part), load)
    }

    /// An index from memory, or else from `find`, which one thread calls while the others wait.
    pub fn remembered<T: Weighed>(&self, part: Part, find: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let entry = || {
            let found = find()?;
            let bytes = found.bytes();
            Ok::<_, Error>((Arc::new(found) as _, bytes))
        };
        let (index, _) = self.memory.indexes.get_or_insert_with(&self.key(part), entry)?;
        Ok(index.downcast().expect("each part has one type"))
    }

    /// As `remembered`, for an index of the bytes at `span` that is also kept on the disk, for other processes.
    pub fn noted<T: Weighed + Serialize + DeserializeOwned>(
        &self,
        part: Part,
        span: &Range<u64>,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.remembered(part, || {
            let Some(key) = self.source.key else { return find() };
            let (cache, about) = (&self.source.cache, (key, std::mem::discriminant(&part)));
            if let Some(known) = cache.note(about, span).and_then(|note| serde_json::from_slice(&note).ok()) {
                return Ok(known);
            }
            let found = find()?;
            cache.keep_note(about, span, &serde_json::to_vec(&found).expect("an index is plain numbers"));
            Ok(found)
        })
    }
}
