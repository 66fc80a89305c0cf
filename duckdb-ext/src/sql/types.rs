//! DuckDB's types for Arrow's. They are the ones that DuckDB itself picks when it imports Arrow.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use ferrosql_dataset::{Error, ErrorKind, Result, children};

use super::identifier;

const MAX_DECIMAL_DIGITS: u8 = 38;

/// A type that DuckDB has since 2.0. Whether this one has it is found out when the extension loads.
pub const ZONED_NANOSECONDS: &str = "TIMESTAMPTZ_NS";
pub static HAS_ZONED_NANOSECONDS: AtomicBool = AtomicBool::new(true);

/// One of DuckDB's types that Arrow has only as a plainer type, with a mark in the field's metadata.
pub struct Marked {
    sql_name: &'static str,
    data_type: DataType,
    mark: (&'static str, &'static str),
}

pub const UUID: Marked =
    Marked { sql_name: "UUID", data_type: DataType::FixedSizeBinary(16), mark: ("ARROW:extension:name", "arrow.uuid") };
pub const HUGEINT: Marked = Marked {
    sql_name: "HUGEINT",
    data_type: DataType::Decimal128(MAX_DECIMAL_DIGITS, 0),
    mark: ("ferrosql:duckdb_type", "HUGEINT"),
};

impl Marked {
    pub fn field(&self, name: &str) -> Field {
        let (key, value) = self.mark;
        Field::new(name, self.data_type.clone(), true).with_metadata([(key.to_owned(), value.to_owned())].into())
    }

    pub(super) fn is_type_of(&self, field: &Field) -> bool {
        let (key, value) = self.mark;
        field.data_type() == &self.data_type && field.metadata().get(key).is_some_and(|found| found == value)
    }
}

pub fn field_type_name(field: &Field) -> Result<String> {
    match [UUID, HUGEINT].iter().find(|marked| marked.is_type_of(field)) {
        Some(marked) => Ok(marked.sql_name.to_owned()),
        None => type_name(field.data_type()),
    }
}

pub fn type_name(data_type: &DataType) -> Result<String> {
    use DataType::*;
    let name = match data_type {
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 | Null => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "UTINYINT",
        UInt16 => "USMALLINT",
        UInt32 => "UINTEGER",
        UInt64 => "UBIGINT",
        Float16 | Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BLOB",
        Date32 | Date64 => "DATE",
        Time64(TimeUnit::Nanosecond) => "TIME_NS",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(TimeUnit::Nanosecond, Some(_)) if HAS_ZONED_NANOSECONDS.load(Relaxed) => ZONED_NANOSECONDS,
        Timestamp(_, Some(_)) => "TIMESTAMPTZ",
        Timestamp(TimeUnit::Second, None) => "TIMESTAMP_S",
        Timestamp(TimeUnit::Millisecond, None) => "TIMESTAMP_MS",
        Timestamp(TimeUnit::Microsecond, None) => "TIMESTAMP",
        Timestamp(TimeUnit::Nanosecond, None) => "TIMESTAMP_NS",
        Duration(_) | Interval(_) => "INTERVAL",
        Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) | Decimal256(digits, scale) => {
            let fits = *digits <= MAX_DECIMAL_DIGITS && *scale >= 0;
            return Ok(if fits { format!("DECIMAL({digits}, {scale})") } else { "DOUBLE".to_owned() });
        }
        Dictionary(_, values) => return type_name(values),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, 0) => {
            return Ok(format!("{}[]", field_type_name(item)?));
        }
        FixedSizeList(item, size) => return Ok(format!("{}[{size}]", field_type_name(item)?)),
        Struct(fields) => {
            let member = |field: &FieldRef| Ok(format!("{} {}", identifier(field.name()), field_type_name(field)?));
            return Ok(format!("STRUCT({})", fields.iter().map(member).collect::<Result<Vec<_>>>()?.join(", ")));
        }
        Map(entries, _) => {
            let types = children(entries.data_type())
                .into_iter()
                .map(|field| field_type_name(field))
                .collect::<Result<Vec<_>>>()?;
            return Ok(format!("MAP({})", types.join(", ")));
        }
        Union(..) | RunEndEncoded(..) => {
            return Err(Error::new(ErrorKind::Unsupported, format_args!("DuckDB cannot show the type {data_type}")));
        }
    };
    Ok(name.to_owned())
}

/// Whether `read_parquet` is sure to give a column the type of [`type_name`].
pub fn is_read_as_named(stored: &DataType) -> bool {
    stored.is_integer() || matches!(stored, DataType::Boolean | DataType::Float32 | DataType::Float64 | DataType::Utf8)
}

/// Whether DuckDB's cast from the stored type gives what Arrow's does. It does not where Parquet has only a count of
/// seconds, for example.
pub fn casts_alike(stored: &DataType, shown: &DataType) -> bool {
    match (children(stored), children(shown)) {
        _ if matches!(shown, DataType::Dictionary(_, values) if casts_alike(stored, values)) => true,
        (from, to) if from.is_empty() && to.is_empty() => {
            let is_timestamp = |of: &DataType| matches!(of, DataType::Timestamp(..));
            let kinds = [DataType::is_integer, DataType::is_floating, DataType::is_string, is_timestamp];
            stored == shown || kinds.iter().any(|is_kind| is_kind(stored) && is_kind(shown))
        }
        (from, to) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| casts_alike(from.data_type(), to.data_type()))
        }
    }
}
