//! Where a chunk's pages lie, and which rows they hold: from its offset index, or else from their headers.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::DecodeResult;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaDataPushDecoder, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};
use serde::{Deserialize, Serialize};

use super::footer::without_groups;
use super::page::Header;
use super::{Leaf, hybrid, snappy};
use crate::take::memory::{Part, Weighed};
use crate::take::spread;
use crate::{Error, Result, limits};

/// Nearly always enough for a header, and for a header with the repetition levels. It grows where it is not.
const HEADER_BYTES: u64 = 1 << 10;
const LEVEL_BYTES: u64 = 8 << 10;
const GROWTH: u64 = 16;
const MOST_HEADER_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct PageAt {
    pub span: Range<u64>,
    /// Those that it has any part of. Without an offset index, a long list may go on over several pages.
    pub rows: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pages {
    pub dictionary: Option<Range<u64>>,
    pub data: Vec<PageAt>,
}

impl Weighed for Pages {
    fn bytes(&self) -> usize {
        size_of_val(&self.data[..])
    }
}

/// How many rows a page has a part of, and whether the first began in an earlier page.
type RowCount = (u64, bool);

impl Leaf<'_> {
    pub(super) fn pages(&self) -> Result<Arc<Pages>> {
        let (part, checked) = (Part::Pages(self.chunk.span.start), |pages| self.checked(pages));
        match &self.chunk.offset_index {
            Some(index) => self.file.remembered(part, || self.listed(index.clone()).and_then(checked)),
            None => self.file.noted(part, &self.chunk.span, || self.walked().and_then(checked)),
        }
    }

    fn checked(&self, mut pages: Pages) -> Result<Pages> {
        let within = |span: &Range<u64>| {
            self.chunk.span.start <= span.start && span.start < span.end && span.end <= self.chunk.span.end
        };
        let is_sound = pages.data.iter().all(|page| within(&page.span) && page.rows.start <= page.rows.end);
        pages.data.retain(|page| !page.rows.is_empty());
        match pages.data.first().zip(pages.data.last()) {
            Some((first, last)) if is_sound && first.rows.start == 0 && last.rows.end == self.rows => Ok(pages),
            _ => {
                Err(Error::corrupt(format_args!("its pages do not hold the {} rows that the footer gives", self.rows)))
            }
        }
    }

    /// The library reads the indexes of all chunks at once, so it is shown a file that has only this one.
    fn listed(&self, index: Range<u64>) -> Result<Pages> {
        let root = Type::group_type_builder("schema").with_fields(vec![self.column.self_type_ptr()]).build()?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let chunk = ColumnChunkMetaData::builder(schema.column(0))
            .set_offset_index_offset(Some(index.start as i64))
            .set_offset_index_length(Some((index.end - index.start) as i32));
        let group = RowGroupMetaData::builder(Arc::clone(&schema)).add_column_metadata(chunk.build()?).build()?;
        let footer = without_groups(schema).into_builder().add_row_group(group).build();
        let mut decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(self.file.size(), footer)?
            .with_column_index_policy(PageIndexPolicy::Skip)
            .with_offset_index_policy(PageIndexPolicy::Optional);
        let bytes = self.file.read(index.clone())?;
        limits::check_offset_index(&bytes)?;
        decoder.push_range(index, bytes)?;
        let DecodeResult::Data(footer) = decoder.try_decode()? else { return self.walked() };
        let Some(groups) = footer.offset_index() else { return self.walked() };
        let listed = groups[0][0].page_locations();
        let ends = listed.iter().skip(1).map(|next| next.first_row_index as u64).chain([self.rows]);
        let data: Vec<PageAt> = (listed.iter().zip(ends))
            .map(|(page, end)| PageAt {
                span: page.offset as u64..(page.offset as u64).saturating_add(page.compressed_page_size as u64),
                rows: page.first_row_index as u64..end,
            })
            .collect();
        let dictionary = data.first().map(|first| self.chunk.span.start..first.span.start);
        Ok(Pages { dictionary: dictionary.filter(|span| !span.is_empty()), data })
    }

    fn walked(&self) -> Result<Pages> {
        let (mut position, mut dictionary, mut found) = (self.chunk.span.start, None, Vec::new());
        let is_repeated = self.column.max_rep_level() > 0;
        while position < self.chunk.span.end {
            let (header, start) = self.header_at(position, if is_repeated { LEVEL_BYTES } else { HEADER_BYTES })?;
            let span = position..position + header.body.end as u64;
            position = span.end;
            let levels = header.about.num_levels.unwrap_or(0);
            match header.about.num_rows.or(Some(levels).filter(|&levels| !is_repeated || levels == 0)) {
                _ if header.about.is_dict => dictionary = Some(span),
                Some(rows) => found.push((span, Some((rows as u64, false)))),
                None => found.push((span, self.count_rows(&start[header.body.start..], levels))),
            }
        }
        // Where the start of a page did not tell, all of it has to be read.
        let counts = spread(&found, self.file.is_remote(), |(span, count)| match count {
            Some(count) => Ok(*count),
            None => self.data(span).map(|page| (page.map.rows.into(), page.map.continues_a_row())),
        })?;
        let (mut data, mut end) = (Vec::new(), 0u64);
        for ((span, _), (rows, continues)) in found.into_iter().zip(counts) {
            let first = end.checked_sub(continues.into()).ok_or_else(|| Error::corrupt("it begins inside a row"))?;
            end = first.saturating_add(rows);
            data.push(PageAt { span, rows: first..end });
        }
        Ok(Pages { dictionary, data })
    }

    fn header_at(&self, position: u64, mut length: u64) -> Result<(Header, Bytes)> {
        let room = self.chunk.span.end - position;
        loop {
            let start = self.file.read(position..position + length.min(room))?;
            match self.header(start.clone(), room) {
                Err(_) if length < room.min(MOST_HEADER_BYTES) => length *= GROWTH,
                header => return header.map(|header| (header, start)),
            }
        }
    }

    /// From the repetition levels with which a page of version 1 begins, if `start` holds them all.
    fn count_rows(&self, start: &[u8], levels: usize) -> Option<RowCount> {
        let start = match self.chunk.codec {
            Compression::UNCOMPRESSED => start.to_vec(),
            Compression::SNAPPY => snappy::start_of(start),
            _ => return None,
        };
        let repetitions =
            hybrid::levels(hybrid::split_sized(&start).ok()?.0, self.column.max_rep_level(), levels).ok()?;
        let begun: u64 = repetitions.iter().filter(|(level, _)| *level == 0).map(|(_, count)| u64::from(*count)).sum();
        let continues = repetitions.first()?.0 > 0;
        Some((begun + u64::from(continues), continues))
    }
}
