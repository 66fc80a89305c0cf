//! A table's files, opened to take rows from.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt64Array, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use ferrosql_dataset::take::{Extent, Layout, Source, Survey, spread};
use ferrosql_dataset::{DerivedCache, Edition, Error, ErrorKind, Location, Result, interleave};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// An address has the file's number above so many bits of the row's.
const ROW_BITS: u32 = 40;
/// A smaller column costs next to nothing to hold, and is then quicker to serve.
const LEAST_COLUMN_BYTES: u64 = 1 << 20;

/// A file as a query was planned on it.
pub(crate) struct Planned<'a> {
    pub location: &'a Location,
    pub edition: Option<&'a Edition>,
}

/// A table whose rows are those of some files in turn.
pub(crate) trait FileBacked: Send + Sync {
    fn files(&self) -> Vec<Planned<'_>>;

    /// `None` for a format that can only be read in order.
    fn layout(&self) -> Option<Layout>;

    /// Tells its options and its files' names from any others, if nothing but those files decides its rows.
    fn stamp(&self) -> Option<u64>;

    /// Which of a file's own columns `column` is made from.
    fn stored(&self, file: usize, column: usize, survey: &Survey) -> Option<usize>;

    /// So many `rows` of `column`, from the values that are `stored` for them.
    fn shaped(&self, file: usize, column: usize, rows: usize, stored: Option<ArrayRef>) -> Result<ArrayRef>;

    /// The same table with the `schema` that has one more column, of addresses.
    fn with_addresses(&self, schema: SchemaRef, opened: &Arc<InPlace>) -> Arc<dyn TableProvider>;
}

pub(crate) fn addresses(file: usize, first_row: u64, rows: usize) -> Result<ArrayRef> {
    if file >> (u64::BITS - ROW_BITS) > 0 || first_row.saturating_add(rows as u64) >> ROW_BITS > 0 {
        return Err(Error::new(ErrorKind::Unsupported, "it has too many files or rows to number"));
    }
    let first = (file as u64) << ROW_BITS | first_row;
    Ok(Arc::new(UInt64Array::from_iter_values(first..first + rows as u64)))
}

pub(crate) fn may_be_wide(data_type: &DataType) -> bool {
    let is_bytes = data_type.is_string() || data_type.is_binary() || matches!(data_type, DataType::FixedSizeBinary(_));
    is_bytes || data_type.is_nested()
}

pub(crate) fn open_all(table: &dyn FileBacked, cache: &DerivedCache) -> Result<Vec<Source>> {
    let files = table.files();
    let is_remote = files.iter().any(|file| file.location.is_remote());
    spread(&files, is_remote, |file| Source::open(file.location, file.edition, cache))
}

/// A column that can be taken from every file.
struct Column {
    extent: Extent,
    stored: Vec<Option<usize>>,
}

pub(crate) struct InPlace {
    pub table: Arc<dyn FileBacked>,
    schema: SchemaRef,
    layout: Layout,
    pub files: Vec<Source>,
    columns: HashMap<usize, Column>,
    /// Of the files' metadata. It is the same for a copy of them.
    pub digest: u64,
}

impl InPlace {
    /// `None` if no row can be taken. The `wanted` columns are the only ones that will be.
    pub(crate) fn open(
        table: Arc<dyn FileBacked>,
        schema: SchemaRef,
        wanted: &[usize],
        cache: &DerivedCache,
    ) -> Result<Option<Self>> {
        let Some(layout) = table.layout() else { return Ok(None) };
        let files = open_all(table.as_ref(), cache)?;
        let numbered: Vec<_> = files.iter().enumerate().collect();
        let look = |&(number, file): &(usize, &Source)| {
            let survey = layout.survey(file).map_err(|error| error.at(file.location()))?;
            let own = |&column: &usize| match table.stored(number, column, &survey) {
                Some(stored) => Some((Some(stored), survey.columns.get(stored)?.1?)),
                None => Some((None, Extent::default())),
            };
            Ok((wanted.iter().map(own).collect::<Vec<_>>(), survey.digest))
        };
        let surveys = match spread(&numbered, files.iter().any(|file| file.location().is_remote()), look) {
            // It may be compressed as a whole. If it is damaged, the scan will say so.
            Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(None),
            surveys => surveys?,
        };
        let column = |(at, &column): (usize, &usize)| {
            let (stored, extents): (_, Vec<Extent>) = surveys.iter().map(|(own, _)| own[at]).collect::<Option<_>>()?;
            let total = |of: fn(&Extent) -> u64| extents.iter().map(of).fold(0, u64::saturating_add);
            Some((
                column,
                Column { extent: Extent { rows: total(|own| own.rows), bytes: total(|own| own.bytes) }, stored },
            ))
        };
        let columns = wanted.iter().enumerate().filter_map(column).collect();
        let digest = surveys.iter().fold(0, |digest, (_, own)| xxh3_64_with_seed(&own.to_le_bytes(), digest));
        Ok(Some(Self { table, schema, layout, files, columns, digest }))
    }

