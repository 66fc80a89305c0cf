//! Which format a file has, going by its name or else by its first bytes.

use std::io::Read;

use ferrosql_dataset::{Error, OpenFile, Result};

use crate::formats::unpack::unpacked;
use crate::paths::{Wanted, stem_and_extension};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    Parquet,
    /// The IPC file format, which is also Feather's, and the IPC stream format.
    Arrow,
    /// With any separator.
    Csv,
    /// Objects, on lines of their own or in an array.
    Json,
    /// A row for each line.
    Text,
}

macro_rules! extensions {
    ($($format:ident: $($extension:literal)*;)*) => {
        const EXTENSIONS: &[(&str, Format)] = &[$($(($extension, Format::$format),)*)*];
        const ENDINGS: &[&str] = &[$($(
            concat!(".", $extension),
            concat!(".", $extension, ".gz"),
            concat!(".", $extension, ".gzip"),
            concat!(".", $extension, ".zst"),
            concat!(".", $extension, ".zstd"),
        )*)*];
    };
}

extensions! {
    Parquet: "parquet" "parq" "pq";
    Arrow: "arrow" "arrows" "feather" "ipc";
    Csv: "csv" "tsv" "tab" "psv";
    Json: "json" "jsonl" "ndjson";
    Text: "txt" "text";
}

pub(crate) const TABLE_FILES: Wanted = Wanted { what: "Parquet, Arrow, CSV, JSON or text files", endings: ENDINGS };

/// In lower case, and without that of a compression.
pub(super) fn extension(name: &str) -> String {
    let name = name.to_lowercase();
    match stem_and_extension(&name) {
        (stem, "gz" | "gzip" | "zst" | "zstd") => stem_and_extension(stem).1,
        (_, extension) => extension,
    }
    .to_owned()
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Arrow => "arrow",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Text => "text",
        }
    }

    pub(super) fn of_extension(extension: &str) -> Option<Self> {
        EXTENSIONS.iter().find(|(known, _)| *known == extension).map(|(_, format)| *format)
    }

    pub fn of_name(name: &str) -> Option<Self> {
        Self::of_extension(&extension(name))
    }

    pub(super) fn of_content(file: &OpenFile) -> Result<Self> {
        let mut start = Vec::new();
        unpacked(file)?.take(64).read_to_end(&mut start)?;
        match start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).trim_ascii_start() {
            [b'P', b'A', b'R', b'1', ..] => Ok(Self::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xff, 0xff, 0xff, 0xff, ..] => Ok(Self::Arrow),
            [b'{' | b'[', ..] => Ok(Self::Json),
            _ => Err(Error::argument(
                "neither its name nor its first bytes tell its format; give one, as in read_files(path, format => 'csv')",
            )),
        }
    }
}
