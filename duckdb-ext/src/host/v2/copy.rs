//! The callbacks of `COPY … TO`. DuckDB runs such a query on one thread, and hands over each batch in order.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use arrow::datatypes::FieldRef;
use ferrosql_dataset::{Error, Result};
use libduckdb_sys::v2::*;

use super::api::{Lent, Owned, duck, opaque, owned_text, printed, report, text};
use super::callbacks::settings_of;
use super::types::field_of;
use crate::copy::{FORMAT, Sink, Statement};
use crate::host::vector;
use crate::stores::Stores;

struct Bound {
    statement: Statement,
    stores: Stores,
    types: Vec<Owned<duckdb_v2_logical_type_handle>>,
}

type Rows = Owned<duckdb_v2_column_data_collection_handle>;

pub(super) fn register(
    extension: duckdb_v2_extension_handle,
    factory: duckdb_v2_factory_handle,
    stores: &Stores,
) -> Result<()> {
    let built = Owned(duck!(duckdb_v2_copy_function_create(factory) => _)?, duckdb_v2_copy_function_destroy);
    duck!(duckdb_v2_copy_function_set_name(built.0, &text(FORMAT)))?;
    duck!(duckdb_v2_copy_function_set_user_data(built.0, &mut opaque(stores.clone())))?;
    duck!(duckdb_v2_copy_to_set_bind_callback(built.0, Some(bind)))?;
    duck!(duckdb_v2_copy_to_set_init_callback(built.0, Some(start)))?;
    duck!(duckdb_v2_copy_to_set_batch_callback(built.0, Some(keep_rows)))?;
    duck!(duckdb_v2_copy_to_set_flush_callback(built.0, Some(write_rows)))?;
    duck!(duckdb_v2_copy_to_set_finalize_callback(built.0, Some(commit)))?;
    duck!(duckdb_v2_extension_register_copy_function(extension, built.0))
}

unsafe extern "C" fn bind(
    info: duckdb_v2_copy_to_bind_info_handle,
    context: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        // SAFETY: DuckDB lends each of these texts for the whole callback.
        let own = |lent| unsafe { owned_text(lent) };
        let (mut fields, mut types, mut options) = (Vec::new(), Vec::new(), Vec::new());
        for at in 0..duck!(duckdb_v2_copy_to_bind_get_column_count(info) => _)? {
            let name = own(duck!(duckdb_v2_copy_to_bind_get_column_name(info, at) => _)?);
            let of_type = duck!(duckdb_v2_copy_to_bind_get_column_type(info, at) => _)?;
            types.push(Owned(of_type, duckdb_v2_logical_type_destroy));
            fields.push(field_of(&name, of_type).map_err(|error| error.at(format_args!("column '{name}'")))?);
        }
        for at in 0..duck!(duckdb_v2_copy_to_bind_get_option_count(info) => _)? {
            let name = own(duck!(duckdb_v2_copy_to_bind_get_option_name(info, at) => _)?);
            let value = Owned(duck!(duckdb_v2_copy_to_bind_get_option_value(info, at) => _)?, duckdb_v2_value_destroy);
            if duck!(duckdb_v2_value_is_null(value.0) => _)? {
                return Err(Error::argument(format_args!("the option {name} cannot be NULL")));
            }
            options.push((name, printed(value.0)?));
        }
        let path = expanded(context, duck!(duckdb_v2_copy_to_bind_get_file_path(info) => _)?)?;
        let stores = duck!(duckdb_v2_copy_to_bind_get_user_data(info) => _)?.cast::<Stores>();
        // SAFETY: `register` gave DuckDB this.
        let stores = unsafe { &*stores }.clone();
        let settings = settings_of(context, &stores)?;
        let statement = settings.opening(&path, |_| Statement::bind(path.clone(), fields, &options, &settings))?;
        duck!(duckdb_v2_copy_to_bind_set_bind_data(info, &mut opaque(Bound { statement, stores, types })))
    });
}

