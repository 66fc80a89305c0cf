use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryBuilder};

use super::cell::MEMBER_CELL_BYTES;
use super::{BlobReader, Member};
use crate::{Access, Location, Result};

/// Where an index row says that a blob is. Nothing in it has been checked.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub shards_dir: &'a str,
    pub shard: Option<&'a str>,
    pub shard_id: u32,
    pub offset: i64,
    pub length: i64,
    pub sample_id: i64,
    pub name_hash: u32,
}

pub(crate) fn shard_name(named: Option<&str>, shard_id: u32) -> Cow<'_, str> {
    named.map_or_else(|| format!("shard-{shard_id:05}.tar").into(), Cow::Borrowed)
}

/// Builds a column from places.
pub(crate) trait PlaceSink {
    fn push(&mut self, place: Option<Place<'_>>) -> Result<()>;
    fn finish(self) -> ArrayRef;
}

/// Remembers something about the previous row's shard, which is nearly always this row's too.
pub(super) struct LastShard<T>(Option<(String, Option<String>, u32, T)>);

impl<T> LastShard<T> {
    pub fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub fn get(&mut self, place: &Place<'_>, find: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        self.0.take_if(|(dir, shard, id, _)| {
            *id != place.shard_id || shard.as_deref() != place.shard || dir != place.shards_dir
        });
        Ok(match &mut self.0 {
            Some(last) => &last.3,
            empty => {
                let found = find(&shard_name(place.shard, place.shard_id))?;
                &empty.insert((place.shards_dir.to_owned(), place.shard.map(str::to_owned), place.shard_id, found)).3
            }
        })
    }
}

/// Packs places as cells, and introduces their shards to the reader once they have passed the access rules.
pub(crate) struct CellsBuilder<'a> {
    reader: &'a BlobReader,
    root: Location,
    access: &'a Access,
    shard_key: LastShard<u64>,
    cells: LargeBinaryBuilder,
}

impl<'a> CellsBuilder<'a> {
    pub fn new(reader: &'a BlobReader, root: &Location, access: &'a Access, rows: usize) -> Self {
        let cells = LargeBinaryBuilder::with_capacity(rows, rows * MEMBER_CELL_BYTES);
        Self { reader, root: root.clone(), access, shard_key: LastShard::new(), cells }
    }

    pub(super) fn set_root(&mut self, root: Location) {
        (self.root, self.shard_key) = (root, LastShard::new());
    }
}

impl PlaceSink for CellsBuilder<'_> {
    fn push(&mut self, place: Option<Place<'_>>) -> Result<()> {
        let Some(place) = place else {
            self.cells.append_null();
            return Ok(());
        };
        let shard = *self.shard_key.get(&place, |name| {
            let shard = self.access.shard(&self.root, place.shards_dir, name);
            Ok(self.reader.introduce(shard.map_err(|error| error.at(format_args!("sample {}", place.sample_id)))?))
        })?;
        let (sample_id, offset, length) = (place.sample_id as u64, place.offset as u64, place.length as u64);
        self.cells.append_value(Member { sample_id, shard, offset, length, name_hash: place.name_hash }.pack());
        Ok(())
    }

    fn finish(mut self) -> ArrayRef {
        Arc::new(self.cells.finish())
    }
}
