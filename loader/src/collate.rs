//! Small columns in the form that a training loop takes.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use ferrosql_dataset::Result;

use crate::Tensor;

pub enum Column {
    /// All rows, stacked.
    Tensor(Tensor),
    /// A tensor per row, where their shapes may differ.
    Tensors(Vec<Option<Tensor>>),
    /// Undecoded blobs, in what an [`AllocateBlobs`](crate::AllocateBlobs) made.
    Blobs(Box<dyn BlobList>),
    /// Text, bytes, and whatever else has no tensor.
    Values(ArrayRef),
    /// Text that has been found to be JSON.
    Json(ArrayRef),
}

impl Column {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Tensor(tensor) => tensor.bytes().len(),
            Self::Tensors(rows) => rows.iter().flatten().map(|tensor| tensor.bytes().len()).sum(),
            Self::Blobs(blobs) => blobs.bytes(),
            Self::Values(values) | Self::Json(values) => values.get_buffer_memory_size(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Stacked,
    /// For rows that are handed out one by one: no column is a `Column::Tensor`, and plain numbers are values.
    Separate,
}

/// Memory in the caller's own form, which blobs are read into with no further copy.
pub trait BlobList: std::any::Any + Send + Sync {
    /// One for each row, and an empty one for a NULL.
    fn buffers(&mut self) -> Vec<&mut [u8]>;
    fn bytes(&self) -> usize;
    /// Leaves only the rows that are marked.
    fn retain(&mut self, kept: &[bool]);
}

pub type Batch = Vec<(String, Column)>;

pub(crate) fn is_tensor(data_type: &DataType) -> bool {
    match data_type {
        DataType::FixedSizeList(item, _) => is_tensor(item.data_type()),
        DataType::Dictionary(_, values) => is_tensor(values),
        other => other.is_numeric() || other == &DataType::Boolean,
    }
}

pub(crate) fn is_ragged(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(item) | DataType::LargeList(item) if is_tensor(item.data_type()))
}

pub(crate) fn lists(array: &dyn Array) -> Box<dyn Iterator<Item = Option<ArrayRef>> + '_> {
    match array.data_type() {
        DataType::List(_) => Box::new(array.as_list::<i32>().iter()),
        DataType::LargeList(_) => Box::new(array.as_list::<i64>().iter()),
        _ => Box::new(array.as_fixed_size_list().iter()),
    }
}

/// NULLs must have been ruled out by `Columns::usable`.
pub(crate) fn collate(array: ArrayRef, form: Form) -> Result<Column> {
    Ok(match array.data_type() {
        dense if is_tensor(dense) && form == Form::Stacked => Column::Tensor(tensor(vec![array.len()], array)?),
        DataType::Dictionary(_, plain) => collate(cast(&array, plain)?, form)?,
        decimal if decimal.is_decimal() => Column::Values(cast(&array, &DataType::Float64)?),
        list if is_ragged(list) || (is_tensor(list) && list.is_nested()) => {
            let rows = lists(&array).map(|list| list.map(|list| tensor(vec![list.len()], list)).transpose());
            Column::Tensors(rows.collect::<Result<_>>()?)
        }
        _ => Column::Values(array),
    })
}

/// It takes over the array's memory if nothing else has a part in that.
fn tensor(mut shape: Vec<usize>, mut values: ArrayRef) -> Result<Tensor> {
    while let Some(lists) = values.as_fixed_size_list_opt() {
        shape.push(lists.value_length() as usize);
        values = ArrayRef::clone(lists.values());
    }
    match values.data_type().clone() {
        DataType::Dictionary(_, plain) => tensor(shape, cast(&values, &plain)?),
        DataType::Boolean => {
            let bytes: Vec<u8> = values.as_boolean().values().iter().map(u8::from).collect();
            Ok(Tensor::of_values(DataType::Boolean, shape, &bytes))
        }
        number if number.is_integer() || number.is_floating() => {
            let (data, width) = (values.to_data(), number.primitive_width().expect("numbers have a width"));
            let bytes = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
            drop((data, values));
            let own = if bytes.ptr_offset() == 0 { bytes.into_mutable() } else { Err(bytes) };
            Ok(match own {
                Ok(own) => Tensor::new(number, shape, own),
                Err(shared) => Tensor::of_values(number, shape, shared.as_slice()),
            })
        }
        _decimal => tensor(shape, cast(&values, &DataType::Float64)?),
    }
}
