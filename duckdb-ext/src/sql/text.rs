//! Values of any type as the text that DuckDB casts back to them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ferrosql_dataset::Result;

pub fn castable_text(values: &ArrayRef) -> Result<ArrayRef> {
    if values.data_type().is_string() {
        return Ok(cast(values, &DataType::Utf8)?);
    }
    Ok(Arc::new(StringArray::from(texts(values)?)))
}

fn texts(values: &ArrayRef) -> Result<Vec<Option<String>>> {
    use DataType::*;
    let nulls = values.logical_nulls();
    let each = |print: &dyn Fn(usize) -> Result<String>| {
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        (0..values.len()).map(|row| is_valid(row).then(|| print(row)).transpose()).collect()
    };
    match values.data_type() {
        Dictionary(_, plain) => texts(&cast(values, plain)?),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            let lists = cast(values, &LargeList(Arc::clone(item)))?;
            each(&|row| Ok(format!("[{}]", members(&lists.as_list::<i64>().value(row))?.join(", "))))
        }
        Struct(fields) => {
            let columns = values.as_struct().columns().iter().map(members).collect::<Result<Vec<_>>>()?;
            each(&|row| {
                let pairs =
                    fields.iter().zip(&columns).map(|(field, of)| format!("{}: {}", quoted(field.name()), of[row]));
                Ok(format!("{{{}}}", pairs.collect::<Vec<_>>().join(", ")))
            })
        }
        Map(..) => each(&|row| {
            let entries = values.as_map().value(row);
            let pairs = members(entries.column(0))?.into_iter().zip(members(entries.column(1))?);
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
        _ => {
            let printer = ArrayFormatter::try_new(values, &FormatOptions::default())?;
            each(&|row| Ok(printer.value(row).try_to_string()?))
        }
    }
}

/// The values as they are written inside a list, a struct or a map.
fn members(values: &ArrayRef) -> Result<Vec<String>> {
    let member = |text: Option<String>| match text {
        None => "NULL".to_owned(),
        Some(text) if values.data_type().is_nested() => text,
        Some(text) => quoted(&text),
    };
    Ok(texts(values)?.into_iter().map(member).collect())
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
