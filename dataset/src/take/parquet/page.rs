//! One page by way of the library, which keeps its parser of headers and its codecs to itself.

use std::io::Cursor;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::Leaf;
use crate::{Error, Result, limits};

/// The start of a page. It learns where the page's body lies from being asked for it.
struct Start {
    bytes: Bytes,
    body: OnceLock<Range<usize>>,
}

impl Length for Start {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl ChunkReader for Start {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(Cursor::new(self.bytes.slice(self.bytes.len().min(start as usize)..)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.body.get_or_init(|| start as usize..start as usize + length);
        Err(ParquetError::NeedMoreData(length))
    }
}

pub(super) struct Header {
    pub about: PageMetadata,
    /// From the start of the page.
    pub body: Range<usize>,
}

impl Leaf<'_> {
    fn reader<R: ChunkReader>(&self, bytes: Arc<R>, room: u64, codec: Compression) -> Result<SerializedPageReader<R>> {
        let chunk = ColumnChunkMetaData::builder(Arc::clone(&self.column));
        let chunk = chunk.set_compression(codec).set_total_compressed_size(room as i64).build()?;
        Ok(SerializedPageReader::new(bytes, &chunk, 0, None)?)
    }

    /// `start` must hold all of the header, and the page may take `room` bytes.
    pub(super) fn header(&self, start: Bytes, room: u64) -> Result<Header> {
        let start = Arc::new(Start { bytes: start, body: OnceLock::new() });
        let mut reader = self.reader(Arc::clone(&start), room, Compression::UNCOMPRESSED)?;
        let (about, refusal) = (reader.peek_next_page()?, reader.get_next_page());
        match about.zip(start.body.get().cloned()) {
            Some((about, body)) => Ok(Header { about, body }),
            None => Err(refusal.map_or_else(Error::from, |_| Error::corrupt("a page is missing"))),
        }
    }

    pub(super) fn decompress(&self, page: Bytes) -> Result<Page> {
        limits::check_page(&page[..], self.chunk.codec)?;
        let length = page.len() as u64;
        let page = self.reader(Arc::new(page), length, self.chunk.codec)?.get_next_page()?;
        page.ok_or_else(|| Error::corrupt("a page is missing"))
    }
}
