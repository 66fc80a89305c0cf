//! What Arrow's own kernels leave to be done.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, ListArray, MutableArrayData, RecordBatch, RecordBatchOptions, make_array,
};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use arrow::error::ArrowError;

use crate::Result;

pub fn children(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) | Map(item, _) => {
            vec![item]
        }
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::new(),
    }
}

/// A copy that starts at the start of its buffers, and keeps no larger array alive.
pub(crate) fn compacted(array: &ArrayRef) -> Result<ArrayRef> {
    let data = array.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.try_extend(0, 0, data.len())?;
    Ok(make_array(copy.freeze()))
}

/// Arrow's cast, except that it is right for slices too: of a sliced list, Arrow 59 makes a fixed-size list that has
/// the values of the first rows.
pub fn convert(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(Arc::clone(array));
    }
    let is_unsliced = |list: &ListArray| list.offsets()[0] == 0 && !list.value_type().is_nested();
    let is_safe = !data_type.is_nested()
        || array.as_list_opt().is_some_and(is_unsliced)
        || array.as_fixed_size_list_opt().is_some_and(|list| !list.value_type().is_nested());
    Ok(arrow::compute::cast(&if is_safe { Arc::clone(array) } else { compacted(array)? }, data_type)?)
}

/// Arrow's `interleave`, with one copy for each row of a tensor, where Arrow makes one for each of its innermost lists.
pub fn interleave(arrays: &[&dyn Array], slots: &[(usize, usize)]) -> Result<ArrayRef> {
    let is_tensor = |array: &&dyn Array| matches!(array.data_type(), DataType::FixedSizeList(..));
    let tensors = arrays.iter().map(|array| is_tensor(array).then(|| dense(*array))?).collect::<Option<Vec<_>>>();
    let Some(tensors) = tensors.filter(|tensors| !tensors.is_empty()) else {
        return Ok(arrow::compute::interleave(arrays, slots)?);
    };
    let row_bytes = tensors[0].1;
    let mut values = MutableBuffer::new(slots.len() * row_bytes);
    slots.iter().for_each(|&(array, row)| values.extend_from_slice(&tensors[array].0[row * row_bytes..][..row_bytes]));
    Ok(make_array(of_dense(arrays[0].data_type(), slots.len(), values.into())?))
}

/// The bytes of numbers, or of lists of fixed size around them, and the size of a row. `None` if there is a NULL.
fn dense(array: &dyn Array) -> Option<(Buffer, usize)> {
    match array.as_fixed_size_list_opt() {
        _ if array.null_count() > 0 => None,
        Some(lists) => dense(lists.values()).map(|(bytes, item)| (bytes, item * lists.value_length() as usize)),
        None => {
            let (width, data) = (array.data_type().primitive_width()?, array.to_data());
            Some((data.buffers()[0].slice(data.offset() * width), width))
        }
    }
}

fn of_dense(data_type: &DataType, rows: usize, values: Buffer) -> Result<ArrayData> {
    let array = ArrayData::builder(data_type.clone()).len(rows);
    Ok(match data_type {
        DataType::FixedSizeList(item, length) => {
            array.add_child_data(of_dense(item.data_type(), rows * *length as usize, values)?).build()?
        }
        _ => array.add_buffer(values).build()?,
    })
}

/// Whether a column of this type is a modality.
pub fn is_blob(data_type: &DataType) -> bool {
    matches!(undictionaried(data_type), DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// A dictionary comes back as its values: rebuilt per row group, it would have other codes and another order.
pub(crate) fn undictionaried(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => undictionaried(values),
        other => other,
    }
}

/// A batch that has `rows` even if it has no column.
pub fn batch_with_rows(schema: SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new_with_options(schema, arrays, &RecordBatchOptions::new().with_row_count(Some(rows)))
}

/// The size of its own rows. Arrow's `get_array_memory_size` counts all of the buffers that it is a slice of.
pub fn batch_bytes(batch: &RecordBatch) -> Result<usize, ArrowError> {
    batch.columns().iter().map(|array| array.to_data().get_slice_memory_size()).sum()
}

/// Arrow's `concat`, for arrays that are owned.
pub fn concatenated(arrays: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    arrow::compute::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use arrow::array::{FixedSizeListArray, Int32Array, StructArray};
    use arrow::datatypes::{Field, Int32Type};

    use super::*;

    #[test]
    fn tensors_are_interleaved_as_arrow_does_it() {
        let around = |items: ArrayRef, length| -> ArrayRef {
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(FixedSizeListArray::new(item, length, items, None))
        };
        let tensors =
            |null| around(around(Arc::new((0..60).map(|at| (at != null).then_some(at)).collect::<Int32Array>()), 3), 2);
        for arrays in [[tensors(-1), tensors(-1).slice(4, 5)], [tensors(-1), tensors(7)]] {
            let (arrays, slots) = (arrays.each_ref().map(AsRef::as_ref), [(1, 1), (0, 9), (1, 4), (0, 0)]);
            assert_eq!(&interleave(&arrays, &slots).unwrap(), &arrow::compute::interleave(&arrays, &slots).unwrap());
        }
    }

    #[test]
    fn every_slice_of_a_list_keeps_its_own_values() {
        let rows = (0..9).map(|row| (row % 4 != 2).then_some([Some(row), Some(-row)]));
        let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(rows));
        let fixed = DataType::new_fixed_size_list(DataType::Int32, 2, true);
        let structs: ArrayRef = Arc::new(StructArray::try_from(vec![("v", Arc::clone(&lists))]).unwrap());
        for (whole, target) in
            [(lists, fixed.clone()), (structs, DataType::Struct(vec![Field::new("v", fixed, true)].into()))]
        {
            let expected = convert(&whole, &target).unwrap();
            for (start, end) in (0..9).flat_map(|start| (start..=9).map(move |end| (start, end))) {
                let converted = convert(&whole.slice(start, end - start), &target).unwrap();
                assert_eq!(converted.to_data(), expected.slice(start, end - start).to_data(), "{start}..{end}");
            }
        }
    }
}
