//! References: blobs as plain structs, which survive Arrow, pandas and Parquet.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Builder, NullBufferBuilder, StringBuilder, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Int64Type};

use super::place::LastShard;
use super::{BlobReader, CellsBuilder, Place, PlaceSink};
use crate::{Access, Error, Location, Result};

const TEXT_FIELDS: [&str; 2] = ["root", "shard"];
const NUMBER_FIELDS: [&str; 4] = ["offset", "length", "sample_id", "name_hash"];

fn fields() -> Fields {
    let text = TEXT_FIELDS.map(|name| Field::new(name, DataType::Utf8, true));
    text.into_iter().chain(NUMBER_FIELDS.map(|name| Field::new(name, DataType::Int64, true))).collect()
}

pub fn reference_type() -> DataType {
    DataType::Struct(fields())
}

/// Goes by the field names alone, because other libraries reorder fields and change string and number types.
pub fn is_reference(data_type: &DataType) -> bool {
    let DataType::Struct(found) = data_type else { return false };
    let mut names = TEXT_FIELDS.iter().chain(&NUMBER_FIELDS);
    found.len() == TEXT_FIELDS.len() + NUMBER_FIELDS.len() && names.all(|name| found.find(name).is_some())
}

pub(crate) struct ReferencesBuilder {
    root: String,
    shard_path: LastShard<String>,
    texts: [StringBuilder; 2],
    numbers: [Int64Builder; 4],
    present: NullBufferBuilder,
}

impl ReferencesBuilder {
    pub fn new(root: &Location) -> Self {
        Self {
            root: root.to_string(),
            shard_path: LastShard::new(),
            texts: Default::default(),
            numbers: Default::default(),
            present: NullBufferBuilder::new(0),
        }
    }
}

impl PlaceSink for ReferencesBuilder {
    fn push(&mut self, place: Option<Place<'_>>) -> Result<()> {
        self.present.append(place.is_some());
        let Some(place) = place else {
            self.texts.iter_mut().for_each(StringBuilder::append_null);
            self.numbers.iter_mut().for_each(Int64Builder::append_null);
            return Ok(());
        };
        let shard =
            self.shard_path.get(&place, |name| Ok(format!("{}/{name}", place.shards_dir.trim_end_matches('/'))))?;
        self.texts[0].append_value(&self.root);
        self.texts[1].append_value(shard);
        let numbers = [place.offset, place.length, place.sample_id, i64::from(place.name_hash)];
        self.numbers.iter_mut().zip(numbers).for_each(|(builder, number)| builder.append_value(number));
        Ok(())
    }

    fn finish(mut self) -> ArrayRef {
        let texts = self.texts.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef);
        let numbers = self.numbers.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef);
        Arc::new(StructArray::new(fields(), texts.chain(numbers).collect(), self.present.finish()))
    }
}

/// Checks references against the access rules, and gives the cells with which `reader` can fetch them.
pub fn cells_of_references(references: &dyn Array, reader: &BlobReader, access: &Access) -> Result<ArrayRef> {
    let Some(references) = references.as_struct_opt().filter(|_| is_reference(references.data_type())) else {
        return Err(Error::argument(format_args!("expected a blob reference, not {}", references.data_type())));
    };
    let typed = |field: &Arc<Field>| cast(references.column_by_name(field.name()).expect("checked"), field.data_type());
    let columns = fields().iter().map(typed).collect::<Result<Vec<_>, _>>()?;
    let (roots, shards) = (columns[0].as_string::<i32>(), columns[1].as_string::<i32>());
    let [offsets, lengths, sample_ids, name_hashes] = [2, 3, 4, 5].map(|at| columns[at].as_primitive::<Int64Type>());

    let mut cells = CellsBuilder::new(reader, &Location::parse("/")?, access, references.len());
    let mut current_root = None;
    for row in 0..references.len() {
        if references.is_null(row) {
            cells.push(None)?;
            continue;
        }
        if columns.iter().any(|column| column.is_null(row)) {
            return Err(Error::argument("a blob reference has a field that is NULL or of the wrong type"));
        }
        if current_root.replace(roots.value(row)) != Some(roots.value(row)) {
            cells.set_root(access.reference_root(roots.value(row))?);
        }
        let (shards_dir, shard) = shards.value(row).rsplit_once('/').unwrap_or(("", shards.value(row)));
        cells.push(Some(Place {
            shards_dir,
            shard: Some(shard),
            shard_id: 0,
            offset: offsets.value(row),
            length: lengths.value(row),
            sample_id: sample_ids.value(row),
            name_hash: name_hashes.value(row) as u32,
        }))?;
    }
    Ok(cells.finish())
}
