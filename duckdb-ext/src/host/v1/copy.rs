//! The stable API tells a format no column names, so here `COPY` can only say what to do instead.

use libduckdb_sys::v1::*;

use super::api::{Connection, c_text};
use crate::copy::FORMAT;

const ADVICE: &str = "this release of DuckDB does not tell an extension the names of the columns that it copies. Use \
    fs.write(relation, path) in Python, as in fs.write(con.sql(query), path), or COPY in DuckDB 2.0.1";

/// # Safety
/// The API must have copy functions.
pub(super) unsafe fn register(connection: &Connection) {
    unsafe extern "C" fn refuse(info: duckdb_copy_function_bind_info) {
        // SAFETY: the handle is live, and DuckDB copies the text.
        unsafe {
            duckdb_copy_function_bind_set_error(info, c_text(format_args!("FORMAT {FORMAT}: {ADVICE}")).as_ptr())
        };
    }
    unsafe extern "C" fn never_called(_: duckdb_copy_function_sink_info, _: duckdb_data_chunk) {}

    // SAFETY: the caller's promise. DuckDB copies the name and the function.
    unsafe {
        let mut built = duckdb_create_copy_function();
        duckdb_copy_function_set_name(built, c_text(FORMAT).as_ptr());
        duckdb_copy_function_set_bind(built, Some(refuse));
        duckdb_copy_function_set_sink(built, Some(never_called));
        duckdb_register_copy_function(connection.0, built);
        duckdb_destroy_copy_function(&mut built);
    }
}
