//! What DuckDB calls while it plans and runs a query.

use std::ptr::null_mut;

use arrow::datatypes::DataType;
use ferrosql_dataset::Result;
use ferrosql_dataset::request::Request;
use libduckdb_sys::v2::*;

use super::api::{Lent, Owned, duck, opaque, owned_text, printed, report, text};
use super::types::field_of;
use crate::functions::{Carrier, Function, expand, names_dataset};
use crate::settings::{self, Settings};
use crate::signals::{self, Watch};
use crate::sql::type_name;
use crate::state::State;
use crate::stores::Stores;

/// A setting's value, or the items of one that is a list.
pub(super) fn setting(context: duckdb_v2_context_handle, name: &str, is_list: bool) -> Result<Vec<String>> {
    let config = duck!(duckdb_v2_context_get_config(context) => _)?;
    let (mut value, mut scope) =
        (Owned(null_mut(), duckdb_v2_value_destroy), DUCKDB_V2_SETTING_SCOPE::DUCKDB_V2_SETTING_SCOPE_DEFAULT);
    duck!(duckdb_v2_config_get_option_value(config, &text(name), &mut value.0, &mut scope))?;
    if !is_list {
        return Ok(vec![printed(value.0)?]);
    }
    let item = |at| printed(Owned(duck!(duckdb_v2_value_get_child(value.0, at) => _)?, duckdb_v2_value_destroy).0);
    (0..duck!(duckdb_v2_value_get_child_count(value.0) => _)?).map(item).collect()
}

pub(super) fn settings_of(context: duckdb_v2_context_handle, stores: &Stores) -> Result<Settings> {
    let mut values: [Vec<String>; settings::NAMES.len()] = Default::default();
    for (value, (name, is_list)) in values.iter_mut().zip(settings::NAMES) {
        *value = setting(context, name, is_list)?;
    }
    // `disabled_filesystems` cannot be read back, so DuckDB is asked about a path that the other settings allow.
    let [_, directories, files, ..] = &values;
    let paths = directories.iter().map(|directory| format!("{directory}any")).chain(files.iter().cloned());
    let allowed = paths.filter(|path| path.starts_with('/')).min().unwrap_or_else(|| "/".to_owned());
    let file_system = duck!(duckdb_v2_context_get_file_system(context) => _)?;
    let mut settings = Settings::new(&values, stores);
    if duck!(duckdb_v2_file_system_path_exists(file_system, &text(&allowed)) => _).is_err() {
        settings.sandbox.close();
    }
    Ok(settings)
}

/// Runs on the thread that sent the query, for a function that can keep another one busy for minutes.
pub(super) unsafe extern "C" fn note_thread(
    _: duckdb_v2_function_bind_info_handle,
    bound: duckdb_v2_scalar_function_bind_info_handle,
    _: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    // DuckDB takes two calls for the same only if their data has one address.
    static ANSWERS: [bool; 2] = [false, true];
    report(error, || {
        let answer = &raw const ANSWERS[usize::from(signals::stops_this_thread()?)];
        let mut data = duckdb_v2_opaque { ptr: answer.cast_mut().cast(), destroy: None, equals: None };
        duck!(duckdb_v2_scalar_function_bind_set_bind_data(bound, &mut data))
    });
}

/// Runs once for each thread of a query.
pub(super) unsafe extern "C" fn begin(
    info: duckdb_v2_scalar_function_init_info_handle,
    context: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let registered = duck!(duckdb_v2_scalar_function_init_get_user_data(info) => _)?.cast::<(Function, Stores)>();
        // SAFETY: registration gave DuckDB this.
        let (function, stores) = unsafe { &*registered };
        function.media.inspect(|media| media.expect());
        let mut state = State::new(settings_of(context, stores)?);
        let stops = duck!(duckdb_v2_scalar_function_init_get_bind_data(info) => _)?.cast::<bool>();
        // SAFETY: it is null, or what `note_thread` gave DuckDB.
        state.watch = (unsafe { stops.as_ref() } == Some(&true)).then(Watch::start);
        duck!(duckdb_v2_scalar_function_init_set_init_data(info, &mut opaque(state)))
    });
}

