//! The map of a page, which leads from a row to its levels and to the bytes of its values.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;
use serde::{Deserialize, Serialize};

use super::hybrid::{self, Runs};
use super::plain;
use super::snappy::Cut;
use crate::take::memory::Weighed;
use crate::take::push_joined;
use crate::{Error, ErrorKind, Result};

/// So many keys at least lie between two of the places from which they can be decoded.
const KEYS_PER_MARK: usize = 256;

/// A repetition level and a definition level, and how often they come in a row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Levels(pub u16, pub u16, pub u32);

/// Levels, with the row and the value that they begin at.
#[derive(Serialize, Deserialize)]
struct Stretch(Levels, u32, u32);

/// Places are in the page's decompressed data.
#[derive(Serialize, Deserialize)]
pub(super) enum Values {
    Fixed {
        start: u32,
        width: u32,
        count: u32,
    },
    /// Where each value's length lies, and then their end.
    Sized(Vec<u32>),
    /// Into the dictionary. A mark is the number and the place of a run's first key, and the last is their end.
    Keys {
        bits: u8,
        marks: Vec<(u32, u32)>,
    },
}

/// How a part of the data is reached. Places are counted from the start of the page's header.
#[derive(Serialize, Deserialize)]
pub(super) enum Storage {
    Plain {
        start: u32,
    },
    Snappy(Vec<Cut>),
    /// Only by decoding all of it.
    Whole,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PageMap {
    pub rows: u32,
    stretches: Vec<Stretch>,
    pub values: Values,
    pub storage: Storage,
}

impl Weighed for PageMap {
    fn bytes(&self) -> usize {
        let of_values = match &self.values {
            Values::Fixed { .. } => 0,
            Values::Sized(places) => size_of_val(&places[..]),
            Values::Keys { marks, .. } => size_of_val(&marks[..]),
        };
        let of_cuts = if let Storage::Snappy(cuts) = &self.storage { size_of_val(&cuts[..]) } else { 0 };
        size_of::<Self>() + size_of_val(&self.stretches[..]) + of_values + of_cuts
    }
}

/// A page's map, with its storage still to be found.
pub(super) struct Mapped {
    pub map: PageMap,
    pub data: Bytes,
    /// The bytes of the page's body that come before the data, unless that had to be decoded.
    pub skipped: Option<usize>,
}

impl PageMap {
    pub fn of(page: &Page, column: &ColumnDescriptor) -> Result<Mapped> {
        let (body, count) = (page.buffer(), page.num_values() as usize);
        let ([repetitions, definitions], values_start) = level_bytes(page, column)?;
        let (stretches, rows, present) = match page {
            Page::DictionaryPage { .. } => (Vec::new(), 0, count),
            _ => stretches(
                hybrid::levels(repetitions, column.max_rep_level(), count)?,
                hybrid::levels(definitions, column.max_def_level(), count)?,
                column.max_def_level() as u16,
            ),
        };
        // Version 2 compresses only the values.
        let skipped = if matches!(page, Page::DataPageV2 { .. }) { values_start } else { 0 };
        let (data, start) = (body.slice(skipped..), values_start - skipped);
        let (values, data, skipped) = match page.encoding() {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY if page.is_data_page() && present > 0 => {
                (keys(&data, start, present)?, data, Some(skipped))
            }
            Encoding::PLAIN | Encoding::PLAIN_DICTIONARY if column.physical_type() != Type::BOOLEAN => {
                (places(&data, start, present, column)?, data, Some(skipped))
            }
            encoding => {
                let data = plain::decoded(column, data.slice(start..), present, encoding)?;
                (places(&data, 0, present, column)?, data, None)
            }
        };
        Ok(Mapped { map: Self { rows, stretches, values, storage: Storage::Whole }, data, skipped })
    }

    pub fn continues_a_row(&self) -> bool {
        self.stretches.first().is_some_and(|Stretch(Levels(repetition, ..), ..)| *repetition > 0)
    }

