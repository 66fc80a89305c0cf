//! The stable API, which DuckDB 1.4 and every later release load.

mod api;
mod copy;
mod reported;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;

use ferrosql_dataset::{Error, Result};
use libduckdb_sys::v1::*;

use self::api::{Connection, Lent, LogicalType, c_text, destroy, refusal};
use self::reported::Reported;
use crate::functions::{self, Function, names_dataset};
use crate::macros::{self, LATE_ROWS, LATE_ROWS_DEFAULT, LATE_ROWS_SETTING};
use crate::sql::{HAS_ZONED_NANOSECONDS, ZONED_NANOSECONDS, literal};
use crate::state::State;

/// Where the macros go if the default database is a file, which we must not write to.
const CATALOG: &str = "ferrosql_macros";

/// # Safety
/// Only DuckDB may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrosql_init_c_api(info: duckdb_extension_info, access: &duckdb_extension_access) -> bool {
    // SAFETY: these are DuckDB's arguments, and the database is live until we return.
    unsafe {
        let Some(api) = api::load(info, access) else { return false };
        let outcome = Error::catching(|| {
            let database = access.get_database.and_then(|get| get(info).as_ref());
            let (database, reported) = (*database.ok_or_else(|| refusal("it gave no database"))?, Reported::default());
            let connection = Connection::open(database)?;
            register(&connection, &reported)?;
            if api.has_copy_functions {
                copy::register(&connection);
            }
            let reported = Box::into_raw(Box::new(reported)).cast();
            duckdb_add_replacement_scan(database, Some(replace), reported, Some(destroy::<Reported>));
            Ok(())
        });
        if let (Err(error), Some(set_error)) = (&outcome, access.set_error) {
            set_error(info, c_text(error).as_ptr());
        }
        outcome.is_ok()
    }
}

fn register(connection: &Connection, reported: &Reported) -> Result<()> {
    let mut overloads = BTreeMap::<_, Vec<_>>::new();
    for function in functions::all().into_iter().chain([reported.function()]) {
        overloads.entry(function.name).or_default().push(function);
    }
    for (name, functions) in overloads {
        register_overloads(connection, name, functions, reported)?;
    }
    HAS_ZONED_NANOSECONDS.store(connection.run(&format!("SELECT NULL::{ZONED_NANOSECONDS}")).is_ok(), Relaxed);
    // This API cannot put a macro in the system catalog.
    let is_file = "FROM duckdb_databases() WHERE database_name = current_database() AND (path IS NOT NULL OR readonly)";
    if connection.run(is_file)? {
        connection.run(&format!("ATTACH ':memory:' AS {CATALOG} (READ_WRITE); USE {CATALOG}"))?;
    }
    for definition in macros::all(&reported::expression())? {
        let options = definition.options.iter().map(|name| format!("{name} := NULL"));
        let parameters: Vec<String> = definition.required.iter().map(|&name| name.to_owned()).chain(options).collect();
        let (name, kind) = (definition.name, if definition.is_table { "TABLE" } else { "" });
        connection.run(&format!(
            "CREATE OR REPLACE MACRO {name}({}) AS {kind} {}",
            parameters.join(", "),
            definition.body
        ))?;
    }
    if connection.run(&format!("SELECT 1 WHERE current_setting('{LATE_ROWS_SETTING}') = {LATE_ROWS_DEFAULT}"))? {
        // A locked configuration costs speed, and nothing else.
        let _ = connection.run(&format!("SET GLOBAL {LATE_ROWS_SETTING} = {LATE_ROWS}"));
    }
    Ok(())
}

/// DuckDB 1.4 takes a name only once.
fn register_overloads(
    connection: &Connection,
    name: &str,
    functions: Vec<Function>,
    reported: &Reported,
) -> Result<()> {
    // SAFETY: the set copies each function, and DuckDB copies the set.
    let is_accepted = unsafe {
        let mut set = duckdb_create_scalar_function_set(c_text(name).as_ptr());
        let mut functions = functions.into_iter();
        let is_accepted = functions.all(|function| add_overload(set, function, reported.clone()) == DuckDBSuccess)
            && duckdb_register_scalar_function_set(connection.0, set) == DuckDBSuccess;
        duckdb_destroy_scalar_function_set(&mut set);
        is_accepted
    };
    if is_accepted { Ok(()) } else { Err(refusal(format_args!("it did not accept the function {name}"))) }
}

/// # Safety
/// The set must be live.
unsafe fn add_overload(set: duckdb_scalar_function_set, function: Function, reported: Reported) -> duckdb_state {
    // SAFETY: DuckDB copies names and types, and takes the box along with its destructor.
    unsafe {
        let mut built = duckdb_create_scalar_function();
        duckdb_scalar_function_set_name(built, c_text(function.name).as_ptr());
        for data_type in &function.parameters {
            duckdb_scalar_function_add_parameter(built, LogicalType::of(data_type).0);
        }
        duckdb_scalar_function_set_return_type(built, LogicalType::of(&function.result).0);
        duckdb_scalar_function_set_special_handling(built);
        duckdb_scalar_function_set_function(
            built,
            std::mem::transmute::<*const (), duckdb_scalar_function_t>(execute as _),
        );
        let extra = Box::into_raw(Box::new((function, reported))).cast();
        duckdb_scalar_function_set_extra_info(built, extra, Some(destroy::<(Function, Reported)>));
        let state = duckdb_add_scalar_function_to_set(set, built);
        duckdb_destroy_scalar_function(&mut built);
        state
    }
}

/// DuckDB's own exceptions pass through it, back to DuckDB.
unsafe extern "C-unwind" fn execute(info: duckdb_function_info, input: duckdb_data_chunk, result: duckdb_vector) {
    // SAFETY: the handles are live for the call, and the extra is the box from `add_overload`.
    unsafe {
        let (function, reported) = &*duckdb_scalar_function_get_extra_info(info).cast::<(Function, Reported)>();
        let argument = |at: usize| Ok(Lent(duckdb_data_chunk_get_vector(input, at as u64)));
        let rows = duckdb_data_chunk_get_size(input) as usize;
        // This API has no state that lasts for a query.
        let mut state = State::new(reported.settings());
        if let Err(error) = super::call(function, &mut state, argument, (&Lent(result), &function.result), rows) {
            duckdb_scalar_function_set_error(info, c_text(error).as_ptr());
        }
    }
}

/// Serves `FROM 'path'`.
unsafe extern "C" fn replace(info: duckdb_replacement_scan_info, name: *const c_char, reported: *mut c_void) {
    // SAFETY: the name is a C string, the extra is the box from the entry point, and DuckDB copies the value.
    unsafe {
        let (path, reported) = (CStr::from_ptr(name).to_string_lossy(), &*reported.cast::<Reported>());
        match Error::catching(|| names_dataset(&path, &reported.settings())) {
            Ok(false) => {}
            Ok(true) => {
                let query = macros::table_query("read_ferroload", &[literal(&path)], &[], &reported::expression());
                let mut query = duckdb_create_varchar_length(query.as_ptr().cast(), query.len() as u64);
                duckdb_replacement_scan_set_function_name(info, c"query".as_ptr());
                duckdb_replacement_scan_add_parameter(info, query);
                duckdb_destroy_value(&mut query);
            }
            Err(error) => duckdb_replacement_scan_set_error(info, c_text(error).as_ptr()),
        }
    }
}
