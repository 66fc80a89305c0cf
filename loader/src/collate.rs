//! Small columns in the form that a training loop takes.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use ferrosql_dataset::{Error, Result};

use crate::Tensor;

pub enum Column {
    /// All rows, stacked.
    Tensor(Tensor),
    /// A tensor per row, where their shapes may differ.
    Tensors(Vec<Option<Tensor>>),
    /// Undecoded blobs, in what `LoaderOptions::allocate_blobs` made.
    Blobs(Box<dyn BlobList>),
    /// Text, bytes, and whatever else has no tensor.
    Values(ArrayRef),
}

/// Memory in the caller's own form, which blobs are read into with no further copy.
pub trait BlobList: std::any::Any + Send + Sync {
    /// One for each row, and an empty one for a NULL.
    fn buffers(&mut self) -> Vec<&mut [u8]>;
}

pub type Batch = Vec<(String, Column)>;

fn is_tensor(data_type: &DataType) -> bool {
    match data_type {
        DataType::FixedSizeList(item, _) => is_tensor(item.data_type()),
        DataType::Dictionary(_, values) => is_tensor(values),
        other => other.is_numeric() || other == &DataType::Boolean,
    }
}

fn is_ragged(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(item) | DataType::LargeList(item) if is_tensor(item.data_type()))
}

fn lists(array: &dyn Array) -> Box<dyn Iterator<Item = Option<ArrayRef>> + '_> {
    match array.data_type() {
        DataType::List(_) => Box::new(array.as_list::<i32>().iter()),
        _ => Box::new(array.as_list::<i64>().iter()),
    }
}

/// NULLs must have been ruled out by `check_nulls`.
pub(crate) fn collate(array: &ArrayRef) -> Result<Column> {
    Ok(match array.data_type() {
        dense if is_tensor(dense) => Column::Tensor(tensor(array, vec![array.len()])?),
        ragged if is_ragged(ragged) => {
            let rows = lists(array).map(|list| list.map(|list| tensor(&list, vec![list.len()])).transpose());
            Column::Tensors(rows.collect::<Result<_>>()?)
        }
        _ => Column::Values(ArrayRef::clone(array)),
    })
}

fn tensor(values: &ArrayRef, mut shape: Vec<usize>) -> Result<Tensor> {
    match values.data_type() {
        DataType::FixedSizeList(_, length) => {
            shape.push(*length as usize);
            tensor(values.as_fixed_size_list().values(), shape)
        }
        DataType::Dictionary(_, plain) => tensor(&cast(values, plain)?, shape),
        DataType::Boolean => {
            let bytes: Vec<u8> = values.as_boolean().values().iter().map(u8::from).collect();
            Ok(Tensor::of_values(DataType::Boolean, shape, &bytes))
        }
        number if number.is_integer() || number.is_floating() => {
            let (data, width) = (values.to_data(), number.primitive_width().expect("numbers have a width"));
            Ok(Tensor::of_values(
                number.clone(),
                shape,
                &data.buffers()[0][data.offset() * width..][..data.len() * width],
            ))
        }
        _decimal => tensor(&cast(values, &DataType::Float64)?, shape),
    }
}

/// The first row that is NULL, or has a NULL inside its tensor.
fn first_null(array: &dyn Array) -> Option<usize> {
    let own = array
        .logical_nulls()
        .filter(|nulls| nulls.null_count() > 0)
        .and_then(|nulls| nulls.iter().position(|valid| !valid));
    let inner = array
        .as_fixed_size_list_opt()
        .and_then(|lists| Some(first_null(lists.values())? / lists.value_length() as usize));
    own.into_iter().chain(inner).min()
}

/// Refuses a NULL that would have to become a number or an image. `position` gives a row's place in the query.
pub(crate) fn check_nulls(
    rows: &RecordBatch,
    decoders: &[Option<usize>],
    position: impl Fn(usize) -> u64,
) -> Result<()> {
    for ((field, array), decoder) in rows.schema_ref().fields().iter().zip(rows.columns()).zip(decoders) {
        let null = if decoder.is_some() || is_tensor(array.data_type()) {
            first_null(array)
        } else if is_ragged(array.data_type()) {
            lists(array).position(|list| list.is_some_and(|list| first_null(&list).is_some()))
        } else {
            None
        };
        if let Some(row) = null {
            let (name, place) = (field.name(), describe_row(rows, row, position(row)));
            return Err(Error::argument(format_args!(
                "column '{name}' has a NULL in {place}, which no tensor can hold; leave such rows out with WHERE, or \
                 replace the NULL with coalesce"
            )));
        }
    }
    Ok(())
}

/// Names a row as well as the selected columns allow.
pub(crate) fn describe_row(rows: &RecordBatch, row: usize, position: u64) -> String {
    let value = |column| array_value_to_string(rows.column_by_name(column)?, row).ok();
    match value("basename").or_else(|| value("sample_id")) {
        Some(sample) => format!("row {position} of the query (sample {sample})"),
        None => format!("row {position} of the query"),
    }
}
