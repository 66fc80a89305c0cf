//! Parquet files, read a page at a time. Each column has a reader of its own, so that a store is read ahead of each.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;
use ferrosql_dataset::{Error, FileReader, OpenFile, Result, limits};
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

const PAGE_HEADER_BYTES: usize = 1024;

pub(crate) struct ParquetFile {
    file: OpenFile,
    pub footer: ArrowReaderMetadata,
}

/// Some rows, counted from the first of these row groups.
pub(crate) struct Stretch {
    pub groups: Range<usize>,
    pub rows: Range<usize>,
}

/// The average size of a row's values in these columns, and at least 1.
pub(crate) fn row_bytes(group: &RowGroupMetaData, leaves: &[usize]) -> usize {
    let chunks = leaves.iter().map(|&leaf| group.column(leaf));
    // Values that repeat, and NULLs of a fixed size, take next to nothing in the file.
    let bytes = chunks.map(|chunk| {
        let least = chunk.num_values().saturating_mul(chunk.column_descr().type_length().max(1).into());
        chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)).max(least)
    });
    (bytes.fold(0, i64::saturating_add) / group.num_rows().max(1)).max(1) as usize
}

impl ParquetFile {
    pub fn open(file: OpenFile) -> Result<Self> {
        let lanes = Lanes::new(&file);
        let read = |range: Range<u64>| Ok(lanes.get_bytes(range.start, (range.end - range.start) as usize)?);
        let footer = ParquetMetaDataReader::decode_metadata(&limits::parquet_footer(file.size(), read)?)?;
        let footer = ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())?;
        Ok(Self { file, footer })
    }

    /// The rows of the columns at the positions `leaves` of the Parquet schema.
    pub fn batches(&self, leaves: &[usize], rows: usize) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let about = self.footer.metadata();
        let all = Stretch { groups: 0..about.num_row_groups(), rows: 0..about.file_metadata().num_rows() as usize };
        self.batches_of(all, leaves, rows)
    }

    pub fn batches_of(
        &self,
        stretch: Stretch,
        leaves: &[usize],
        rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let groups = &self.footer.metadata().row_groups()[stretch.groups.clone()];
        let spans = |&leaf: &usize| groups.iter().map(|group| span(group.column(leaf))).collect();
        let columns: Vec<Vec<Range<u64>>> = leaves.iter().map(spans).collect();
        let bytes = |spans: &Vec<Range<u64>>| spans.iter().map(|span| (span.end - span.start) as f64).sum::<f64>();
        let (mut lanes, all_bytes) = (Lanes::new(&self.file), columns.iter().map(bytes).sum::<f64>());
        for spans in columns {
            let ahead = OpenFile::READ_AHEAD_BYTES as f64 * bytes(&spans) / all_bytes;
            let lane = Arc::new(Mutex::new(self.file.reader_of(spans.iter().cloned(), ahead as u64)));
            lanes.by_start.extend(spans.iter().map(|span| (span.start, Arc::clone(&lane))));
        }
        let chunks = groups.iter().flat_map(|group| leaves.iter().map(|&leaf| group.column(leaf)));
        lanes
            .unchecked
            .get_mut()
            .extend(chunks.map(|chunk| (span(chunk).start, (chunk.compression(), span(chunk).end))));
        let failure = Arc::clone(&lanes.failure);
        let mask = ProjectionMask::leaves(self.footer.parquet_schema(), leaves.iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(lanes, self.footer.clone());
        let mut builder = builder.with_projection(mask).with_batch_size(rows).with_row_groups(stretch.groups.collect());
        if (stretch.rows.len() as i64) < groups.iter().map(RowGroupMetaData::num_rows).sum() {
            builder = builder.with_offset(stretch.rows.start).with_limit(stretch.rows.len());
        }
        let reader = builder.build()?;
        Ok(reader.map(move |batch| batch.map_err(|error| failure.lock().take().unwrap_or_else(|| error.into()))))
    }

    pub fn read_whole(&self) -> Result<RecordBatch> {
        let leaves: Vec<usize> = (0..self.footer.parquet_schema().num_columns()).collect();
        let batches = self.batches(&leaves, 8192)?.collect::<Result<Vec<_>>>()?;
        Ok(concat_batches(self.footer.schema(), &batches)?)
    }
}

/// `byte_range` would panic on a damaged footer.
fn span(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).max(0) as u64;
    start..start + chunk.compressed_size().max(0) as u64
}

type Lane = Arc<Mutex<FileReader>>;

struct Lanes {
    size: u64,
    /// Each column's reader, by the starts of its chunks. The one at 0 serves what lies in none.
    by_start: BTreeMap<u64, Lane>,
    /// Where each chunk's next page starts, with the chunk's codec and end.
    unchecked: Mutex<HashMap<u64, (Compression, u64)>>,
    /// The library keeps only the text of a read's error, and a store that refuses is no damaged file.
    failure: Arc<Mutex<Option<Error>>>,
}

impl Lanes {
    fn new(file: &OpenFile) -> Self {
        let by_start = BTreeMap::from([(0, Arc::new(Mutex::new(file.reader())))]);
        Self { size: file.size(), by_start, unchecked: Mutex::default(), failure: Arc::default() }
    }

    fn cursor(&self, position: u64) -> Cursor {
        let (_, lane) = self.by_start.range(..=position).next_back().expect("one starts at 0");
        Cursor { lane: Arc::clone(lane), position, failure: Arc::clone(&self.failure) }
    }
}

struct Cursor {
    lane: Lane,
    position: u64,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut reader = self.lane.lock();
        reader.seek(SeekFrom::Start(self.position))?;
        let count = reader.read(buffer).inspect_err(|error| *self.failure.lock() = Error::within(error))?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for Lanes {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Lanes {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        let buffered = |position| BufReader::with_capacity(PAGE_HEADER_BYTES, self.cursor(position));
        let (mut reader, mut unchecked) = (buffered(start), self.unchecked.lock());
        if let Some((codec, end)) = unchecked.remove(&start) {
            let first = reader.fill_buf()?;
            let size = limits::check_page(first.chain(buffered(start + first.len() as u64)), codec)
                .map_err(|error| ParquetError::General(self.failure.lock().insert(error).to_string()))?;
            unchecked.extend((start + size < end).then_some((start + size, (codec, end))));
        }
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF(format!("it has no {length} bytes at byte {start}")));
        }
        let mut bytes = vec![0; length];
        self.cursor(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
