//! NULL never turns silently into a number: it is replaced by the user's value, or refused.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeListArray, RecordBatch, Scalar, UInt32Array, make_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast, cast_with_options, is_null, take};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use ferrosql_dataset::{Error, Result};

use crate::collate::{is_ragged, is_tensor, lists};

/// A user's value, an array of one, in a column's type. Floats may be rounded; nothing else may change.
pub(crate) fn converted(value: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let is_faithful = |result: &ArrayRef| {
        let may_round = to.is_floating() || to.is_decimal() || to.is_nested() || to.is_temporal();
        may_round || cast(result, value.data_type()).is_ok_and(|back| &back == value)
    };
    cast_with_options(value, to, &strictly).ok().filter(is_faithful).ok_or_else(|| {
        let shown = array_value_to_string(value, 0).unwrap_or_default();
        Error::argument(format_args!("the value {shown} does not fit the type {to}"))
    })
}

/// A value that is no list replaces the NULLs inside lists, and fills a missing list of fixed size.
pub(crate) fn filled(array: &ArrayRef, value: &ArrayRef) -> Result<ArrayRef> {
    let is_for_items = !value.data_type().is_nested();
    match array.data_type() {
        DataType::Dictionary(_, plain) => filled(&cast(array, plain)?, value),
        DataType::Null => Ok(take(value, &UInt32Array::from(vec![0; array.len()]), None)?),
        DataType::FixedSizeList(field, length) if is_for_items => {
            let (lists, length) = (array.as_fixed_size_list(), *length);
            let present =
                (0..lists.values().len() as u32).map(|at| lists.is_valid((at / length as u32) as usize).then_some(at));
            let items = filled(&take(lists.values(), &present.collect::<UInt32Array>(), None)?, value)?;
            let field = Arc::new(field.as_ref().clone().with_data_type(items.data_type().clone()));
            Ok(Arc::new(FixedSizeListArray::try_new_with_length(field, length, items, None, array.len())?))
        }
        DataType::List(_) | DataType::LargeList(_) if is_for_items => {
            let data = array.to_data();
            let items = make_array(data.child_data()[0].clone());
            let items = cast(&filled(&items, value)?, items.data_type())?;
            Ok(make_array(data.into_builder().child_data(vec![items.to_data()]).build()?))
        }
        data_type => {
            let value = Scalar::new(converted(value, data_type)?);
            Ok(if array.null_count() == 0 { Arc::clone(array) } else { zip(&is_null(array)?, &value, array)? })
        }
    }
}

/// The first row that is NULL, or has a NULL inside its tensor.
fn first_null(array: &dyn Array) -> Option<usize> {
    let inner = array
        .as_fixed_size_list_opt()
        .and_then(|lists| Some(first_null(lists.values())? / lists.value_length() as usize));
    first_missing(array).into_iter().chain(inner).min()
}

fn first_missing(array: &dyn Array) -> Option<usize> {
    array.logical_nulls().filter(|nulls| nulls.null_count() > 0)?.iter().position(|valid| !valid)
}

/// The first row with a NULL that would have to become a number. With `needs_rows`, no row may be missing at all.
pub(crate) fn first_unusable(array: &ArrayRef, needs_rows: bool) -> Option<usize> {
    let inner = if is_tensor(array.data_type()) {
        first_null(array)
    } else if is_ragged(array.data_type()) && first_null(&make_array(array.to_data().child_data()[0].clone())).is_some()
    {
        lists(array).position(|list| list.is_some_and(|list| first_null(&list).is_some()))
    } else {
        None
    };
    first_missing(array).filter(|_| needs_rows).into_iter().chain(inner).min()
}

/// Names a row as well as the selected columns allow.
pub(crate) fn describe_row(rows: &RecordBatch, row: usize, position: u64) -> String {
    let value = |column| array_value_to_string(rows.column_by_name(column)?, row).ok();
    let path = |column: &ArrayRef| {
        let paths = column.as_struct_opt()?.column_by_name("path").filter(|paths| paths.is_valid(row))?;
        array_value_to_string(paths, row).ok()
    };
    match value("basename").or_else(|| value("sample_id")).or_else(|| rows.columns().iter().find_map(path)) {
        Some(sample) => format!("row {position} of the query (sample {sample})"),
        None => format!("row {position} of the query"),
    }
}
