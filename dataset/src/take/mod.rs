//! Rows of Parquet and Arrow files by their numbers, read where they lie. Errors leave it to the caller to name the file.

mod arrow;
mod memory;
mod parquet;
mod source;
mod spread;

use ::arrow::array::ArrayRef;

pub use self::source::Source;
pub use self::spread::spread;
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Parquet,
    /// An IPC file or stream.
    Arrow,
}

/// What a file's metadata says of it.
#[derive(Debug)]
pub struct Survey {
    /// For each of its columns, unless its rows can only be read in order.
    pub columns: Vec<(String, Option<Extent>)>,
    /// A hash of the metadata, which a copy of the file shares.
    pub digest: u64,
}

/// About how much of a column there is, once it is decoded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub rows: u64,
    pub bytes: u64,
}

impl Layout {
    pub fn survey(self, file: &Source) -> Result<Survey> {
        file.reading(|file| match self {
            Self::Parquet => parquet::survey(file),
            Self::Arrow => arrow::survey(file),
        })
    }

    pub fn rows(self, file: &Source) -> Result<u64> {
        file.reading(|file| match self {
            Self::Parquet => parquet::rows(file),
            Self::Arrow => arrow::rows(file),
        })
    }

    /// The values at `rows`, which must ascend, in pieces that follow each other.
    pub fn take(self, file: &Source, column: usize, rows: &[u64]) -> Result<Vec<ArrayRef>> {
        file.reading(|file| match self {
            Self::Parquet => parquet::take(file, column, rows).map(|values| vec![values]),
            Self::Arrow => arrow::take(file, column, rows),
        })
    }
}

/// Cuts ascending `rows` where the parts that hold them do. `starts` has each part's first row, and then their end.
fn by_part<'a>(starts: &[u64], mut rows: &'a [u64]) -> Result<Vec<(usize, &'a [u64])>> {
    let mut parts = Vec::new();
    while let Some(first) = rows.first() {
        let next = starts.partition_point(|start| start <= first);
        let end = starts.get(next).ok_or_else(|| crate::Error::corrupt(format_args!("it has no row {first}")))?;
        let (own, rest) = rows.split_at(rows.partition_point(|row| row < end));
        parts.push((next - 1, own));
        rows = rest;
    }
    Ok(parts)
}

/// Adds `range` to ascending `ranges`, as part of the last where it follows that directly.
fn push_joined<T: Copy + PartialEq>(ranges: &mut Vec<std::ops::Range<T>>, range: std::ops::Range<T>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}

#[cfg(test)]
mod tests;