pub(super) unsafe extern "C" fn execute(
    info: duckdb_v2_scalar_function_exec_info_handle,
    _: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let function = duck!(duckdb_v2_scalar_function_exec_get_user_data(info) => _)?.cast::<(Function, Stores)>();
        let state = duck!(duckdb_v2_scalar_function_exec_get_init_data(info) => _)?.cast::<State>();
        // SAFETY: registration gave DuckDB the first, and `begin` the second, which is this thread's alone.
        let (function, state) = unsafe { (&(*function).0, state.as_mut().expect("DuckDB has called `begin`")) };
        let argument = |at: usize| duck!(duckdb_v2_scalar_function_exec_get_arg(info, at as u64) => _).map(Lent);
        let result = Lent(duck!(duckdb_v2_scalar_function_exec_get_result(info) => _)?);
        let rows = duck!(duckdb_v2_scalar_function_exec_get_row_count(info) => _)?;
        let mut result_type = function.result.clone();
        if Carrier::gives_lists(function) {
            let bound = Owned(duck!(duckdb_v2_vector_get_logical_type(result.0) => _)?, duckdb_v2_logical_type_destroy);
            result_type = field_of("", bound.0)?.data_type().clone();
        }
        crate::host::call(function, state, argument, (&result, &result_type), rows as usize)
    });
}

/// Makes a carrier's lists arrays, if its last argument is a size. DuckDB's own cast would copy them number by number.
pub(super) unsafe extern "C" fn size_lists(
    info: duckdb_v2_function_bind_info_handle,
    types: duckdb_v2_scalar_function_resolve_types_info_handle,
    context: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let registered = duck!(duckdb_v2_function_bind_get_user_data(info) => _)?.cast::<(Function, Stores)>();
        // SAFETY: registration gave DuckDB this.
        let function = unsafe { &(*registered).0 };
        let last = duck!(duckdb_v2_function_bind_get_arg_value(info, function.parameters.len() as u64 - 1) => _)?;
        let size = printed(Owned(last, duckdb_v2_value_destroy).0)?;
        let name = match (&function.result, size.parse()) {
            (DataType::List(item), Ok(size)) => type_name(&DataType::FixedSizeList(item.clone(), size))?,
            (list, _) => type_name(list)?,
        };
        let factory = duck!(duckdb_v2_context_get_factory(context) => _)?;
        let result = duck!(duckdb_v2_factory_create_type_from_text(factory, &text(&name)) => _)?;
        let result = Owned(result, duckdb_v2_logical_type_destroy);
        duck!(duckdb_v2_scalar_function_resolve_types_set_return_type(types, result.0))
    });
}

pub(super) unsafe extern "C" fn never_null(
    info: duckdb_v2_scalar_function_stats_info_handle,
    _: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let statistics = duck!(duckdb_v2_scalar_function_stats_get_result_stats(info) => _)?;
        duck!(duckdb_v2_stats_set_can_have_null(statistics, false))
    });
}

/// Serves `FROM 'path'`.
pub(super) unsafe extern "C" fn replace(
    info: duckdb_v2_replacement_scan_info_handle,
    context: duckdb_v2_context_handle,
    error: *mut duckdb_v2_error_info_handle,
) {
    report(error, || {
        let name = Owned(duck!(duckdb_v2_replacement_scan_get_name(info) => _)?, duckdb_v2_qname_destroy);
        if duck!(duckdb_v2_qname_get_part_count(name.0) => _)? != 1 {
            return Ok(());
        }
        let part = duck!(duckdb_v2_qname_get_part(name.0, 0) => _)?;
        let stores = duck!(duckdb_v2_replacement_scan_get_user_data(info) => _)?.cast::<Stores>();
        // SAFETY: `name` is still live, and registration gave DuckDB the stores.
        let (path, stores) = unsafe { (owned_text(part), &*stores) };
        let settings = settings_of(context, stores)?;
        if !names_dataset(&path, &settings)? {
            return Ok(());
        }
        let (query, alias) = expand(&Request::of_path(&path), None, &settings)?;
        duck!(duckdb_v2_replacement_scan_set_subquery(info, &text(&query)))?;
        duck!(duckdb_v2_replacement_scan_set_alias(info, &text(&alias)))
    });
}