    pub fn is_remote(&self) -> bool {
        self.files.iter().any(|file| file.location().is_remote())
    }

    /// The average size of a column's values, if they can be taken.
    pub fn row_bytes(&self, column: usize) -> Option<u64> {
        self.columns.get(&column).map(|Column { extent, .. }| extent.bytes / extent.rows.max(1))
    }

    /// That of these columns together. One beyond the table's is that of the addresses.
    pub fn row_bytes_of_all(&self, columns: &[usize]) -> Option<u64> {
        let mut own = columns.iter().filter(|&&column| column < self.schema.fields().len());
        own.try_fold(0u64, |all, &column| Some(all.saturating_add(self.row_bytes(column)?)))
    }

    pub(crate) fn is_wide(&self, column: usize, least_row_bytes: u64) -> bool {
        may_be_wide(self.schema.field(column).data_type())
            && self.row_bytes(column).is_some_and(|bytes| bytes >= least_row_bytes)
            && self.columns[&column].extent.bytes >= LEAST_COLUMN_BYTES
    }

    /// The values at `addresses`, which may repeat, be in any order, and be NULL.
    pub(crate) fn take(&self, column: usize, addresses: &UInt64Array) -> Result<ArrayRef> {
        let mut sorted: Vec<u64> = addresses.iter().flatten().collect();
        sorted.sort_unstable();
        sorted.dedup();
        let by_file: Vec<&[u64]> = sorted.chunk_by(|a, b| a >> ROW_BITS == b >> ROW_BITS).collect();
        let is_remote =
            sorted.first().is_some_and(|first| self.files[(first >> ROW_BITS) as usize].location().is_remote());
        let pieces = spread(&by_file, is_remote, |addresses| {
            let file = (addresses[0] >> ROW_BITS) as usize;
            self.take_from(file, column, addresses).map_err(|error| error.at(self.files[file].location()))
        })?;
        let mut pieces: Vec<ArrayRef> = pieces.into_iter().flatten().collect();
        if pieces.len() == 1 && addresses.null_count() == 0 && addresses.values()[..] == sorted {
            return Ok(pieces.remove(0));
        }
        let slots =
            pieces.iter().enumerate().flat_map(|(piece, values)| (0..values.len()).map(move |row| (piece, row)));
        let (slots, null) = (slots.collect::<Vec<_>>(), (pieces.len(), 0));
        if addresses.null_count() > 0 || pieces.is_empty() {
            pieces.push(new_null_array(self.schema.field(column).data_type(), 1));
        }
        let slot =
            |address: Option<u64>| address.map_or(null, |address| slots[sorted.partition_point(|&at| at < address)]);
        let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
        interleave(&pieces, &addresses.iter().map(slot).collect::<Vec<_>>())
    }

    fn take_from(&self, file: usize, column: usize, addresses: &[u64]) -> Result<Vec<ArrayRef>> {
        let shaped = |rows, stored| self.table.shaped(file, column, rows, stored);
        let Some(stored) = self.columns[&column].stored[file] else { return Ok(vec![shaped(addresses.len(), None)?]) };
        let rows: Vec<u64> = addresses.iter().map(|address| address & ((1 << ROW_BITS) - 1)).collect();
        let pieces = self.layout.take(&self.files[file], stored, &rows)?;
        pieces.into_iter().map(|values| shaped(values.len(), Some(values))).collect()
    }
}
