//! The fields of samples that are made of files: what follows the sample's name, as `jpg` or `seg.png` does.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use ferrosql_dataset::{Error, Result};
use flate2::read::MultiGzDecoder;
use indexmap::IndexMap;

use super::kind::Kind;
use crate::formats::json::Shape;
use crate::formats::text::{self, quoted};

/// A field's number fits in a byte.
const MAX_FIELDS: usize = 256;
/// Parsed JSON is many times larger than its text, and several threads parse at once.
const MAX_TEXT_BYTES: u64 = 8 << 20;

/// One field of one sample.
pub(super) struct Part {
    pub field: usize,
    pub value: Value,
}

pub(super) enum Value {
    /// Bytes, or a cell.
    Blob(Vec<u8>),
    Text(String),
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Field {
    pub kind: Kind,
    /// The name that it would like for its column.
    pub column: String,
    /// Whether it is JSON whose keys would like to be columns.
    pub spreads: bool,
    pub shape: Shape,
    /// Whether some sample has another blob that would like the same column.
    pub is_crowded: bool,
    /// Whether any sample has it in the end. A metadata row may give a file another field.
    pub is_used: bool,
    is_gzipped: bool,
}

impl Field {
    fn new(name: &str, raw: &[String]) -> Self {
        let (plain, is_gzipped) = name.strip_suffix(".gz").map_or((name, false), |plain| (plain, true));
        let (prefix, extension) = plain.rsplit_once('.').unwrap_or(("", plain));
        let usual = Kind::of_extension(extension);
        let is_raw = if usual.is_blob() { is_gzipped } else { raw.iter().any(|raw| raw == extension || raw == name) };
        let kind = if is_raw { Kind::Other } else { usual };
        let of_kind = match kind {
            Kind::Image => "image",
            Kind::Audio => "audio",
            Kind::Video => "video",
            Kind::Class if extension != "cls2" => "label",
            Kind::Text if extension == "txt" => "text",
            _ => extension,
        };
        let column = match prefix.bytes().next() {
            _ if is_raw => name.to_owned(),
            None => of_kind.to_owned(),
            Some(b'0'..=b'9') => format!("{of_kind}_{prefix}"),
            Some(_) => prefix.to_owned(),
        };
        let (column, spreads) = (column.replace('.', "_"), kind == Kind::Json && prefix.is_empty());
        Self { kind, column, spreads, shape: Shape::Null, is_crowded: false, is_used: false, is_gzipped }
    }

    /// Reads a field that is no blob. `size` is about how much `input` holds.
    pub fn read_text(&self, input: impl Read, size: u64) -> Result<String> {
        let mut bytes = Vec::with_capacity(size.min(MAX_TEXT_BYTES) as usize + 1);
        if self.is_gzipped {
            let unpacked = MultiGzDecoder::new(input).take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes);
            unpacked.map_err(|error| with_advice(Error::corrupt(error)))?;
        } else {
            input.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes)?;
        }
        if bytes.len() as u64 > MAX_TEXT_BYTES {
            return Err(with_advice(Error::argument(format_args!("it has over {} MiB of text", MAX_TEXT_BYTES >> 20))));
        }
        Ok(text::decode(&bytes).map_err(with_advice)?.into_owned())
    }

    /// Widens the field's type to hold this value too.
    pub fn note(&mut self, text: &str) -> Result<()> {
        match (self.kind, text.trim()) {
            (Kind::Json | Kind::Class, "") => {}
            (Kind::Json, _) => self.shape.add_text(text).map_err(with_advice)?,
            (Kind::Class, class) => {
                self.shape.merge(class.parse().map_or(Shape::Text, |class| Shape::Integer(class, class)))
            }
            _ => self.shape.merge(Shape::Text),
        }
        Ok(())
    }

    /// Values that have been noted.
    pub fn column<'a>(&self, texts: impl ExactSizeIterator<Item = Option<&'a str>>) -> Result<ArrayRef> {
        let trimmed = |text: Option<&'a str>| text.map(str::trim).filter(|text| !text.is_empty());
        match self.kind {
            Kind::Json => self.shape.column(texts.map(trimmed)).map_err(with_advice),
            Kind::Class => Ok(Arc::new(texts.map(trimmed).collect::<StringArray>())),
            _ => Ok(Arc::new(texts.collect::<StringArray>())),
        }
    }
}

fn with_advice(error: Error) -> Error {
    Error::new(error.kind(), format_args!("{error}; to keep such files as blobs, give their extension as raw"))
}

/// The fields met so far, by their names in lower case, numbered in that order.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Fields {
    #[serde(with = "ferrosql_dataset::wire::pairs")]
    pub known: IndexMap<String, Field>,
    raw: Vec<String>,
}

impl Fields {
    pub fn new(raw: &[String]) -> Self {
        Self { known: IndexMap::new(), raw: raw.to_vec() }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.known.get_index_of(name).or_else(|| self.known.get_index_of(&name.to_lowercase()))
    }

    pub fn find_or_add(&mut self, name: &str) -> Result<usize> {
        if let Some(number) = self.find(name) {
            return Ok(number);
        }
        if self.known.len() == MAX_FIELDS {
            return Err(Error::argument(format_args!(
                "there are more than {MAX_FIELDS} different extensions, such as {}; in a tar, a sample's name ends \
                 at the first dot",
                quoted(name)
            )));
        }
        let name = name.to_lowercase();
        let field = Field::new(&name, &self.raw);
        Ok(self.known.insert_full(name, field).0)
    }

    /// Notes that one sample has all of these.
    pub fn note_together(&mut self, numbers: impl Iterator<Item = usize> + Clone) {
        for number in numbers.clone() {
            self.known[number].is_used = true;
            let (this, known) = (&self.known[number], &self.known);
            let is_rival = |other: usize| other != number && known[other].column == this.column;
            if !this.is_crowded && numbers.clone().any(|other| known[other].kind.is_blob() && is_rival(other)) {
                self.known[number].is_crowded = true;
            }
        }
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        for (name, field) in other.known {
            let number = self.find_or_add(&name)?;
            self.known[number].shape.merge(field.shape);
            self.known[number].is_crowded |= field.is_crowded;
            self.known[number].is_used |= field.is_used;
        }
        Ok(())
    }
}
