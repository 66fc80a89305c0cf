//! What each column of one index file means.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type, UInt32Type};

use crate::blob::{member_is_at, shard_name};
use crate::index::IndexFile;
use crate::manifest::Modality;
use crate::{Dataset, Error, Result};

pub(crate) const NAME_HASH_SUFFIX: &str = ":name_hash";

/// Something that an index file may store for each row.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stored<'a> {
    SampleId,
    ShardId,
    Basename,
    Shard,
    Offset(&'a str),
    Length(&'a str),
    /// Of a linked member that is not named after the row's basename.
    NameHash(&'a str),
    Value(&'a str),
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub file: Arc<IndexFile>,
    sample_id: usize,
    shard_id: usize,
    basename: usize,
    shard: Option<usize>,
    /// The positions of each modality's offset and length.
    pub blobs: BTreeMap<String, (usize, usize)>,
    pub name_hashes: HashMap<String, usize>,
    values: HashMap<String, usize>,
}

impl Layout {
    pub fn new(
        file: Arc<IndexFile>,
        dataset: &Dataset,
        declared: &BTreeMap<String, Modality>,
        shards_dir: &str,
    ) -> Result<Self> {
        let fields = file.fields();
        // Metadata may repeat a structural name, and the first is the structural one.
        let first: HashMap<&str, usize> =
            fields.iter().enumerate().rev().map(|(position, field)| (field.name().as_str(), position)).collect();
        let typed =
            |name: &str, wanted: &DataType| first.get(name).copied().filter(|&at| fields[at].data_type() == wanted);
        let required = |name, wanted| {
            typed(name, &wanted).ok_or_else(|| {
                Error::corrupt(format_args!("it lacks the {wanted} column '{name}'")).at(file.location())
            })
        };
        let mut layout = Self {
            sample_id: required("sample_id", DataType::UInt64)?,
            shard_id: required("shard_id", DataType::UInt32)?,
            basename: required("basename", DataType::Utf8)?,
            shard: typed("shard", &DataType::Utf8),
            blobs: BTreeMap::new(),
            name_hashes: HashMap::new(),
            values: HashMap::new(),
            file: Arc::clone(&file),
        };
        for modality in first.keys().filter_map(|name| name.strip_suffix("_off")) {
            let locator = |suffix| typed(&format!("{modality}_{suffix}"), &DataType::Int64);
            let Some((offset, length)) = locator("off").zip(locator("len")) else { continue };
            // Where the shard cannot tell, the order does: metadata is sorted, which puts `_len` before `_off`.
            if declared.contains_key(modality)
                || layout.points_at_member(dataset, shards_dir, offset, length).unwrap_or(length == offset + 1)
            {
                layout.blobs.insert(modality.to_owned(), (offset, length));
                let hash = typed(&format!("{modality}{NAME_HASH_SUFFIX}"), &DataType::UInt32);
                layout.name_hashes.extend(hash.map(|position| (modality.to_owned(), position)));
            }
        }
        let mut structural = vec![layout.sample_id, layout.shard_id, layout.basename];
        structural.extend(layout.shard.iter().chain(layout.name_hashes.values()));
        structural.extend(layout.blobs.values().flat_map(|&(offset, length)| [offset, length]));
        let values = fields.iter().enumerate().filter(|(position, _)| !structural.contains(position));
        layout.values = values.map(|(position, field)| (field.name().clone(), position)).collect();
        Ok(layout)
    }

    /// Whether the first row that has an offset and a length has a tar member there.
    fn points_at_member(&self, dataset: &Dataset, shards_dir: &str, offset: usize, length: usize) -> Result<bool> {
        for rows in self.file.groups() {
            let columns: Vec<usize> = [offset, length, self.shard_id].into_iter().chain(self.shard).collect();
            let arrays = self.file.read(&columns, rows)?;
            let (offsets, lengths) = (arrays[0].as_primitive::<Int64Type>(), arrays[1].as_primitive::<Int64Type>());
            if let Some(row) = (0..offsets.len()).find(|&row| offsets.is_valid(row) && lengths.is_valid(row)) {
                let named = arrays.get(3).filter(|names| names.is_valid(row)).map(|n| n.as_string::<i32>().value(row));
                let name = shard_name(named, arrays[2].as_primitive::<UInt32Type>().value(row));
                let shard = dataset.access.shard(dataset.root(), shards_dir, &name)?;
                return member_is_at(&shard, offsets.value(row) as u64, lengths.value(row) as u64);
            }
        }
        Ok(false)
    }

    pub fn position(&self, stored: Stored<'_>) -> Option<usize> {
        match stored {
            Stored::SampleId => Some(self.sample_id),
            Stored::ShardId => Some(self.shard_id),
            Stored::Basename => Some(self.basename),
            Stored::Shard => self.shard,
            Stored::Offset(modality) => self.blobs.get(modality).map(|pair| pair.0),
            Stored::Length(modality) => self.blobs.get(modality).map(|pair| pair.1),
            Stored::NameHash(modality) => self.name_hashes.get(modality).copied(),
            Stored::Value(name) => self.values.get(name).copied(),
        }
    }

    /// The file's `rows` of `stored`, if it can read that as vectors.
    pub fn read_vectors(
        &self,
        stored: Stored<'_>,
        rows: impl FnOnce() -> Result<Vec<u64>>,
    ) -> Result<Option<ArrayRef>> {
        let vectors = self.position(stored).and_then(|column| self.file.vectors(column));
        vectors.map(|vectors| self.file.read_vectors(vectors, &rows()?)).transpose()
    }

    /// The positions of the metadata columns, in the file's order.
    pub fn value_positions(&self) -> Vec<usize> {
        let mut positions: Vec<usize> = self.values.values().copied().collect();
        positions.sort_unstable();
        positions
    }

    /// Calls `read` with the positions of those of `wanted` that the file has, and leaves `None` for the others.
    pub fn with_present<T>(
        &self,
        wanted: &[Stored<'_>],
        read: impl FnOnce(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<Option<T>>> {
        let positions: Vec<Option<usize>> = wanted.iter().map(|&stored| self.position(stored)).collect();
        let present: Vec<usize> = positions.iter().flatten().copied().collect();
        let mut values = if present.is_empty() { Vec::new() } else { read(&present)? }.into_iter();
        Ok(positions.iter().map(|position| position.and_then(|_| values.next())).collect())
    }
}