/// With `~` replaced, as it will be when the statement starts.
fn expanded(context: duckdb_v2_context_handle, path: duckdb_v2_str) -> Result<String> {
    unsafe extern "C" fn keep(path: *const duckdb_v2_str, target: *mut c_void, _: *mut duckdb_v2_error_info_handle) {
        // SAFETY: DuckDB lends the text, and the target is the string below.
        unsafe { (*target.cast::<String>()).push_str(&owned_text(*path)) };
    }
    let (file_system, mut expanded) = (duck!(duckdb_v2_context_get_file_system(context) => _)?, String::new());
    duck!(duckdb_v2_file_system_path_expand(file_system, &path, Some(keep), (&raw mut expanded).cast()))?;
    Ok(expanded)
}

unsafe extern "C" fn start(
    info: duckdb_v2_copy_to_init_info_handle,
    context: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let bound = duck!(duckdb_v2_copy_to_init_get_bind_data(info) => _)?.cast::<Bound>();
        let file = duck!(duckdb_v2_copy_to_init_get_file_path(info) => _)?;
        // SAFETY: `bind` gave DuckDB the first, and it lends the second.
        let (bound, file) = unsafe { (&*bound, owned_text(file)) };
        let sink = bound.statement.start(&file, &settings_of(context, &bound.stores)?)?;
        duck!(duckdb_v2_copy_to_init_set_init_data(info, &mut opaque(Mutex::new(sink))))
    });
}

/// Only the flushes are sure to come in order, so the rows wait for theirs.
unsafe extern "C" fn keep_rows(
    info: duckdb_v2_copy_to_batch_info_handle,
    _: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let rows: Rows =
            Owned(duck!(duckdb_v2_copy_to_batch_take_input(info) => _)?, duckdb_v2_column_data_collection_destroy);
        duck!(duckdb_v2_copy_to_batch_set_batch_data(info, &mut opaque(rows)))
    });
}

unsafe extern "C" fn write_rows(
    info: duckdb_v2_copy_to_flush_info_handle,
    context: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let bound = duck!(duckdb_v2_copy_to_flush_get_bind_data(info) => _)?.cast::<Bound>();
        let sink = duck!(duckdb_v2_copy_to_flush_get_init_data(info) => _)?.cast::<Mutex<Sink>>();
        let rows = duck!(duckdb_v2_copy_to_flush_get_batch_data(info) => _)?.cast::<Rows>();
        // SAFETY: the callbacks above gave DuckDB these.
        let (bound, mut sink, rows) =
            unsafe { (&*bound, (*sink).lock().unwrap_or_else(PoisonError::into_inner), (*rows).0) };

        let shared = duck!(duckdb_v2_column_data_collection_shared_scan_state_create(rows) => _)?;
        let shared = Owned(shared, duckdb_v2_column_data_collection_shared_scan_state_destroy);
        let own = duck!(duckdb_v2_column_data_collection_worker_scan_state_create(rows) => _)?;
        let own = Owned(own, duckdb_v2_column_data_collection_worker_scan_state_destroy);
        let (types, mut chunk) =
            (bound.types.iter().map(|of| of.0).collect::<Vec<_>>(), Owned(null_mut(), duckdb_v2_data_chunk_destroy));
        let factory = duck!(duckdb_v2_context_get_factory(context) => _)?;
        duck!(duckdb_v2_data_chunk_create(factory, types.as_ptr(), types.len() as u64, &mut chunk.0))?;
        while duck!(duckdb_v2_column_data_collection_scan(rows, shared.0, own.0, chunk.0) => _)? {
            let count = duck!(duckdb_v2_data_chunk_get_size(chunk.0) => _)? as usize;
            let column = |(at, field): (u64, &FieldRef)| {
                let values = Lent(duck!(duckdb_v2_data_chunk_get_vector(chunk.0, at) => _)?);
                vector::read(&values, Sink::lent_type(field), count)
                    .map_err(|error| error.at(format_args!("column '{}'", field.name())))
            };
            sink.write(&(0..).zip(bound.statement.schema().fields()).map(column).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    });
}

unsafe extern "C" fn commit(
    info: duckdb_v2_copy_to_finalize_info_handle,
    _: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let sink = duck!(duckdb_v2_copy_to_finalize_get_init_data(info) => _)?.cast::<Mutex<Sink>>();
        // SAFETY: `start` gave DuckDB this.
        unsafe { &*sink }.lock().unwrap_or_else(PoisonError::into_inner).commit()
    });
}
