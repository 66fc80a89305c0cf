//! Reading a table's columns, with the precedence between sources applied per row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringArray, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{FilterBuilder, FilterPredicate, is_not_null};

use super::Table;
use super::columns::{Column, Content};
use super::layout::Stored;
use super::source::Source;
use crate::blob::{BlobReader, CellsBuilder, Place, PlaceSink, ReferencesBuilder, name_hash};
use crate::{Error, Result, convert, limits};

/// Of the rows of one read. A value of a fixed size takes its room even where it is NULL.
const MAX_FIXED_BYTES: u64 = 16 << 30;

/// Some samples of one [stripe](Table::stripes).
#[derive(Debug)]
pub struct Rows {
    ids: Range<u64>,
    /// `None` keeps them all.
    keep: Option<(BooleanBuffer, FilterPredicate)>,
}

impl Rows {
    pub fn all(ids: Range<u64>) -> Self {
        Self { ids, keep: None }
    }

    /// Those of `ids` whose bit is set. The range shrinks to fit them, so that pages outside it stay unread.
    pub fn masked(ids: Range<u64>, mask: &BooleanBuffer) -> Option<Self> {
        let first = mask.set_indices().next()?;
        let length = (first..mask.len()).rfind(|&row| mask.value(row))? + 1 - first;
        let mask = mask.slice(first, length);
        let keep = (mask.count_set_bits() < length).then(|| {
            let predicate = FilterBuilder::new(&BooleanArray::new(mask.clone(), None)).optimize().build();
            (mask, predicate)
        });
        let start = ids.start + first as u64;
        Some(Self { ids: start..start + length as u64, keep })
    }

    pub fn count(&self) -> usize {
        self.keep.as_ref().map_or((self.ids.end - self.ids.start) as usize, |(_, predicate)| predicate.count())
    }

    pub(super) fn ids(&self) -> &Range<u64> {
        &self.ids
    }

    /// From one item for each id of the range.
    pub(super) fn chosen(&self, all: impl IntoIterator<Item = u64>) -> Vec<u64> {
        match &self.keep {
            None => all.into_iter().collect(),
            Some((mask, _)) => {
                all.into_iter().zip(mask).filter_map(|(item, is_kept)| is_kept.then_some(item)).collect()
            }
        }
    }

    fn sample_ids(&self) -> Int64Array {
        let start = self.ids.start as i64;
        match &self.keep {
            None => Int64Array::from_iter_values(start..self.ids.end as i64),
            Some((mask, _)) => mask.set_indices().map(|row| start + row as i64).collect::<Vec<_>>().into(),
        }
    }

    fn select(&self, array: ArrayRef) -> Result<ArrayRef> {
        Ok(match &self.keep {
            None => array,
            Some((_, predicate)) => predicate.filter(&array)?,
        })
    }
}

/// Where one source keeps a modality, per row.
struct Locators<'a> {
    shards_dir: &'a str,
    offsets: Int64Array,
    lengths: Int64Array,
    shard_ids: UInt32Array,
    shards: Option<StringArray>,
    /// The source's own, which its members are named after.
    basenames: StringArray,
    name_hashes: Option<UInt32Array>,
}

impl Table {
    /// Which of `ids` are rows of this table, or `None` if all are.
    pub fn existing(&self, ids: &Range<u64>) -> Result<Option<BooleanBuffer>> {
        Ok(match (self.covered_only, &self.lacked[..]) {
            (true, _) => Some(Source::covered(&self.sources[1..], ids)?),
            (false, []) => None,
            (false, lacked) => Some(!&Source::covered(lacked, ids)?),
        })
    }

    /// The values of `columns`. Blobs come as cells, which `blobs` can then fetch; none is read here.
    pub fn read(&self, rows: &Rows, columns: &[usize], blobs: &BlobReader) -> Result<Vec<ArrayRef>> {
        columns.iter().map(|&column| self.read_column(rows, &self.columns[column], blobs)).collect()
    }

