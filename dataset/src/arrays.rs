//! What Arrow's own kernels leave to be done.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, MutableArrayData, make_array};
use arrow::datatypes::DataType;

use crate::Result;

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

#[cfg(test)]
mod tests {
    use arrow::array::{Array, StructArray};
    use arrow::datatypes::{Field, Int32Type};

    use super::*;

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
