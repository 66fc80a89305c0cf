//! The second pass over a tar: its members, put together as samples.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use ferrosql_dataset::blob::ListedTar;
use ferrosql_dataset::{Error, ErrorKind, Result};
use indexmap::IndexMap;

use super::archive::{Archive, Member};
use super::input::Input;
use super::survey::Shard;
use super::{changed, key_and_field};
use crate::formats::text::quoted;
use crate::import::fields::{Fields, Part, Value};

/// The blobs of a sample in a compressed tar are held whole, several times over on their way to a writer.
const MAX_SAMPLE_BYTES: u64 = 128 << 20;

/// Takes a sample's key and parts.
pub(super) type Take<'a> = &'a mut dyn FnMut(&str, Vec<Part>) -> Result<()>;

pub(super) struct Samples<'a> {
    pub shard: &'a Shard,
    /// For a plain tar, whose blobs are given as cells.
    pub listed: Option<ListedTar>,
    pub fields: &'a Fields,
    /// For each field, whether the query uses it.
    pub needed: &'a [bool],
}

/// A part of a sample whose other members are yet to come.
enum Waiting {
    Cell(Box<[u8]>),
    /// Its offset and size: in the tar if that is plain, and else in a temporary file.
    Stored(u64, u64),
}

trait Store: Read + Seek {}

impl<T: Read + Seek> Store for T {}

impl Samples<'_> {
    /// Samples come in the order of their first members.
    pub fn read(&self, take: Take<'_>) -> Result<()> {
        let archive = Archive::new(Input::open(&self.shard.path)?);
        match (archive.input.file.edition == self.shard.edition, self.shard.is_scattered) {
            (false, _) => Err(changed()),
            (true, false) => self.adjacent(archive, take),
            (true, true) => self.scattered(archive, take),
        }
    }

    /// The key of a member that belongs to a sample, and its field if that is needed.
    fn place<'m>(&self, member: &'m Member) -> Result<Option<(&'m str, Option<usize>)>> {
        let Some((key, field)) = key_and_field(&member.name) else { return Ok(None) };
        let field = self.fields.find(field).ok_or_else(changed)?;
        Ok(Some((key, self.needed[field].then_some(field))))
    }

    fn cell(&self, row: usize, key: &str, field: usize, member: &Member) -> Option<Vec<u8>> {
        let tar = self.listed.filter(|_| self.fields.known[field].kind.is_blob())?;
        Some(tar.cell(row as u64, key, &member.header, member.offset, member.size))
    }

    fn adjacent(&self, mut archive: Archive, take: Take<'_>) -> Result<()> {
        let (mut current, mut parts, mut row, mut held) = (String::new(), Vec::new(), 0, 0);
        while let Some(member) = archive.next()? {
            let Some((key, field)) = self.place(&member)? else { continue };
            if key != current {
                if !current.is_empty() {
                    take(&current, std::mem::take(&mut parts))?;
                    (row, held) = (row + 1, 0);
                }
                key.clone_into(&mut current);
            }
            let Some(field) = field else { continue };
            let value = match (self.cell(row, key, field, &member), &self.fields.known[field]) {
                (Some(cell), _) => Value::Blob(cell),
                (None, blob) if blob.kind.is_blob() => {
                    hold(&mut held, member.size, key)?;
                    Value::Blob(archive.input.read_bytes(member.size)?)
                }
                (None, text) => Value::Text(text.read_text(archive.input.member(member.size)?, member.size)?),
            };
            parts.push(Part { field, value });
        }
        if current.is_empty() { Ok(()) } else { take(&current, parts) }
    }

    fn scattered(&self, mut archive: Archive, take: Take<'_>) -> Result<()> {
        let mut spool = (!self.shard.is_plain).then(tempfile::tempfile).transpose()?.map(BufWriter::new);
        let (mut keys, mut waiting, mut spooled) = (IndexMap::<Box<str>, ()>::new(), Vec::new(), 0);
        while let Some(member) = archive.next()? {
            let Some((key, field)) = self.place(&member)? else { continue };
            let row = keys.get_index_of(key).unwrap_or_else(|| keys.insert_full(key.into(), ()).0);
            let Some(field) = field else { continue };
            let part = match (self.cell(row, key, field, &member), &mut spool) {
                (Some(cell), _) => Waiting::Cell(cell.into()),
                (None, None) => Waiting::Stored(member.offset, member.size),
                (None, Some(spool)) => {
                    spooled += io::copy(&mut archive.input.member(member.size)?, spool)?;
                    Waiting::Stored(spooled.saturating_sub(member.size), member.size)
                }
            };
            waiting.push((row as u32, field as u8, part));
        }
        let mut store: Box<dyn Store> = match spool {
            Some(mut spool) => Box::new(spool.flush().map(|()| spool.into_parts().0)?),
            None => Box::new(archive.input.file.reader()),
        };
        waiting.sort_unstable_by_key(|(row, ..)| *row);
        let mut waiting = waiting.into_iter().peekable();
        for (row, key) in keys.keys().enumerate() {
            let (mut parts, mut held) = (Vec::new(), 0);
            while let Some((_, field, part)) = waiting.next_if(|(of, ..)| *of as usize == row) {
                let field = usize::from(field);
                let value = match part {
                    Waiting::Cell(cell) => Value::Blob(cell.into()),
                    Waiting::Stored(offset, size) => {
                        hold(&mut held, size, key)?;
                        self.stored(store.as_mut(), field, offset, size)?
                    }
                };
                parts.push(Part { field, value });
            }
            take(key, parts)?;
        }
        Ok(())
    }

    fn stored(&self, store: &mut dyn Store, field: usize, offset: u64, size: u64) -> Result<Value> {
        let (field, mut bytes) = (&self.fields.known[field], vec![0; size as usize]);
        store.seek(SeekFrom::Start(offset))?;
        store.read_exact(&mut bytes)?;
        Ok(if field.kind.is_blob() { Value::Blob(bytes) } else { Value::Text(field.read_text(&bytes[..], size)?) })
    }
}

fn hold(held: &mut u64, size: u64, key: &str) -> Result<()> {
    *held = held.saturating_add(size);
    if *held > MAX_SAMPLE_BYTES {
        let (key, most) = (quoted(key), MAX_SAMPLE_BYTES >> 20);
        let message = format!("the sample {key} has over {most} MiB, too much for a compressed tar; unpack it first");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}
