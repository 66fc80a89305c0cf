//! Arrow's types and batches.

use arrow::datatypes::DataType;
use arrow::ipc::Message;

use super::{MAX_COLUMN_RATIO, refusal};
use crate::Result;
use crate::arrays::children;

/// Arrow's reader of schemas, and so of manifests, stops near 60.
const MAX_NESTING: usize = 48;
/// Those of the null type, and the rows of a batch without columns, take no room in a file.
const MAX_VALUES_WITHOUT_BYTES: u64 = 1 << 26;

pub fn check_nesting(data_type: &DataType) -> Result<()> {
    let mut level = vec![data_type];
    for _ in 0..=MAX_NESTING {
        let plain =
            level.into_iter().map(|outer| if let DataType::Dictionary(_, values) = outer { values } else { outer });
        level = plain.flat_map(children).map(|child| child.data_type()).collect();
    }
    if level.is_empty() { Ok(()) } else { Err(refusal(format_args!("it has over {MAX_NESTING} levels of nesting"))) }
}

/// The bytes that a value of this type takes even if it is NULL.
pub fn fixed_bytes(data_type: &DataType) -> u64 {
    match data_type {
        DataType::FixedSizeBinary(width) => *width as u64,
        DataType::FixedSizeList(item, length) => fixed_bytes(item.data_type()).saturating_mul(*length as u64),
        DataType::Struct(fields) => {
            fields.iter().map(|field| fixed_bytes(field.data_type())).fold(1, u64::saturating_add)
        }
        other => other.primitive_width().unwrap_or(1) as u64,
    }
}

/// Refuses a batch or a dictionary with more values than `stored` bytes can hold.
pub fn check_batch(message: &Message<'_>, stored: u64) -> Result<()> {
    let Some(batch) = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data()) else {
        return Ok(());
    };
    let bits = stored.saturating_mul(8 * if batch.compression().is_some() { MAX_COLUMN_RATIO } else { 1 });
    let mut lengths = batch.nodes().into_iter().flatten().map(|node| node.length()).chain([batch.length()]);
    match lengths.find(|&length| length as u64 > bits.saturating_add(MAX_VALUES_WITHOUT_BYTES)) {
        Some(length) => Err(refusal(format_args!("a batch declares {length} values, far more than it has room for"))),
        None => Ok(()),
    }
}
