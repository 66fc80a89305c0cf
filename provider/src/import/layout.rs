//! The columns that fields become, and batches of them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryBuilder};
use arrow::datatypes::{DataType, Field};
use ferrosql_dataset::Result;

use super::fields::{Fields, Part, Value};
use crate::formats::json::Shape;
use crate::formats::widen::{conformed, settled};

pub(super) struct Column {
    /// The name is the one that it would like, which another column may have too.
    pub field: Field,
    /// The fields that fill it. Only blobs of one kind, such as `jpg` and `png`, share a column.
    pub sources: Vec<usize>,
    /// Its position among the keys of a JSON object.
    key: Option<usize>,
}

impl Column {
    pub fn is_blob(&self) -> bool {
        self.field.data_type() == &DataType::LargeBinary
    }
}

pub(super) struct Layout {
    pub fields: Fields,
    /// Blobs come first. The order does not depend on that of the files.
    pub columns: Vec<Column>,
}

impl Layout {
    pub fn new(fields: Fields) -> Self {
        let mut sorted: Vec<_> = fields.known.iter().enumerate().filter(|(_, (_, field))| field.is_used).collect();
        sorted.sort_by_key(|(_, (name, field))| (field.kind, name.contains('.'), *name));
        let mut columns: Vec<Column> = Vec::new();
        for (number, (name, field)) in sorted {
            let column = |name: &str, data_type, key| Column {
                field: settled(&Field::new(name, data_type, true)),
                sources: vec![number],
                key,
            };
            let is_blob = field.kind.is_blob();
            let is_crowded =
                is_blob && fields.known.values().any(|f| f.is_crowded && f.kind.is_blob() && f.column == field.column);
            let namesake = columns.iter_mut().find(|column| fields.known[column.sources[0]].column == field.column);
            let wanted = if is_crowded || namesake.is_some() { name.replace('.', "_") } else { field.column.clone() };
            match (&field.shape, namesake) {
                (_, Some(shared)) if is_blob && !is_crowded => shared.sources.push(number),
                _ if is_blob => columns.push(column(&wanted, DataType::LargeBinary, None)),
                (Shape::Object(keys), _) if field.spreads => {
                    let keys = keys.iter().enumerate();
                    columns.extend(keys.map(|(at, (key, shape))| column(key, shape.data_type(), Some(at))));
                }
                (shape, _) => columns.push(column(&wanted, shape.data_type(), None)),
            }
        }
        Self { fields, columns }
    }

    /// The `wanted` columns of these samples.
    pub fn arrays(&self, wanted: impl Iterator<Item = usize>, samples: &[Vec<Part>]) -> Result<Vec<ArrayRef>> {
        let mut parsed: HashMap<usize, ArrayRef> = HashMap::new();
        let array = |column: &Column| {
            let values = samples.iter().map(|parts| parts.iter().find(|part| column.sources.contains(&part.field)));
            let values = values.map(|part| Some(&part?.value));
            if column.is_blob() {
                return Ok(blobs(values));
            }
            let whole = match parsed.entry(column.sources[0]) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => slot.insert(self.parse(column.sources[0], values)?),
            };
            let values = column.key.map_or(&*whole, |key| whole.as_struct().column(key));
            conformed(Some(values), &column.field, samples.len())
        };
        wanted.map(|position| &self.columns[position]).map(array).collect()
    }

    fn parse<'a>(&self, field: usize, values: impl ExactSizeIterator<Item = Option<&'a Value>>) -> Result<ArrayRef> {
        let texts = values.map(|value| if let Value::Text(text) = value? { Some(text.as_str()) } else { None });
        self.fields.known[field].column(texts)
    }
}

fn blobs<'a>(values: impl ExactSizeIterator<Item = Option<&'a Value>> + Clone) -> ArrayRef {
    let blobs = values.map(|value| if let Value::Blob(bytes) = value? { Some(bytes) } else { None });
    let mut column = LargeBinaryBuilder::with_capacity(blobs.len(), blobs.clone().flatten().map(Vec::len).sum());
    column.extend(blobs);
    Arc::new(column.finish())
}