    fn read_column(&self, rows: &Rows, column: &Column, blobs: &BlobReader) -> Result<ArrayRef> {
        match &column.content {
            Content::SampleId => Ok(Arc::new(rows.sample_ids())),
            Content::Basename => self.first_present(rows, column, Stored::Basename),
            Content::BlobLength { modality } => self.first_present(rows, column, Stored::Length(modality)),
            Content::Value { stored_name } => self.first_present(rows, column, Stored::Value(stored_name)),
            Content::Blob { modality, as_reference: true } => {
                self.places(rows, column, modality, ReferencesBuilder::new(self.dataset.root()))
            }
            Content::Blob { modality, as_reference: false } => {
                let (root, access) = (self.dataset.root(), &self.dataset.access);
                self.places(rows, column, modality, CellsBuilder::new(blobs, root, access, rows.count()))
            }
        }
    }

    fn first_present(&self, rows: &Rows, column: &Column, stored: Stored<'_>) -> Result<ArrayRef> {
        let data_type = column.field.data_type();
        if limits::fixed_bytes(data_type).saturating_mul(rows.count() as u64) > MAX_FIXED_BYTES {
            let (root, name, count) = (self.dataset.root(), column.field.name(), rows.count());
            return Err(limits::refusal(format_args!(
                "dataset {root}: column '{name}': {count} rows of {data_type} take over 16 GiB"
            )));
        }
        let mut merged: Option<ArrayRef> = None;
        for &source in &column.sources {
            let source = &self.sources[source];
            let mut values = if data_type.is_list() { source.read_vectors(rows, stored)? } else { None };
            if values.is_none() {
                values = source.read(&rows.ids, &[stored])?.remove(0).map(|all| rows.select(all)).transpose()?;
            }
            let Some(values) = values else { continue };
            // The words that ferroload stores for a missing number do not parse, and so become NULL.
            let values = convert(&values, data_type).map_err(|error| {
                Error::corrupt(format_args!(
                    "dataset {}: column '{}': {error}",
                    self.dataset.root(),
                    column.field.name()
                ))
            })?;
            let values = match merged {
                Some(earlier) => zip(&is_not_null(&earlier)?, &earlier, &values)?,
                None => values,
            };
            if values.null_count() == 0 {
                return Ok(values);
            }
            merged = Some(values);
        }
        Ok(merged.unwrap_or_else(|| new_null_array(data_type, rows.count())))
    }

    fn places(&self, rows: &Rows, column: &Column, modality: &str, mut sink: impl PlaceSink) -> Result<ArrayRef> {
        let mut sources = Vec::new();
        for &source in &column.sources {
            sources.extend(self.locators(rows, source, modality)?);
            if sources.last().is_some_and(|last| last.lengths.null_count() == 0) {
                break;
            }
        }
        for (row, &sample_id) in rows.sample_ids().values().iter().enumerate() {
            sink.push(sources.iter().find(|source| source.lengths.is_valid(row)).map(|source| Place {
                shards_dir: source.shards_dir,
                shard: source.shards.as_ref().filter(|names| names.is_valid(row)).map(|names| names.value(row)),
                shard_id: source.shard_ids.value(row),
                offset: source.offsets.value(row),
                length: source.lengths.value(row),
                sample_id,
                name_hash: match source.name_hashes.as_ref().filter(|hashes| hashes.is_valid(row)) {
                    Some(hashes) => hashes.value(row),
                    None => name_hash(source.basenames.value(row).as_bytes()),
                },
            }))?;
        }
        Ok(sink.finish())
    }

    fn locators(&self, rows: &Rows, source: usize, modality: &str) -> Result<Option<Locators<'_>>> {
        let source = &self.sources[source];
        let (offset, length, hash) = (Stored::Offset(modality), Stored::Length(modality), Stored::NameHash(modality));
        let wanted = [offset, length, Stored::ShardId, Stored::Basename, Stored::Shard, hash];
        let arrays =
            source.read(&rows.ids, &wanted)?.into_iter().map(|array| array.map(|a| rows.select(a)).transpose());
        let arrays: Vec<Option<ArrayRef>> = arrays.collect::<Result<_>>()?;
        let [Some(offsets), Some(lengths), Some(shard_ids), Some(basenames), shards, name_hashes] = &arrays[..] else {
            return Ok(None);
        };
        Ok(Some(Locators {
            shards_dir: source.shards_dir(),
            offsets: offsets.as_primitive().clone(),
            lengths: lengths.as_primitive().clone(),
            shard_ids: shard_ids.as_primitive().clone(),
            shards: shards.as_ref().map(|names| names.as_string().clone()),
            basenames: basenames.as_string().clone(),
            name_hashes: name_hashes.as_ref().map(|hashes| hashes.as_primitive().clone()),
        }))
    }
}
