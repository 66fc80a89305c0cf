//! Lists of numbers with nothing missing, such as tokens, embeddings and tensors.
//!
//! The library would spend most of its time on their levels, number by number. Here those are runs already.

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::DataType;
use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

use super::gather::Excerpt;
use super::map::Levels;
use super::plain::fixed_width;

/// The array of these `rows`, unless it is of another kind, or has a NULL or an empty list.
pub(super) fn array(
    data_type: &DataType,
    column: &ColumnDescriptor,
    excerpts: &[&Excerpt],
    rows: usize,
) -> Option<ArrayRef> {
    let starts = list_starts(column, excerpts)?;
    (starts.first()?.len() == rows + 1).then(|| nested(data_type, &starts, column, excerpts))?.map(make_array)
}

/// For each depth, the item at which each list starts, and then the number of items.
fn list_starts(column: &ColumnDescriptor, excerpts: &[&Excerpt]) -> Option<Vec<Vec<usize>>> {
    let (deepest, present) = (column.max_rep_level() as usize, column.max_def_level() as u16);
    let (mut starts, mut values) = (vec![Vec::new(); deepest], 0);
    let mut begin_lists = |from_depth: usize, values: usize| {
        for depth in from_depth..deepest {
            let items = starts.get(depth + 1).map_or(values, Vec::len);
            starts[depth].push(items);
        }
    };
    for &Levels(repetition, definition, count) in excerpts.iter().flat_map(|excerpt| &excerpt.levels) {
        if definition != present {
            return None;
        }
        if usize::from(repetition) < deepest {
            (values..values + count as usize).for_each(|value| begin_lists(repetition.into(), value));
        }
        values += count as usize;
    }
    begin_lists(0, values);
    Some(starts)
}

fn nested(
    data_type: &DataType,
    starts: &[Vec<usize>],
    column: &ColumnDescriptor,
    excerpts: &[&Excerpt],
) -> Option<ArrayData> {
    let array = ArrayData::builder(data_type.clone());
    let Some((own, deeper)) = starts.split_first() else {
        let numbers = numbers(data_type, column, excerpts)?;
        return array.len(numbers.len() / data_type.primitive_width()?).add_buffer(numbers).build().ok();
    };
    let (item, array) = match data_type {
        DataType::List(item) => {
            let offsets = own.iter().map(|&start| i32::try_from(start).ok()).collect::<Option<Vec<_>>>()?;
            (item, array.add_buffer(offsets.into()))
        }
        DataType::LargeList(item) => (item, array.add_buffer(own.iter().map(|&start| start as i64).collect())),
        DataType::FixedSizeList(item, length) if (0..).zip(own).all(|(at, &start)| start == at * *length as usize) => {
            (item, array)
        }
        _ => return None,
    };
    array.len(own.len() - 1).add_child_data(nested(item.data_type(), deeper, column, excerpts)?).build().ok()
}

fn numbers(data_type: &DataType, column: &ColumnDescriptor, excerpts: &[&Excerpt]) -> Option<Buffer> {
    let is_number = data_type.is_integer() || data_type.is_floating();
    let (width, stored_width) = (data_type.primitive_width().filter(|_| is_number)?, fixed_width(column)?);
    let append: fn(&mut MutableBuffer, &[u8]) = match (column.physical_type(), width) {
        _ if width == stored_width => MutableBuffer::extend_from_slice,
        (Type::INT32, 1) => append_narrowed::<1>,
        (Type::INT32, 2) => append_narrowed::<2>,
        _ => return None,
    };
    let count = excerpts.iter().map(|excerpt| excerpt.values().len() / stored_width).sum::<usize>();
    let mut numbers = MutableBuffer::new(count * width);
    excerpts.iter().for_each(|excerpt| append(&mut numbers, excerpt.values()));
    Some(numbers.into())
}

/// Parquet stores small integers in four bytes.
fn append_narrowed<const WIDTH: usize>(numbers: &mut MutableBuffer, stored: &[u8]) {
    let (start, stored) = (numbers.len(), stored.as_chunks::<4>().0);
    numbers.resize(start + stored.len() * WIDTH, 0);
    for (number, stored) in numbers[start..].as_chunks_mut::<WIDTH>().0.iter_mut().zip(stored) {
        number.copy_from_slice(&stored[..WIDTH]);
    }
}
