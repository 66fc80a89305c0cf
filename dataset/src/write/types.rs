//! The types in which values are stored, so that ferroload can read them and we can restore them.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};

use crate::{Error, ErrorKind, Result};

/// ferroload reads only 64-bit numbers and plain text, so narrower types are widened.
pub(super) fn stored_type(field: &Field) -> Result<DataType> {
    let stored = match field.data_type() {
        integer if integer.is_integer() && integer != &DataType::UInt64 => Some(DataType::Int64),
        float if float.is_floating() => Some(DataType::Float64),
        other => portable_type(other),
    };
    stored.filter(|stored| cast(&new_null_array(stored, 1), field.data_type()).is_ok()).ok_or_else(|| {
        let message = format!("column '{}': the type {} cannot be stored", field.name(), field.data_type());
        Error::new(ErrorKind::Unsupported, message)
    })
}

/// A type that Parquet describes without Arrow's help and that does not break ferroload.
fn portable_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    let inner =
        |field: &FieldRef| Some(Arc::new(field.as_ref().clone().with_data_type(portable_type(field.data_type())?)));
    Some(match data_type {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView => Binary,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Dictionary(_, values) => portable_type(values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            List(inner(item)?)
        }
        Struct(fields) if !fields.is_empty() => Struct(fields.iter().map(inner).collect::<Option<_>>()?),
        Map(entries, sorted) => Map(inner(entries)?, *sorted),
        Struct(_) | Union(..) | RunEndEncoded(..) | Interval(_) => return None,
        other => other.clone(),
    })
}
