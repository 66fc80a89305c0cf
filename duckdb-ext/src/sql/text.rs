//! Values of any type as the text that DuckDB casts back to them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use arrow::temporal_conversions::{MICROSECONDS_IN_DAY, NANOSECONDS_IN_DAY};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ferrosql_dataset::{Result, children};

use super::types::UUID;

pub fn castable_text(values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    if values.data_type().is_string() {
        return Ok(cast(values, &DataType::Utf8)?);
    }
    Ok(Arc::new(StringArray::from(texts(values, field)?)))
}

fn texts(values: &ArrayRef, field: &Field) -> Result<Vec<Option<String>>> {
    use DataType::*;
    let nulls = values.logical_nulls();
    let each = |print: &dyn Fn(usize) -> Result<String>| {
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        (0..values.len()).map(|row| is_valid(row).then(|| print(row)).transpose()).collect()
    };
    match values.data_type() {
        _ if UUID.is_type_of(field) => {
            each(&|row| Ok(values.as_fixed_size_binary().value(row).iter().map(|byte| format!("{byte:02x}")).collect()))
        }
        Dictionary(_, plain) => texts(&cast(values, plain)?, field),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            let lists = cast(values, &LargeList(Arc::clone(item)))?;
            each(&|row| Ok(format!("[{}]", members(&lists.as_list::<i64>().value(row), item)?.join(", "))))
        }
        Struct(fields) => {
            let columns = values
                .as_struct()
                .columns()
                .iter()
                .zip(fields)
                .map(|(values, field)| members(values, field))
                .collect::<Result<Vec<_>>>()?;
            each(&|row| {
                let pairs =
                    fields.iter().zip(&columns).map(|(field, of)| format!("{}: {}", quoted(field.name()), of[row]));
                Ok(format!("{{{}}}", pairs.collect::<Vec<_>>().join(", ")))
            })
        }
        Map(entry, _) => each(&|row| {
            let fields = children(entry.data_type());
            let entries = values.as_map().value(row);
            let pairs = members(entries.column(0), fields[0])?.into_iter().zip(members(entries.column(1), fields[1])?);
            Ok(format!("{{{}}}", pairs.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")))
        }),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            let blobs = cast(values, &LargeBinary)?;
            each(&|row| Ok(blobs.as_binary::<i64>().value(row).iter().map(|byte| format!("\\x{byte:02x}")).collect()))
        }
        Duration(_) => {
            let counts = cast(&cast(values, &Duration(TimeUnit::Microsecond))?, &Int64)?;
            each(&|row| Ok(format!("{} microseconds", counts.as_primitive::<Int64Type>().value(row))))
        }
        Date32 | Timestamp(..) | Time64(_) => {
            let (counts, printer) =
                (cast(values, &Int64)?, ArrayFormatter::try_new(values, &FormatOptions::default())?);
            each(&|row| match special_moment(values.data_type(), counts.as_primitive::<Int64Type>().value(row)) {
                Some(word) => Ok(word.to_owned()),
                // DuckDB takes no sign before a year of five digits.
                None => Ok(printer.value(row).try_to_string()?.trim_start_matches('+').to_owned()),
            })
        }
        _ => {
            let printer = ArrayFormatter::try_new(values, &FormatOptions::default())?;
            each(&|row| Ok(printer.value(row).try_to_string()?))
        }
    }
}

/// The dates and times that DuckDB has and Arrow cannot print.
fn special_moment(data_type: &DataType, count: i64) -> Option<&'static str> {
    let (largest, word) = match data_type {
        DataType::Date32 => (i32::MAX.into(), "infinity"),
        DataType::Time64(TimeUnit::Microsecond) => (MICROSECONDS_IN_DAY, "24:00:00"),
        DataType::Time64(_) => (NANOSECONDS_IN_DAY, "24:00:00"),
        _ => (i64::MAX, "infinity"),
    };
    (count == largest).then_some(word).or((count == -largest).then_some("-infinity"))
}

/// The values as they are written inside a list, a struct or a map.
fn members(values: &ArrayRef, field: &Field) -> Result<Vec<String>> {
    let member = |text: Option<String>| match text {
        None => "NULL".to_owned(),
        Some(text) if values.data_type().is_nested() => text,
        Some(text) => quoted(&text),
    };
    Ok(texts(values, field)?.into_iter().map(member).collect())
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
