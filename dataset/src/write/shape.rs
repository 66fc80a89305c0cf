//! The columns of an index file that we write.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StringArray, StringBuilder, UInt32Array, UInt64Array, new_null_array,
};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type, UInt64Type};

use super::catalog::Column;
use crate::blob::shard_name;
use crate::table::{Layout, NAME_HASH_SUFFIX, Source, Stored};
use crate::{Error, Result, Table, convert};

const STRIPE_BYTES: u64 = 32 << 20;
pub(super) const BASENAME: usize = 2;

/// Rows that have `sample_id` first, as those of every shape do.
pub(super) fn ids_of(rows: &RecordBatch) -> &[u64] {
    rows.column(0).as_primitive::<UInt64Type>().values()
}

pub(super) fn with_ids(rows: &RecordBatch, id_of: impl FnMut(&u64) -> u64) -> Result<RecordBatch> {
    let mut arrays = rows.columns().to_vec();
    arrays[0] = Arc::new(UInt64Array::from_iter_values(ids_of(rows).iter().map(id_of)));
    Ok(RecordBatch::try_new(rows.schema(), arrays)?)
}

/// The same rows, with each shard under the name that `rename` makes of the one that it has.
pub(crate) fn with_shards_renamed(
    rows: RecordBatch,
    mut rename: impl FnMut(&str) -> Result<String>,
) -> Result<RecordBatch> {
    let (Ok(shard), Some(numbers)) =
        (rows.schema_ref().index_of("shard"), rows["shard_id"].as_primitive_opt::<UInt32Type>())
    else {
        return Err(Error::corrupt("an index file lacks the column 'shard'"));
    };
    let (mut known, mut renamed) = (HashMap::new(), StringBuilder::new());
    let offsets =
        rows.schema_ref().fields().iter().zip(rows.columns()).filter(|(field, _)| field.name().ends_with("_off"));
    let offsets: Vec<&ArrayRef> = offsets.map(|(_, offsets)| offsets).collect();
    for (row, (name, &number)) in rows.column(shard).as_string::<i32>().iter().zip(numbers.values()).enumerate() {
        let has_blob = offsets.iter().any(|offsets| offsets.is_valid(row));
        renamed.append_option(match known.entry(shard_name(name, number)) {
            _ if !has_blob => None,
            Entry::Occupied(known) => Some(known.into_mut()),
            Entry::Vacant(new) => {
                let name = rename(new.key())?;
                Some(new.insert(name))
            }
        });
    }
    let mut arrays = rows.columns().to_vec();
    arrays[shard] = Arc::new(renamed.finish());
    Ok(RecordBatch::try_new(rows.schema(), arrays)?)
}

/// Cuts ids into pieces of a row group's size, or into smaller ones where that many rows would take too much memory.
pub(super) fn stripes(ids: Range<u64>, row_bytes: u64) -> impl Iterator<Item = Range<u64>> {
    let step = (STRIPE_BYTES / row_bytes.max(1)).clamp(1, Table::STRIPE_ROWS);
    ids.clone().step_by(step as usize).map(move |start| start..(start + step).min(ids.end))
}

#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub modalities: Vec<String>,
    pub has_name_hashes: bool,
    pub values: Vec<Field>,
    pub schema: SchemaRef,
    /// About what a row takes, where the shape is that of a file.
    pub row_bytes: u64,
}

impl Shape {
    pub fn new(modalities: Vec<String>, has_name_hashes: bool, mut values: Vec<Field>) -> Self {
        // ferroload confuses a struct's field with a later column of the same name.
        values.sort_by_key(|field| field.data_type().is_nested());
        let mut fields = vec![
            Field::new("sample_id", DataType::UInt64, false),
            Field::new("shard_id", DataType::UInt32, false),
            Field::new("basename", DataType::Utf8, false),
            Field::new("shard", DataType::Utf8, true),
        ];
        for modality in &modalities {
            fields.extend(["off", "len"].map(|end| Field::new(format!("{modality}_{end}"), DataType::Int64, true)));
            fields.extend(
                has_name_hashes.then(|| Field::new(format!("{modality}{NAME_HASH_SUFFIX}"), DataType::UInt32, true)),
            );
        }
        fields.extend(values.iter().cloned());
        Self { modalities, has_name_hashes, values, schema: Arc::new(Schema::new(fields)), row_bytes: 0 }
    }

    pub fn of_columns<'a>(columns: impl Iterator<Item = &'a Column>, has_name_hashes: bool) -> Result<Self> {
        let (blobs, values): (Vec<_>, Vec<_>) = columns.partition(|column| column.is_blob());
        let values = values.into_iter().map(Column::stored_field).collect::<Result<_>>()?;
        Ok(Self::new(blobs.iter().map(|column| column.stored_name.clone()).collect(), has_name_hashes, values))
    }

    /// That of a file, with `replacing` in place of its values of those names, or beside them.
    pub fn of_file(layout: &Layout, replacing: &[Field]) -> Self {
        let own = layout.value_positions().into_iter().map(|position| layout.file.fields()[position].as_ref());
        let mut values: Vec<Field> = own.map(|field| field.clone().with_nullable(true)).collect();
        for field in replacing {
            match values.iter_mut().find(|own| own.name() == field.name()) {
                Some(own) => own.clone_from(field),
                None => values.push(field.clone()),
            }
        }
        let shape = Self::new(layout.blobs.keys().cloned().collect(), !layout.name_hashes.is_empty(), values);
        Self { row_bytes: layout.file.row_bytes(), ..shape }
    }

    /// Where the value that is stored under `name` lies in a row.
    pub fn position(&self, name: &str) -> usize {
        self.schema.fields().iter().rposition(|field| field.name() == name).expect("the shape has the value")
    }

    /// Rows of a shape that has no modality.
    pub fn without_blobs(&self, ids: ArrayRef, basenames: ArrayRef, values: Vec<ArrayRef>) -> Result<RecordBatch> {
        let (shard_ids, shards) = (UInt32Array::from_value(0, ids.len()), StringArray::new_null(ids.len()));
        let structure = [ids, Arc::new(shard_ids), basenames, Arc::new(shards)];
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), structure.into_iter().chain(values).collect())?)
    }

    /// The rows that `source` has among `ids`, in order.
    pub fn read(&self, source: &Source, ids: &Range<u64>) -> Result<RecordBatch> {
        let mut wanted = vec![Stored::SampleId, Stored::ShardId, Stored::Basename, Stored::Shard];
        for modality in &self.modalities {
            wanted.extend([Stored::Offset(modality), Stored::Length(modality)]);
            wanted.extend(self.has_name_hashes.then_some(Stored::NameHash(modality)));
        }
        wanted.extend(self.values.iter().map(|field| Stored::Value(field.name())));
        let stored = source.read(ids, &wanted)?;
        let Some(present) = stored[0].as_ref().map(|ids| is_not_null(ids)).transpose()? else {
            return Ok(RecordBatch::new_empty(Arc::clone(&self.schema)));
        };
        let column = |(values, field): (Option<ArrayRef>, &Arc<Field>)| match values {
            Some(values) => convert(&filter(&values, &present)?, field.data_type()),
            None => Ok(new_null_array(field.data_type(), present.true_count())),
        };
        let arrays: Vec<ArrayRef> = stored.into_iter().zip(self.schema.fields()).map(column).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), arrays)?)
    }
}
