//! A slice of a view array holds on to all of its parent's text, and IPC would write it all again for each slice.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array, make_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use ferrosql_dataset::Result;

pub(super) fn compacted(batch: RecordBatch) -> Result<RecordBatch> {
    if !batch.columns().iter().any(|column| has_views(&column.to_data())) {
        return Ok(batch);
    }
    // Taking every row cuts the children of lists down to these rows.
    let rows = UInt64Array::from_iter_values(0..batch.num_rows() as u64);
    let columns = batch.columns().iter().map(|column| compact(take(column, &rows, None)?)).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

fn has_views(data: &arrow::array::ArrayData) -> bool {
    matches!(data.data_type(), DataType::Utf8View | DataType::BinaryView) || data.child_data().iter().any(has_views)
}

fn compact(array: ArrayRef) -> Result<ArrayRef> {
    let data = array.to_data();
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ if !has_views(&data) => array,
        _ => {
            let children = data.child_data().iter().map(|child| Ok(compact(make_array(child.clone()))?.to_data()));
            make_array(data.clone().into_builder().child_data(children.collect::<Result<_>>()?).build()?)
        }
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{ListBuilder, StringViewArray, StringViewBuilder};

    use super::*;

    #[test]
    fn a_slice_keeps_only_its_own_text() {
        let texts = || (0..10_000).map(|row| format!("{row:040}"));
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        texts().for_each(|text| lists.append_value([Some(text)]));
        let plain: ArrayRef = Arc::new(StringViewArray::from_iter_values(texts()));
        let slice =
            RecordBatch::try_from_iter([("plain", plain), ("nested", Arc::new(lists.finish()))]).unwrap().slice(70, 9);
        let small = compacted(slice.clone()).unwrap();
        assert_eq!(small, slice);
        assert!(small.get_array_memory_size() < 4000, "{}", small.get_array_memory_size());
    }
}
