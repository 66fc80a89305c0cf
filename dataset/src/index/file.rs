use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::Fields;
use once_cell::sync::OnceCell;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection, RowSelector};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder, ParquetMetaDataReader};

use super::cache::{COLUMNS, ColumnKey, FOOTER_NAMES, FOOTERS};
use super::{TextKinds, Vectors, Zones};
use crate::storage::{Object, Stamp};
use crate::{Error, Location, Result, limits};

/// Holds the footer and the page indexes of most files.
const TAIL_BYTES: u64 = 64 << 10;
/// A row group may be decoded whole. No common writer makes larger ones.
const MAX_GROUP_ROWS: i64 = 1 << 26;

/// A Parquet file whose columns are read by position, because ferroload can give two of them one name.
#[derive(Debug)]
pub(crate) struct IndexFile {
    /// Unique in the process, to key the column cache.
    id: u64,
    object: Object,
    footer: ArrowReaderMetadata,
    /// The first row of each row group, and then the number of rows.
    group_starts: Vec<u64>,
    columns: Vec<ColumnFacts>,
}

#[derive(Debug, Default)]
struct ColumnFacts {
    /// Its position among Parquet's leaf columns, unless it is nested.
    leaf: Option<usize>,
    zones: OnceCell<Arc<Zones>>,
    text_kinds: OnceCell<TextKinds>,
    vectors: OnceCell<Option<Vectors>>,
}

/// The footer, with the page indexes.
fn read_metadata(object: &Object) -> Result<ParquetMetaData> {
    let footer = limits::parquet_footer(object.size, |range| Ok(object.read_ranges(&[range])?.remove(0)))?;
    let footer = ParquetMetaDataReader::decode_metadata(&footer)?;
    let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    let offset_indexes: Vec<i64> = chunks.filter_map(|chunk| chunk.offset_index_offset()).collect();
    let mut decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(object.size, footer)?
        .with_page_index_policy(PageIndexPolicy::Optional);
    loop {
        let ranges = match decoder.try_decode()? {
            DecodeResult::NeedsData(ranges) => ranges,
            DecodeResult::Data(metadata) => return Ok(metadata),
            DecodeResult::Finished => return Err(Error::corrupt("it has no Parquet footer")),
        };
        let found = object.read_ranges(&ranges)?;
        for (range, bytes) in ranges.iter().zip(&found) {
            let within = |&start: &i64| bytes.get((start as u64).checked_sub(range.start)? as usize..);
            offset_indexes.iter().filter_map(within).try_for_each(limits::check_offset_index)?;
        }
        decoder.push_ranges(ranges, found)?;
    }
}

impl IndexFile {
    pub fn open(location: &Location) -> Result<Arc<Self>> {
        // A footer that is likely to be known already is not fetched along with the file's stamp.
        let is_new = location.is_remote() && FOOTER_NAMES.get().get(&location.to_string()).is_none();
        let object =
            Object::open_unnamed(location, is_new.then_some(TAIL_BYTES)).map_err(|error| error.at(location))?;
        let (key, settled) = ((location.to_string(), object.stamp.clone()), object.is_settled());
        // A known file goes on reading with the credentials that opened it, which may have expired since.
        if let Some(file) = FOOTERS.get().get(&key).filter(|file| file.location().is_reached_as(location)) {
            return Ok(file);
        }
        let file = Arc::new(Error::decoding(|| Self::read_footer(object)).map_err(|error| error.at(location))?);
        if settled {
            FOOTER_NAMES.get().insert(key.0.clone(), ());
            FOOTERS.get().insert(key, Arc::clone(&file));
        }
        Ok(file)
    }

