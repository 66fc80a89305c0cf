//! The first pass over a tar: its fields and their types, its number of samples, and whether each is in one piece.

use ferrosql_dataset::{Edition, Error, ErrorKind, Location, OpenFile, Result};
use xxhash_rust::xxh3::xxh3_128;

use super::archive::Archive;
use super::input::Input;
use super::{is_reserved, key_and_field};
use crate::formats::text::quoted;
use crate::import::fields::Fields;
use crate::import::tally::Tally;
use crate::paths::{Found, folder_and_name, is_clutter};

/// Each takes 16 bytes here.
const MAX_MEMBERS: usize = 16_000_000;
/// What a scan may hold to bring together the members of samples that are not in one piece.
const MAX_INDEX_BYTES: usize = 400 << 20;
const INDEX_BYTES_PER_MEMBER: usize = 130;

#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Shard {
    #[serde(with = "ferrosql_dataset::wire::location")]
    pub path: Location,
    pub edition: Edition,
    pub is_plain: bool,
    /// Whether the members of some sample are not adjacent.
    pub is_scattered: bool,
    pub samples: usize,
}

pub(super) struct Survey {
    pub shard: Shard,
    pub fields: Fields,
    /// Files that belong to no sample, having no extension or lying in a hidden folder.
    pub strays: Tally,
    pub is_closed: bool,
}

/// The most memory that `survey` needs for a plain tar.
pub(super) fn memory_for(tar: &Found) -> usize {
    let ahead = if tar.location.is_remote() { tar.size.min(OpenFile::READ_AHEAD_BYTES) } else { 0 };
    (tar.size / 512).min(MAX_MEMBERS as u64) as usize * size_of::<u128>() + ahead as usize
}

/// A hash of the key, with the field in its lowest byte.
fn mark(key: &str, field: usize) -> u128 {
    xxh3_128(key.as_bytes()) << 8 | field as u128
}

/// Whether nobody would miss the member.
fn is_unwanted(name: &str) -> bool {
    is_clutter(folder_and_name(name).1) || name.split('/').any(is_reserved)
}

pub(super) fn survey(path: &Location, mut fields: Fields) -> Result<Survey> {
    let mut archive = Archive::new(Input::open(path)?);
    let (mut marks, mut index_bytes, mut strays) = (Vec::new(), 0, Tally::default());
    while let Some(member) = archive.next()? {
        let Some((key, field)) = key_and_field(&member.name) else {
            strays.add(usize::from(!is_unwanted(&member.name)), || format!("{} in {path}", quoted(&member.name)));
            continue;
        };
        let number = fields.find_or_add(field)?;
        let field = &mut fields.known[number];
        if !field.kind.is_blob() {
            let text = archive.input.member(member.size).and_then(|bytes| field.read_text(bytes, member.size));
            text.and_then(|text| field.note(&text)).map_err(|error| error.at(quoted(&member.name)))?;
        }
        if marks.len() == MAX_MEMBERS {
            return Err(too_large(format_args!("it has more than {MAX_MEMBERS} members")));
        }
        marks.push(mark(key, number));
        index_bytes += INDEX_BYTES_PER_MEMBER + key.len();
    }

    let is_same_key = |a: &u128, b: &u128| a >> 8 == b >> 8;
    let pieces = marks.chunk_by(is_same_key).count();
    marks.sort_unstable();
    if let Some(pair) = marks.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(repeated(path, pair[0], &fields)?);
    }
    let mut samples = 0;
    for sample in marks.chunk_by(is_same_key) {
        fields.note_together(sample.iter().map(|&mark| usize::from(mark as u8)));
        samples += 1;
    }
    let is_scattered = samples != pieces;
    if is_scattered && index_bytes > MAX_INDEX_BYTES {
        let count = marks.len();
        return Err(too_large(format_args!("it has {count} members, and those of one sample are not adjacent")));
    }
    let (edition, is_plain) = (archive.input.file.edition.clone(), archive.input.is_plain());
    let shard = Shard { path: path.clone(), edition, is_plain, is_scattered, samples };
    Ok(Survey { shard, fields, strays, is_closed: archive.is_closed })
}

fn too_large(why: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("{why}; split it into smaller tars, made with --sort=name"))
}

/// Finds the name again, which a mark does not keep.
fn repeated(path: &Location, wanted: u128, fields: &Fields) -> Result<Error> {
    let mut archive = Archive::new(Input::open(path)?);
    while let Some(member) = archive.next()? {
        if key_and_field(&member.name).and_then(|(key, field)| Some(mark(key, fields.find(field)?))) == Some(wanted) {
            return Ok(Error::argument(format_args!("it holds the member {} twice", quoted(&member.name))));
        }
    }
    Ok(super::changed())
}
