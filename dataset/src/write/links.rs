//! Pointing at blobs where they lie.

use std::collections::HashMap;
use std::sync::Arc;

use super::content::Content;
use super::frames::Place;
use crate::blob::{Member, name_hash};
use crate::manifest::SHARDS_DIR;
use crate::{BlobReader, Error, Location, Result};

/// Enough of a blob to tell what it is.
const SNIFFED_BYTES: u64 = 1024;

pub(super) fn not_in_a_tar(column: &str) -> Error {
    Error::argument(format_args!(
        "column '{column}' cannot be linked: it holds bytes, and not members of an uncompressed tar. Select a \
         dataset's blobs unchanged (from another engine, with refs => true), or write without link"
    ))
}

pub(super) struct Links {
    reader: Arc<BlobReader>,
    /// From the folder of shards.
    pub names: Vec<String>,
    pub shards: Vec<Location>,
    /// By the reader's key.
    numbers: HashMap<u64, u32>,
    last: Option<(u64, u32)>,
}

impl Links {
    pub fn new(reader: Arc<BlobReader>) -> Self {
        Self { reader, names: Vec::new(), shards: Vec::new(), numbers: HashMap::new(), last: None }
    }

    pub fn place(&mut self, root: &Location, basename: &str, member: &Member) -> Result<Place> {
        let shard = match self.last.filter(|(key, _)| *key == member.shard) {
            Some((_, number)) => number,
            None => self.number(root, member)?,
        };
        self.last = Some((member.shard, shard));
        let name_hash = Some(member.name_hash).filter(|&hash| hash != name_hash(basename.as_bytes()));
        Ok(Place { shard, offset: member.offset as i64, length: member.length as i64, name_hash })
    }

    pub fn content(&self, member: &Member) -> Result<Option<Content>> {
        Ok(if member.length == 0 { None } else { Content::of(&self.reader.peek(member, SNIFFED_BYTES)?) })
    }

    fn number(&mut self, root: &Location, member: &Member) -> Result<u32> {
        if let Some(&number) = self.numbers.get(&member.shard) {
            return Ok(number);
        }
        let (shard, number) = (self.reader.location(member), self.names.len() as u32);
        let name = root
            .resolve(SHARDS_DIR)?
            .path_to(&shard)
            .filter(|_| root.contains(&shard) || shard.name().ends_with(".tar"));
        let why = "a dataset can point only at files in its own store whose names end in .tar";
        self.names.push(name.ok_or_else(|| Error::argument(format_args!("{shard} cannot be linked: {why}")))?);
        // A link into a shard that is gone or replaced would fail only when it is read.
        self.reader.peek(member, 0)?;
        self.shards.push(shard);
        self.numbers.insert(member.shard, number);
        Ok(number)
    }
}
