//! Writing DuckDB's SQL. Text from a dataset or a user enters it only through [`literal`] and [`identifier`].

mod text;
mod types;

pub use text::castable_text;
pub use types::{
    HAS_ZONED_NANOSECONDS, HUGEINT, UUID, ZONED_NANOSECONDS, casts_alike, field_type_name, is_read_as_named, type_name,
};

pub fn literal(text: &str) -> String {
    // A query's text ends at a NUL.
    format!("'{}'", text.replace('\'', "''").replace('\0', "' || chr(0) || '"))
}

pub fn identifier(name: &str) -> String {
    // DuckDB has no name that is empty or holds a NUL.
    let name = if name.is_empty() { "\0" } else { name };
    format!("\"{}\"", name.replace('"', "\"\"").replace('\0', "\u{fffd}"))
}
