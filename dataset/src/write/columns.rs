//! How a source's columns are stored, so that ferroload can read them and we can restore them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use crate::manifest::{DeclaredColumns, SchemaEntry};
use crate::table::{STRUCTURAL_NAMES, free_name};
use crate::{Error, ErrorKind, Result};

pub(super) struct ModalityColumn {
    pub name: String,
    position: usize,
}

pub(super) struct Columns {
    basename: Option<usize>,
    pub modalities: Vec<ModalityColumn>,
    /// The source position of each metadata column, in the stored order.
    values: Vec<usize>,
    pub stored_schema: SchemaRef,
    declared: Schema,
    stored_as: BTreeMap<String, String>,
}

fn is_blob(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_blob(values),
        other => matches!(other, DataType::Binary | DataType::LargeBinary | DataType::BinaryView),
    }
}

/// A dictionary comes back as its values: rebuilt per row group, it would have other codes and another order.
fn declared_field(field: &FieldRef) -> FieldRef {
    match field.data_type() {
        DataType::Dictionary(_, values) => Arc::new(Field::new(field.name(), values.as_ref().clone(), true)),
        _ => Arc::clone(field),
    }
}

/// ferroload reads only 64-bit numbers and plain text, so narrower types are widened.
fn stored_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Dictionary(_, values) => stored_type(values),
        integer if integer.is_integer() && integer != &DataType::UInt64 => Some(DataType::Int64),
        float if float.is_floating() => Some(DataType::Float64),
        other => portable_type(other),
    }
}

/// A type that Parquet describes without Arrow's help and that does not break ferroload.
fn portable_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    let inner =
        |field: &FieldRef| Some(Arc::new(field.as_ref().clone().with_data_type(portable_type(field.data_type())?)));
    Some(match data_type {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView => Binary,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Dictionary(_, values) => portable_type(values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            List(inner(item)?)
        }
        Struct(fields) if !fields.is_empty() => Struct(fields.iter().map(inner).collect::<Option<_>>()?),
        Map(entries, sorted) => Map(inner(entries)?, *sorted),
        Struct(_) | Union(..) | RunEndEncoded(..) | Interval(_) => return None,
        other => other.clone(),
    })
}

impl Columns {
    pub fn plan(schema: &Schema) -> Result<Self> {
        let fields = schema.fields();
        let mut names = HashSet::new();
        if let Some(repeated) = fields.iter().find(|field| !names.insert(field.name().as_str())) {
            return Err(Error::argument(format_args!("two columns are named '{}'; rename one", repeated.name())));
        }
        if schema.field_with_name("sample_id").is_ok_and(|ids| !ids.data_type().is_numeric()) {
            return Err(Error::argument(
                "column 'sample_id' would be replaced by row numbers; rename it, as to basename",
            ));
        }
        let basename = fields.iter().position(|field| field.name() == "basename");
        let modalities: Vec<ModalityColumn> = (0..fields.len())
            .filter(|&position| is_blob(fields[position].data_type()) && Some(position) != basename)
            .map(|position| ModalityColumn { name: fields[position].name().clone(), position })
            .collect();
        let is_made_afresh = |field: &Field| {
            let is_length_of = |modality: &ModalityColumn| field.name().strip_suffix("_len") == Some(&modality.name);
            !is_blob(field.data_type()) && (field.name() == "sample_id" || modalities.iter().any(is_length_of))
        };
        let kept: Vec<usize> = (0..fields.len())
            .filter(|&position| Some(position) != basename && !is_made_afresh(&fields[position]))
            .collect();
        let mut values: Vec<usize> = kept.iter().copied().filter(|&at| !is_blob(fields[at].data_type())).collect();
        // ferroload confuses a struct's field with a later column of the same name.
        values.sort_by_key(|&position| fields[position].data_type().is_nested());

        let mut stored = vec![
            Field::new("sample_id", DataType::UInt64, false),
            Field::new("shard_id", DataType::UInt32, false),
            Field::new("basename", DataType::Utf8, false),
            Field::new("shard", DataType::Utf8, true),
        ];
        for modality in &modalities {
            stored.extend(
                ["off", "len"].map(|end| Field::new(format!("{}_{end}", modality.name), DataType::Int64, true)),
            );
        }
        let mut stored_as = BTreeMap::new();
        for field in values.iter().map(|&position| &fields[position]) {
            let restorable =
                |stored: &DataType| cast(&new_null_array(stored, 1), declared_field(field).data_type()).is_ok();
            let Some(data_type) = stored_type(field.data_type()).filter(restorable) else {
                let message = format!("column '{}': the type {} cannot be stored", field.name(), field.data_type());
                return Err(Error::new(ErrorKind::Unsupported, message));
            };
            // ferroload takes any `x_off` beside an `x_len` for a blob.
            let looks_structural = |name: &str| {
                let stem = name.strip_suffix("_off");
                STRUCTURAL_NAMES.contains(&name)
                    || stem.is_some_and(|stem| {
                        names.contains(format!("{stem}_len").as_str()) || modalities.iter().any(|m| m.name == stem)
                    })
            };
            let name = free_name(field.name(), |name| {
                !looks_structural(name) && (name == field.name() || !names.contains(name))
            });
            if &name != field.name() {
                stored_as.insert(field.name().clone(), name.clone());
            }
            stored.push(Field::new(name, data_type, true));
        }
        let declared = Schema::new(kept.iter().map(|&position| declared_field(&fields[position])).collect::<Vec<_>>());
        Ok(Self { basename, modalities, values, stored_schema: Arc::new(Schema::new(stored)), declared, stored_as })
    }

    /// The source's basenames. A row without one is named by its id.
    pub fn basenames(&self, batch: &RecordBatch, first_id: u64) -> Result<StringArray> {
        let given = self.basename.map(|position| cast(batch.column(position), &DataType::Utf8)).transpose();
        let given = given.map_err(|error| Error::from(error).at("column 'basename'"))?;
        let given = given.as_ref().map(|names| names.as_string::<i32>());
        if let Some(complete) = given.filter(|names| names.null_count() == 0) {
            return Ok(complete.clone());
        }
        let name = |row: usize| match given.filter(|names| names.is_valid(row)) {
            Some(names) => names.value(row).to_owned(),
            None => format!("{:09}", first_id + row as u64),
        };
        Ok(StringArray::from_iter_values((0..batch.num_rows()).map(name)))
    }

    pub fn blobs(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.modalities
            .iter()
            .map(|modality| Ok(cast(batch.column(modality.position), &DataType::LargeBinary)?))
            .collect()
    }

    pub fn values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let store = |(&position, field): (&usize, &FieldRef)| {
            cast(batch.column(position), field.data_type())
                .map_err(|error| Error::from(error).at(format_args!("column '{}'", field.name())))
        };
        self.values.iter().zip(self.value_fields()).map(store).collect()
    }

    fn value_fields(&self) -> &[FieldRef] {
        let fields = self.stored_schema.fields();
        &fields[fields.len() - self.values.len()..]
    }

    pub fn declared(&self) -> DeclaredColumns {
        DeclaredColumns::new(&self.declared, self.stored_as.clone())
    }

    /// The metadata columns, for readers that know only the manifest's `schema`.
    pub fn schema_entries(&self) -> Vec<SchemaEntry> {
        let entry = |field: &FieldRef| SchemaEntry {
            name: field.name().clone(),
            dtype: field.data_type().to_string().to_lowercase(),
            attrs: serde_json::Map::new(),
        };
        self.value_fields().iter().map(entry).collect()
    }
}
