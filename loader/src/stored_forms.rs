//! Columns that other libraries store in a form of their own: media with their paths, and tensors without their shapes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeListArray, UInt64Array, new_empty_array};
use arrow::compute::{cast, is_null, nullif, take};
use arrow::datatypes::{DataType, Field, Schema};
use ferrosql_dataset::{Result, convert};
use serde_json::Value;

use crate::is_blob;

const MOST_AXES: usize = 32;

#[derive(Clone)]
pub(crate) enum StoredForm {
    /// Hugging Face's `struct<bytes, path>`, of which a decoder takes the bytes.
    Media,
    /// Arrow's `fixed_shape_tensor`: the shape as it is stored, and which of its axes each of the tensor's is.
    FlatTensor { shape: Vec<usize>, axes: Vec<usize> },
    /// Hugging Face's `Array2D` and so on, which are lists of lists.
    NestedLists(Vec<usize>),
}

fn numbers(list: &Value) -> Option<Vec<usize>> {
    let numbers = list.as_array().filter(|list| (1..=MOST_AXES).contains(&list.len()))?.iter();
    numbers
        .map(|number| number.as_u64().filter(|&number| number <= i32::MAX as u64).map(|number| number as usize))
        .collect()
}

/// The form of each column, and the schema that they have once they are plain.
pub(crate) fn of(schema: &Schema, decoded: &[usize]) -> Result<(Vec<Option<StoredForm>>, Schema)> {
    let (mut forms, mut fields) = (Vec::new(), Vec::new());
    for (column, field) in schema.fields().iter().enumerate() {
        let form = StoredForm::of(field, decoded.contains(&column));
        let plain = form.as_ref().map(|form| form.plain(&new_empty_array(field.data_type()))).transpose()?;
        fields.push(Field::new(field.name(), plain.as_ref().map_or(field.data_type(), Array::data_type).clone(), true));
        forms.push(form);
    }
    Ok((forms, Schema::new(fields)))
}

impl StoredForm {
    fn of(field: &Field, is_decoded: bool) -> Option<Self> {
        if let DataType::Struct(members) = field.data_type() {
            let has_bytes = members.find("bytes").is_some_and(|(_, bytes)| is_blob(bytes.data_type()));
            return (is_decoded && has_bytes).then_some(Self::Media);
        }
        let about: Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
        match (field.extension_type_name()?, field.data_type()) {
            ("arrow.fixed_shape_tensor", DataType::FixedSizeList(_, length @ 1..)) => {
                let shape = numbers(&about["shape"])?;
                let axes = numbers(&about["permutation"]).unwrap_or_else(|| (0..shape.len()).collect());
                let fits = shape.iter().try_fold(1usize, |all, &side| all.checked_mul(side)) == Some(*length as usize)
                    && axes.len() == shape.len()
                    && (0..shape.len()).all(|axis| axes.contains(&axis));
                fits.then_some(Self::FlatTensor { shape, axes })
            }
            (name, stored) if name.starts_with("datasets.features.features.Array") => {
                let shape = numbers(&about[0]).filter(|shape| !shape.contains(&0))?;
                item_type(stored, shape.len()).map(|_| Self::NestedLists(shape))
            }
            _ => None,
        }
    }

    /// As blobs, or as lists of fixed size inside each other.
    pub fn plain(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::Media => Ok(nullif(&cast(&stored.as_struct()["bytes"], &DataType::LargeBinary)?, &is_null(stored)?)?),
            Self::FlatTensor { shape, axes } => shaped(stored.as_fixed_size_list(), shape, axes),
            Self::NestedLists(shape) => {
                let item = item_type(stored.data_type(), shape.len()).expect("it was checked").clone();
                let around = |item, &side: &usize| DataType::new_fixed_size_list(item, side as i32, true);
                convert(stored, &shape.iter().rev().fold(item, around))
            }
        }
    }
}

fn item_type(lists: &DataType, depth: usize) -> Option<&DataType> {
    (0..depth).try_fold(lists, |lists, _| match lists {
        DataType::List(item) | DataType::LargeList(item) => Some(item.data_type()),
        _ => None,
    })
}

fn shaped(flat: &FixedSizeListArray, shape: &[usize], axes: &[usize]) -> Result<ArrayRef> {
    let mut values = Arc::clone(flat.values());
    if !axes.is_sorted() && !flat.is_empty() {
        let row_starts: Vec<u64> = (0..flat.len() as u64).map(|row| row * flat.value_length() as u64).collect();
        let places = axes.iter().fold(row_starts, |starts, &axis| {
            let step = shape[axis + 1..].iter().product::<usize>() as u64;
            starts.iter().flat_map(|start| (0..shape[axis] as u64).map(move |at| start + at * step)).collect()
        });
        values = take(&values, &UInt64Array::from(places), None)?;
    }
    for (depth, &axis) in axes.iter().enumerate().rev() {
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let nulls = flat.nulls().filter(|_| depth == 0).cloned();
        values = Arc::new(FixedSizeListArray::try_new(item, shape[axis] as i32, values, nulls)?);
    }
    Ok(values)
}