    /// Adds the levels of one row, and the numbers of its values.
    pub fn select(&self, row: u32, present: u16, levels: &mut Vec<Levels>, values: &mut Vec<Range<u32>>) {
        // Only levels that begin rows can be of more than one.
        let last_row = |Stretch(Levels(repetition, _, count), first, _): &Stretch| {
            first + if *repetition == 0 { count - 1 } else { 0 }
        };
        let own = &self.stretches[self.stretches.partition_point(|stretch| last_row(stretch) < row)..];
        for &Stretch(Levels(repetition, definition, count), first, value) in own.iter().take_while(|at| at.1 <= row) {
            let (value, count) = if repetition == 0 { (value + row - first, 1) } else { (value, count) };
            match levels.last_mut() {
                Some(last) if (last.0, last.1) == (repetition, definition) => last.2 += count,
                _ => levels.push(Levels(repetition, definition, count)),
            }
            if definition == present {
                push_joined(values, value..value + count);
            }
        }
    }
}

impl Values {
    /// Where the values with these numbers lie, unless they are keys or there are fewer.
    pub fn place(&self, numbers: &Range<u32>) -> Option<Range<usize>> {
        match self {
            Self::Fixed { start, width, count } if numbers.end <= *count => {
                Some((start + numbers.start * width) as usize..(start + numbers.end * width) as usize)
            }
            Self::Sized(places) => {
                Some(*places.get(numbers.start as usize)? as usize..*places.get(numbers.end as usize)? as usize)
            }
            _ => None,
        }
    }
}

/// The encoded repetition and definition levels, and where the values start.
fn level_bytes<'a>(page: &'a Page, column: &ColumnDescriptor) -> Result<([&'a [u8]; 2], usize)> {
    let (mut found, mut rest): ([&[u8]; 2], &[u8]) = ([&[]; 2], page.buffer());
    match *page {
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
            let kinds = [(column.max_rep_level(), rep_level_encoding), (column.max_def_level(), def_level_encoding)];
            for (slot, (_, encoding)) in found.iter_mut().zip(kinds).filter(|(_, (max_level, _))| *max_level > 0) {
                if encoding != Encoding::RLE {
                    let message = format!("its levels are in the obsolete encoding {encoding}; write the file anew");
                    return Err(Error::new(ErrorKind::Unsupported, message));
                }
                (*slot, rest) = hybrid::split_sized(rest)?;
            }
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            for (slot, length) in found.iter_mut().zip([rep_levels_byte_len, def_levels_byte_len]) {
                let split = rest.split_at_checked(length as usize);
                (*slot, rest) = split.ok_or_else(|| Error::corrupt("a page ends before its levels do"))?;
            }
        }
        Page::DictionaryPage { .. } => {}
    }
    Ok((found, page.buffer().len() - rest.len()))
}

/// Both kinds of level in one list, with the numbers of rows and of values.
fn stretches(repetitions: Vec<(u16, u32)>, definitions: Vec<(u16, u32)>, present: u16) -> (Vec<Stretch>, u32, usize) {
    let (mut stretches, mut rows, mut values) = (Vec::with_capacity(repetitions.len()), 0u32, 0);
    let (mut definitions, mut definition, mut available) = (definitions.into_iter(), 0, 0);
    for (repetition, mut left) in repetitions {
        while left > 0 {
            if available == 0 {
                (definition, available) = definitions.next().expect("there are as many of each kind");
            }
            let count = left.min(available);
            let first = if repetition == 0 { rows } else { rows.saturating_sub(1) };
            stretches.push(Stretch(Levels(repetition, definition, count), first, values));
            rows = first + if repetition == 0 { count } else { 1 };
            values += if definition == present { count } else { 0 };
            (left, available) = (left - count, available - count);
        }
    }
    (stretches, rows, values as usize)
}

fn places(data: &[u8], start: usize, count: usize, column: &ColumnDescriptor) -> Result<Values> {
    if let Some(width) = plain::fixed_width(column) {
        if count.saturating_mul(width) > data.len() - start {
            return Err(Error::corrupt("a page ends before its values do"));
        }
        return Ok(Values::Fixed { start: start as u32, width: width as u32, count: count as u32 });
    }
    let (mut places, mut rest) = (Vec::with_capacity(count.min(data.len()) + 1), &data[start..]);
    places.push(start as u32);
    for _ in 0..count {
        rest = hybrid::split_sized(rest)?.1;
        places.push((data.len() - rest.len()) as u32);
    }
    Ok(Values::Sized(places))
}

fn keys(data: &[u8], start: usize, count: usize) -> Result<Values> {
    let (&bits, rest) = data[start..].split_first().ok_or_else(|| Error::corrupt("a page has no keys"))?;
    let (mut runs, mut marks, mut seen) = (Runs::new(rest, bits)?, vec![(0, start as u32 + 1)], 0);
    while seen < count {
        seen = count.min(seen + runs.next_run()?.count);
        if seen == count || seen >= marks[marks.len() - 1].0 as usize + KEYS_PER_MARK {
            marks.push((seen as u32, (start + 1 + runs.position) as u32));
        }
    }
    Ok(Values::Keys { bits, marks })
}
