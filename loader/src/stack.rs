//! One tensor from a tensor per row.

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::DataType;
use ferrosql_dataset::{Error, Result};

use crate::nulls::converted;
use crate::{Batch, Column, Tensor};

pub(crate) fn length_name(column: &str) -> String {
    format!("{column}_length")
}

/// What the tensors of a column of numbers, or of lists of them, hold.
pub(crate) fn element_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            element_type(item.data_type())
        }
        DataType::Dictionary(_, plain) => element_type(plain),
        decimal if decimal.is_decimal() => DataType::Float64,
        number => number.clone(),
    }
}

pub(crate) fn if_alike(rows: Vec<Tensor>) -> Column {
    let is_like_first = |row: &Tensor| row.shape == rows[0].shape && row.data_type == rows[0].data_type;
    let Some(first) = rows.first().filter(|_| rows.iter().all(is_like_first)) else {
        return Column::Tensors(rows.into_iter().map(Some).collect());
    };
    let mut data = MutableBuffer::new(rows.len() * first.bytes().len());
    rows.iter().for_each(|row| data.extend_from_slice(row.bytes()));
    Column::Tensor(Tensor::new(first.data_type.clone(), [&[rows.len()][..], &first.shape].concat(), data))
}

/// Pads the first axis of each row with `value`, up to the longest, and adds the lengths as a column.
pub(crate) fn add_padded(batch: &mut Batch, name: &str, rows: &[Tensor], value: &ArrayRef) -> Result<()> {
    let Some(first) = rows.first() else { return Ok(()) };
    let differs = |row: &&Tensor| {
        row.shape.is_empty() || row.shape.get(1..) != first.shape.get(1..) || row.data_type != first.data_type
    };
    if let Some(other) = rows.iter().find(differs) {
        return Err(Error::argument(format_args!(
            "cannot pad column '{name}': its arrays may differ only in the length of their first axis, and a batch has \
             {} {:?} and {} {:?}",
            first.data_type, first.shape, other.data_type, other.shape
        )));
    }
    let value =
        converted(value, &first.data_type).map_err(|error| error.at(format_args!("pad for column '{name}'")))?;
    let element = match value.as_boolean_opt() {
        Some(flag) => vec![flag.value(0).into()],
        None => value.to_data().buffers()[0][..first.data_type.primitive_width().unwrap_or(1)].to_vec(),
    };
    let longest = rows.iter().max_by_key(|row| row.shape[0]).unwrap_or(first);
    let padding = element.repeat(longest.bytes().len() / element.len());
    let mut data = MutableBuffer::new(rows.len() * padding.len());
    for row in rows {
        data.extend_from_slice(row.bytes());
        data.extend_from_slice(&padding[row.bytes().len()..]);
    }
    let padded = Tensor::new(first.data_type.clone(), [&[rows.len()][..], &longest.shape].concat(), data);
    let lengths: Vec<i64> = rows.iter().map(|row| row.shape[0] as i64).collect();
    let lengths = Tensor::of_values(DataType::Int64, vec![rows.len()], &lengths);
    batch.extend([(name.to_owned(), Column::Tensor(padded)), (length_name(name), Column::Tensor(lengths))]);
    Ok(())
}
