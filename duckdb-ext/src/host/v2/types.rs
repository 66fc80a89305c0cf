//! Arrow's types for DuckDB's. Each is one that `sql::field_type_name` turns back into the same.
//!
//! DuckDB's own export is of no use here: it follows the session's settings, and loses values without a word.

use std::ptr::null_mut;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use ferrosql_dataset::{Error, ErrorKind, Result};
use libduckdb_sys::v2::DUCKDB_V2_LOGICAL_TYPE_ID::*;
use libduckdb_sys::v2::*;

use super::api::{Owned, duck, owned_text, printed};
use crate::sql::{HUGEINT, UUID};

pub(super) fn field_of(name: &str, of: duckdb_v2_logical_type_handle) -> Result<Field> {
    use TimeUnit::*;
    let parameter = |at: u64| {
        let (mut name, mut value) = (duckdb_v2_identifier_t::default(), Owned(null_mut(), duckdb_v2_value_destroy));
        duck!(duckdb_v2_logical_type_get_param(of, at, &mut name, &mut value.0))?;
        // SAFETY: the name lives as long as the type.
        Ok::<_, Error>((unsafe { owned_text(name) }, value))
    };
    let number = |at| printed(parameter(at)?.1.0)?.parse::<i32>().map_err(Error::argument);
    // A struct's members have names of their own.
    let member = |at, name: Option<&str>| {
        let (own_name, value) = parameter(at)?;
        let of = Owned(duck!(duckdb_v2_value_get_type(value.0) => _)?, duckdb_v2_logical_type_destroy);
        field_of(name.unwrap_or(&own_name), of.0)
    };
    let data_type = match duck!(duckdb_v2_logical_type_get_id(of) => _)? {
        DUCKDB_V2_LOGICAL_TYPE_ID_SQLNULL => DataType::Null,
        DUCKDB_V2_LOGICAL_TYPE_ID_BOOLEAN => DataType::Boolean,
        DUCKDB_V2_LOGICAL_TYPE_ID_TINYINT => DataType::Int8,
        DUCKDB_V2_LOGICAL_TYPE_ID_SMALLINT => DataType::Int16,
        DUCKDB_V2_LOGICAL_TYPE_ID_INTEGER => DataType::Int32,
        DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT => DataType::Int64,
        DUCKDB_V2_LOGICAL_TYPE_ID_UTINYINT => DataType::UInt8,
        DUCKDB_V2_LOGICAL_TYPE_ID_USMALLINT => DataType::UInt16,
        DUCKDB_V2_LOGICAL_TYPE_ID_UINTEGER => DataType::UInt32,
        DUCKDB_V2_LOGICAL_TYPE_ID_UBIGINT => DataType::UInt64,
        DUCKDB_V2_LOGICAL_TYPE_ID_FLOAT => DataType::Float32,
        DUCKDB_V2_LOGICAL_TYPE_ID_DOUBLE => DataType::Float64,
        DUCKDB_V2_LOGICAL_TYPE_ID_DECIMAL => DataType::Decimal128(number(0)? as u8, number(1)? as i8),
        DUCKDB_V2_LOGICAL_TYPE_ID_HUGEINT => return Ok(HUGEINT.field(name)),
        DUCKDB_V2_LOGICAL_TYPE_ID_UUID => return Ok(UUID.field(name)),
        DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR => DataType::Utf8,
        DUCKDB_V2_LOGICAL_TYPE_ID_BLOB => DataType::LargeBinary,
        DUCKDB_V2_LOGICAL_TYPE_ID_DATE => DataType::Date32,
        DUCKDB_V2_LOGICAL_TYPE_ID_TIME => DataType::Time64(Microsecond),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIME_NS => DataType::Time64(Nanosecond),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_SEC => DataType::Timestamp(Second, None),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_MS => DataType::Timestamp(Millisecond, None),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP => DataType::Timestamp(Microsecond, None),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_NS => DataType::Timestamp(Nanosecond, None),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_TZ => DataType::Timestamp(Microsecond, Some("UTC".into())),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_TZ_NS => DataType::Timestamp(Nanosecond, Some("UTC".into())),
        DUCKDB_V2_LOGICAL_TYPE_ID_INTERVAL => DataType::Duration(Microsecond),
        DUCKDB_V2_LOGICAL_TYPE_ID_LIST => DataType::List(Arc::new(member(0, Some("item"))?)),
        DUCKDB_V2_LOGICAL_TYPE_ID_ARRAY => DataType::FixedSizeList(Arc::new(member(0, Some("item"))?), number(1)?),
        DUCKDB_V2_LOGICAL_TYPE_ID_STRUCT => {
            let members = (0..duck!(duckdb_v2_logical_type_get_param_count(of) => _)?).map(|at| member(at, None));
            DataType::Struct(members.collect::<Result<_>>()?)
        }
        DUCKDB_V2_LOGICAL_TYPE_ID_MAP => {
            let (key, value) = (member(0, Some("key"))?.with_nullable(false), member(1, Some("value"))?);
            return Ok(Field::new_map(name, "entries", key, value, false, true));
        }
        _ => {
            let name = duck!(duckdb_v2_logical_type_get_name(of) => _)?;
            // SAFETY: the name lives as long as the type.
            let name = unsafe { owned_text(name) };
            let message = format!("a dataset cannot hold the type {name}; cast it, for example to VARCHAR");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    };
    Ok(Field::new(name, data_type, true))
}