    fn read_footer(object: Object) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (metadata, mut group_starts) = (read_metadata(&object)?, vec![0u64]);
        for group in metadata.row_groups() {
            let rows @ 0..=MAX_GROUP_ROWS = group.num_rows() else {
                return Err(limits::refusal(format_args!(
                    "a row group has {} rows, over the limit of {MAX_GROUP_ROWS}",
                    group.num_rows() as u64
                )));
            };
            group_starts.push(group_starts[group_starts.len() - 1] + rows as u64);
        }
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = ArrowReaderMetadata::try_new(Arc::new(metadata), options)?;
        let fields = footer.schema().fields();
        let mut columns: Vec<ColumnFacts> = fields.iter().map(|_| ColumnFacts::default()).collect();
        for leaf in 0..footer.parquet_schema().num_columns() {
            let root = footer.parquet_schema().get_column_root_idx(leaf);
            if fields.get(root).is_some_and(|field| !field.data_type().is_nested()) {
                columns[root].leaf = Some(leaf);
            }
        }
        Ok(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), object: object.closed(), footer, group_starts, columns })
    }

    pub fn location(&self) -> &Location {
        &self.object.location
    }

    pub fn stamp(&self) -> &Stamp {
        &self.object.stamp
    }

    pub fn fields(&self) -> &Fields {
        self.footer.schema().fields()
    }

    pub fn rows(&self) -> u64 {
        self.group_starts[self.group_starts.len() - 1]
    }

    /// About what a row takes while it is decoded. Values that repeat take next to nothing in the file.
    pub fn row_bytes(&self) -> u64 {
        let chunks = self.metadata().row_groups().iter().flat_map(|group| group.columns());
        let bytes = chunks.map(|chunk| {
            let text = chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size());
            text.max(chunk.num_values().saturating_mul(8)).max(0) as u64
        });
        bytes.fold(0, u64::saturating_add) / self.rows().max(1)
    }

    /// The rows of each row group that has any.
    pub fn groups(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.group_starts.windows(2).map(|pair| pair[0]..pair[1]).filter(|rows| !rows.is_empty())
    }

    pub(super) fn metadata(&self) -> &ParquetMetaData {
        self.footer.metadata()
    }

    pub(super) fn memory_size(&self) -> usize {
        self.metadata().memory_size()
    }

    pub fn zones(&self, column: usize) -> Result<Arc<Zones>> {
        let facts = &self.columns[column];
        let read = || Zones::read(self, column, facts.leaf).map(Arc::new).map_err(|error| error.at(self.location()));
        facts.zones.get_or_try_init(read).cloned()
    }

    pub fn text_kinds(&self, column: usize) -> Result<TextKinds> {
        self.columns[column].text_kinds.get_or_try_init(|| TextKinds::scan(self, column)).copied()
    }

    pub fn vectors(&self, column: usize) -> Option<&Vectors> {
        self.columns[column].vectors.get_or_init(|| Vectors::of(self, column)).as_ref()
    }

    /// Any rows of one of its columns of `vectors`. Nothing is cached, as nothing is decoded.
    pub fn read_vectors(&self, vectors: &Vectors, rows: &[u64]) -> Result<ArrayRef> {
        vectors.read(&self.object, rows).map_err(|error| error.at(self.location()))
    }

    /// The values of `columns` in `rows`, which must not be empty. Only the pages that hold them are read.
    pub fn read(&self, columns: &[usize], rows: Range<u64>) -> Result<Vec<ArrayRef>> {
        let first = self.group_starts.partition_point(|&start| start <= rows.start) - 1;
        let mut pieces = Vec::new();
        for (group, bounds) in self.group_starts.windows(2).enumerate().skip(first) {
            if bounds[0] >= rows.end {
                break;
            }
            let wanted = rows.start.max(bounds[0])..rows.end.min(bounds[1]);
            if !wanted.is_empty() {
                pieces.push(self.read_in_group(group, columns, wanted).map_err(|error| error.at(self.location()))?);
            }
        }
        if pieces.len() == 1 {
            return Ok(pieces.remove(0));
        }
        let join = |at: usize| concat(&pieces.iter().map(|piece| piece[at].as_ref()).collect::<Vec<&dyn Array>>());
        Ok((0..columns.len()).map(join).collect::<Result<_, _>>()?)
    }

    fn read_in_group(&self, group: usize, columns: &[usize], rows: Range<u64>) -> Result<Vec<ArrayRef>> {
        let cache = COLUMNS.get();
        let whole = self.group_starts[group]..self.group_starts[group + 1];
        let key = |column, rows: &Range<u64>| ColumnKey { file: self.id, column, rows: rows.clone() };
        let wanted_part = |array: &ArrayRef, held: &Range<u64>| {
            array.slice((rows.start - held.start) as usize, (rows.end - rows.start) as usize)
        };
        let mut arrays = BTreeMap::new();
        let mut missing: BTreeMap<(u64, u64), Vec<usize>> = BTreeMap::new();
        for &column in columns {
            let pages = self.pages_around(group, column, &rows).unwrap_or(whole.clone());
            match [&whole, &pages].iter().find_map(|held| Some(wanted_part(&cache.get(&key(column, held))?, held))) {
                Some(array) => drop(arrays.insert(column, array)),
                None => missing.entry((pages.start, pages.end)).or_default().push(column),
            }
        }
        for ((start, end), mut columns) in missing {
            columns.sort_unstable();
            columns.dedup();
            let decoded = Error::decoding(|| self.decode(group, &columns, start..end))?;
            for (column, array) in columns.into_iter().zip(decoded.columns()) {
                cache.insert(key(column, &(start..end)), Arc::clone(array));
                arrays.insert(column, wanted_part(array, &(start..end)));
            }
        }
        Ok(columns.iter().map(|column| Arc::clone(&arrays[column])).collect())
    }

    /// `rows`, widened to whole pages of the column.
    fn pages_around(&self, group: usize, column: usize, rows: &Range<u64>) -> Option<Range<u64>> {
        let pages = self.metadata().offset_index()?.get(group)?.get(self.columns[column].leaf?)?.page_locations();
        let (first, last) = (self.group_starts[group], self.group_starts[group + 1]);
        let starts = pages.iter().map(|page| first.saturating_add(page.first_row_index as u64).min(last));
        let start = starts.clone().filter(|&start| start <= rows.start).max()?;
        Some(start..starts.filter(|&start| start >= rows.end).min().unwrap_or(last))
    }

    /// `pages` lie at `start`, in one column of the group.
    fn check_pages(&self, group: usize, start: u64, mut pages: &[u8]) -> Result<()> {
        let holds = |(first, length): (u64, u64)| (first..first + length).contains(&start);
        let chunk = self.metadata().row_group(group).columns().iter().find(|chunk| holds(chunk.byte_range()));
        while !pages.is_empty() {
            let codec = chunk.ok_or_else(|| Error::corrupt("a page lies outside its column"))?.compression();
            pages = pages.get(limits::check_page(pages, codec)? as usize..).unwrap_or_default();
        }
        Ok(())
    }

    fn decode(&self, group: usize, columns: &[usize], rows: Range<u64>) -> Result<RecordBatch> {
        let (skipped, count) = ((rows.start - self.group_starts[group]) as usize, (rows.end - rows.start) as usize);
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(self.footer.clone())
            .with_projection(ProjectionMask::roots(self.footer.parquet_schema(), columns.iter().copied()))
            .with_row_groups(vec![group])
            .with_batch_size(count);
        if rows != (self.group_starts[group]..self.group_starts[group + 1]) {
            let selection = RowSelection::from(vec![RowSelector::skip(skipped), RowSelector::select(count)]);
            builder = builder.with_row_selection(selection);
        }
        let mut decoder = builder.build()?;
        let mut batches = Vec::new();
        loop {
            match decoder.try_decode()? {
                DecodeResult::NeedsData(ranges) => {
                    let found = self.object.read_ranges(&ranges)?;
                    ranges
                        .iter()
                        .zip(&found)
                        .try_for_each(|(range, pages)| self.check_pages(group, range.start, pages))?;
                    decoder.push_ranges(ranges, found)?;
                }
                DecodeResult::Data(batch) => batches.push(batch),
                DecodeResult::Finished => break,
            }
        }
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != count {
            return Err(Error::corrupt(format_args!("row group {group} does not hold the rows that it declares")));
        }
        Ok(concat_batches(&batches[0].schema(), &batches)?)
    }
}
