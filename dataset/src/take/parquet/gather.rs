//! Cutting rows out of a chunk's pages.

use std::ops::Range;

use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;

use super::data::PageData;
use super::hybrid::{Runs, write_levels};
use super::map::{Levels, Values};
use super::pages::PageAt;
use super::{Leaf, plain};
use crate::take::memory::Part;
use crate::take::{push_joined, spread};
use crate::{Error, Result};

fn no_such_value() -> Error {
    Error::corrupt("a page names a value that its dictionary does not have")
}

/// Some rows of a page.
pub(super) struct Excerpt {
    pub levels: Vec<Levels>,
    /// The body of a plain page that holds just them.
    body: Vec<u8>,
    values_start: usize,
}

impl Excerpt {
    pub fn values(&self) -> &[u8] {
        &self.body[self.values_start..]
    }

    pub fn into_page(self) -> Page {
        plain::page_of(self.body.into(), self.levels.iter().map(|levels| levels.2 as usize).sum(), Encoding::PLAIN)
    }
}

impl Leaf<'_> {
    /// `rows` must ascend.
    pub(super) fn gather(&self, rows: &[u64]) -> Result<Vec<Excerpt>> {
        let pages = self.pages()?;
        let (mut wanted, mut rest, mut rows) = (Vec::new(), &pages.data[..], rows);
        while let Some(first) = rows.first()
            && let Some((page, later)) = rest[rest.partition_point(|page| page.rows.end <= *first)..].split_first()
        {
            wanted.push((page, &rows[..rows.partition_point(|row| *row < page.rows.end)]));
            let next = later.first().map_or(u64::MAX, |next| next.rows.start);
            (rest, rows) = (later, &rows[rows.partition_point(|row| *row < next)..]);
        }
        spread(&wanted, self.file.is_remote(), |(page, rows)| self.cut(page, pages.dictionary.as_ref(), rows))
    }

    fn cut(&self, at: &PageAt, dictionary: Option<&Range<u64>>, rows: &[u64]) -> Result<Excerpt> {
        let mut page = self.data(&at.span)?;
        let map = std::sync::Arc::clone(&page.map);
        if u64::from(map.rows) != at.rows.end - at.rows.start {
            return Err(Error::corrupt(format_args!("the page of rows {:?} holds {} rows", at.rows, map.rows)));
        }
        let (mut levels, mut values, mut out) = (Vec::new(), Vec::new(), Vec::new());
        let (deepest, present) = (self.column.max_rep_level(), self.column.max_def_level());
        for row in rows {
            map.select((row - at.rows.start) as u32, present as u16, &mut levels, &mut values);
        }
        write_levels(levels.iter().map(|&Levels(repetition, _, count)| (repetition, count)), deepest, &mut out);
        write_levels(levels.iter().map(|&Levels(_, definition, count)| (definition, count)), present, &mut out);
        let values_start = out.len();
        match &map.values {
            Values::Keys { .. } if values.is_empty() => {}
            Values::Keys { bits, marks } => {
                let keys = keys(&mut page, *bits, marks, &values)?;
                self.look_up(dictionary.ok_or_else(no_such_value)?, &keys, &mut out)?;
            }
            _ => copy(&mut page, &values, &mut out)?,
        }
        if self.column.physical_type() == Type::BOOLEAN {
            plain::pack_flags(&mut out, values_start);
        }
        Ok(Excerpt { levels, body: out, values_start })
    }

    /// A dictionary of numbers is wanted all over, and is kept whole. One of texts or photos is read in parts.
    fn look_up(&self, dictionary: &Range<u64>, keys: &[u32], out: &mut Vec<u8>) -> Result<()> {
        let whole = || self.file.kept(Part::Dictionary(dictionary.start), || Ok(self.load(dictionary)?.1));
        match plain::fixed_width(&self.column) {
            Some(2) => look_up_numbers::<2>(&whole()?, keys, out),
            Some(4) => look_up_numbers::<4>(&whole()?, keys, out),
            Some(8) => look_up_numbers::<8>(&whole()?, keys, out),
            _ => {
                let mut values = Vec::new();
                keys.iter().for_each(|&key| push_joined(&mut values, key..key.saturating_add(1)));
                copy(&mut self.data(dictionary)?, &values, out)
            }
        }
    }
}

fn look_up_numbers<const WIDTH: usize>(dictionary: &[u8], keys: &[u32], out: &mut Vec<u8>) -> Result<()> {
    let (numbers, start) = (dictionary.as_chunks::<WIDTH>().0, out.len());
    out.resize(start + keys.len() * WIDTH, 0);
    for (slot, &key) in out[start..].as_chunks_mut().0.iter_mut().zip(keys) {
        *slot = *numbers.get(key as usize).ok_or_else(no_such_value)?;
    }
    Ok(())
}

fn copy(page: &mut PageData<'_>, values: &[Range<u32>], out: &mut Vec<u8>) -> Result<()> {
    let places = values.iter().map(|numbers| page.map.values.place(numbers));
    let places: Vec<_> = places.collect::<Option<_>>().ok_or_else(no_such_value)?;
    out.reserve(places.iter().map(Range::len).sum());
    places.into_iter().try_for_each(|place| page.append(place, out))
}

fn keys(page: &mut PageData<'_>, bits: u8, marks: &[(u32, u32)], values: &[Range<u32>]) -> Result<Vec<u32>> {
    let (mut keys, mut bytes, mut loaded) = (Vec::new(), Vec::new(), 0..0);
    for numbers in values {
        let from = marks.partition_point(|mark| mark.0 <= numbers.start) - 1;
        let to = marks.partition_point(|mark| mark.0 < numbers.end);
        if loaded != (from..to) {
            bytes.clear();
            page.append(marks[from].1 as usize..marks[to].1 as usize, &mut bytes)?;
            loaded = from..to;
        }
        let (mut runs, mut first) = (Runs::new(&bytes, bits)?, marks[from].0 as usize);
        while first < numbers.end as usize {
            let run = runs.next_run()?;
            let within = (numbers.start as usize).saturating_sub(first)..run.count.min(numbers.end as usize - first);
            run.append_values(within, &mut keys);
            first += run.count;
        }
    }
    Ok(keys)
}
