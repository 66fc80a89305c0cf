//! Parts of a page's decompressed data, for as little reading as its codec allows.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::Page;

use super::Leaf;
use super::map::{Mapped, PageMap, Storage};
use super::snappy::{self, Cut};
use crate::Result;
use crate::take::memory::Part;
use crate::take::source::PIECE_BYTES;

/// A smaller page is as quickly read again as its map.
const LEAST_NOTED_BYTES: u64 = 16 << 10;

pub(super) struct PageData<'a> {
    leaf: &'a Leaf<'a>,
    span: Range<u64>,
    pub map: Arc<PageMap>,
    /// The last part that was at hand, and where it starts. Rows are asked for in order, so it often has the next.
    recent: (usize, Bytes),
}

impl Leaf<'_> {
    /// Reads all of a page, and maps it.
    pub(super) fn load(&self, span: &Range<u64>) -> Result<(PageMap, Bytes)> {
        let _room = self.file.memory.admit(span.end - span.start)?;
        let stored = self.file.read(span.clone())?;
        let page = self.decompress(stored.clone())?;
        let Mapped { mut map, data, skipped } = PageMap::of(&page, &self.column)?;
        let is_plain = matches!(page, Page::DataPageV2 { is_compressed: false, .. });
        if let Some(skipped) = skipped.filter(|_| data.len() > PIECE_BYTES) {
            let body = self.header(stored.clone(), stored.len() as u64)?.body;
            let start = body.start + skipped;
            if is_plain || self.chunk.codec == Compression::UNCOMPRESSED {
                map.storage = Storage::Plain { start: start as u32 };
            } else if self.chunk.codec == Compression::SNAPPY
                && let Some(cuts) = snappy::cuts(&stored[start..body.end])
            {
                map.storage =
                    Storage::Snappy(cuts.into_iter().map(|cut| (start as u32 + cut.0, cut.1, cut.2)).collect());
            }
        }
        Ok((map, data))
    }

    pub(super) fn data(&self, span: &Range<u64>) -> Result<PageData<'_>> {
        let (part, mut whole) = (Part::Map(span.start), Bytes::new());
        let find = || {
            let (map, data) = self.load(span)?;
            if matches!(map.storage, Storage::Whole) {
                self.keep_pieces(span, &data);
            }
            whole = data;
            Ok(map)
        };
        let map = match span.end - span.start {
            ..LEAST_NOTED_BYTES => self.file.remembered(part, find)?,
            _ => self.file.noted(part, span, find)?,
        };
        Ok(PageData { leaf: self, span: span.clone(), map, recent: (0, whole) })
    }

    /// As copies, so that the pieces in use can stay in memory without the others.
    fn keep_pieces(&self, span: &Range<u64>, data: &[u8]) {
        for (number, piece) in data.chunks(PIECE_BYTES).enumerate() {
            self.file
                .memory
                .pages
                .insert(self.file.key(Part::Piece(span.start, number)), Bytes::copy_from_slice(piece));
        }
    }
}

impl PageData<'_> {
    /// Adds the data at `range` to `out`.
    pub fn append(&mut self, mut range: Range<usize>, out: &mut Vec<u8>) -> Result<()> {
        while !range.is_empty() {
            let (start, bytes) = &self.recent;
            if let Some(rest) = range.start.checked_sub(*start).and_then(|at| bytes.get(at..))
                && !rest.is_empty()
            {
                let part = &rest[..rest.len().min(range.len())];
                out.extend(part);
                range.start += part.len();
                continue;
            }
            self.recent = match &self.map.storage {
                Storage::Plain { start } => {
                    let start = self.span.start + u64::from(*start);
                    return self.leaf.file.append(start + range.start as u64..start + range.end as u64, out);
                }
                Storage::Snappy(cuts) => {
                    let first = cuts.partition_point(|cut| cut.1 as usize <= range.start) - 1;
                    if let Some(stored) = snappy::literal(cuts[first], cuts[first + 1]) {
                        let start = self.span.start + u64::from(stored) + (range.start - cuts[first].1 as usize) as u64;
                        let length = range.end.min(cuts[first + 1].1 as usize) - range.start;
                        self.leaf.file.append(start..start + length as u64, out)?;
                        range.start += length;
                        continue;
                    }
                    self.decompressed(cuts, first, &range)?
                }
                Storage::Whole => self.piece_or_whole(range.start)?,
            };
            if range.start >= self.recent.0 + self.recent.1.len() {
                return Err(crate::Error::corrupt("a page is shorter than it was"));
            }
        }
        Ok(())
    }

    /// All of a long range, or the piece in which a short one starts, which is kept for its other rows.
    fn decompressed(&self, cuts: &[Cut], first: usize, range: &Range<usize>) -> Result<(usize, Bytes)> {
        let (file, page) = (self.leaf.file, self.span.start);
        let up_to = |last: usize| {
            let stored = page + u64::from(cuts[first].0)..page + u64::from(cuts[last].0);
            snappy::between(cuts[first], cuts[last], |stream| file.append(stored, stream)).map(Bytes::from)
        };
        let bytes = if range.len() > PIECE_BYTES / 2 {
            up_to(cuts.partition_point(|cut| (cut.1 as usize) < range.end))
        } else {
            file.kept(Part::Piece(page, first), || up_to(first + 1))
        };
        Ok((cuts[first].1 as usize, bytes?))
    }

    fn piece_or_whole(&self, position: usize) -> Result<(usize, Bytes)> {
        let (file, number) = (self.leaf.file, position / PIECE_BYTES);
        if let Some(piece) = file.memory.pages.get(&file.key(Part::Piece(self.span.start, number))) {
            return Ok((number * PIECE_BYTES, piece));
        }
        let (_, data) = self.leaf.load(&self.span)?;
        self.leaf.keep_pieces(&self.span, &data);
        Ok((0, data))
    }
}
