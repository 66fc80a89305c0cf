//! The v2 API, which is tied to one release of DuckDB.
//!
//! It alone can serve `COPY`, has macros in the system catalog, gives functions the settings, and lets us mark them as
//! infallible, without which DuckDB would read blobs before a join or a filter that may fail.

mod api;
mod callbacks;
mod copy;
mod types;

use std::ptr::{null, null_mut};

use arrow::datatypes::DataType;
use ferrosql_dataset::Result;
use libduckdb_sys::v2::DUCKDB_V2_FUNCTION_PARAMETER_KIND::DUCKDB_V2_FUNCTION_PARAMETER_KIND_STANDARD as STANDARD;
use libduckdb_sys::v2::DUCKDB_V2_FUNCTION_PROPERTY_KEY::*;
use libduckdb_sys::v2::DUCKDB_V2_FUNCTION_PROPERTY_VALUE::*;
use libduckdb_sys::v2::DUCKDB_V2_MACRO_FUNCTION_TYPE::*;
use libduckdb_sys::v2::*;

use self::api::{Owned, duck, opaque, report, text};
use crate::functions::{self, Carrier, Function};
use crate::macros::{self, LATE_ROWS, LATE_ROWS_DEFAULT, LATE_ROWS_SETTING, Macro};
use crate::sql::type_name;
use crate::stores::Stores;

/// # Safety
/// Only DuckDB may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrosql_init_c_api_v2(input: &duckdb_v2_extension_input) {
    // SAFETY: DuckDB has checked the file's footer against its own release. If it refuses, it reports that itself.
    if unsafe { duckdb_rs_extension_api_v2_init(input, "v2.0.0") } != Ok(true) {
        return;
    }
    report(input.err, || {
        let factory = duck!(duckdb_v2_context_get_factory(input.context) => _)?;
        let registrar = Registrar { extension: input.extension, factory, stores: Stores::default() };
        functions::all().into_iter().try_for_each(|function| registrar.function(function))?;
        macros::all("NULL")?.iter().try_for_each(|definition| registrar.macro_function(definition))?;
        registrar.replacement_scan()?;
        copy::register(input.extension, factory, &registrar.stores)?;
        // A locked configuration costs speed, and nothing else.
        let _ = fetch_late_for_more_rows(input.context);
        Ok(())
    });
}

fn fetch_late_for_more_rows(context: duckdb_v2_context_handle) -> Result<()> {
    if callbacks::setting(context, LATE_ROWS_SETTING, false)? != [LATE_ROWS_DEFAULT] {
        return Ok(());
    }
    let config = duck!(duckdb_v2_context_get_config(context) => _)?;
    let scope = DUCKDB_V2_SETTING_SCOPE::DUCKDB_V2_SETTING_SCOPE_GLOBAL;
    duck!(duckdb_v2_config_set_option_text(config, &text(LATE_ROWS_SETTING), &text(LATE_ROWS), scope))
}

struct Registrar {
    extension: duckdb_v2_extension_handle,
    factory: duckdb_v2_factory_handle,
    stores: Stores,
}

impl Registrar {
    /// `Null` gives `ANY`.
    fn logical_type(&self, data_type: &DataType) -> Result<Owned<duckdb_v2_logical_type_handle>> {
        let handle = if data_type.is_null() {
            let any = DUCKDB_V2_LOGICAL_TYPE_ID::DUCKDB_V2_LOGICAL_TYPE_ID_ANY;
            duck!(duckdb_v2_factory_create_type_from_id(self.factory, any, null(), null(), 0) => _)?
        } else {
            let name = type_name(data_type)?;
            duck!(duckdb_v2_factory_create_type_from_text(self.factory, &text(&name)) => _)?
        };
        Ok(Owned(handle, duckdb_v2_logical_type_destroy))
    }

    fn function(&self, function: Function) -> Result<()> {
        let built =
            Owned(duck!(duckdb_v2_scalar_function_create(self.factory) => _)?, duckdb_v2_scalar_function_destroy);
        duck!(duckdb_v2_scalar_function_set_name(built.0, &text(function.name)))?;
        let signature = duck!(duckdb_v2_scalar_function_get_signature(built.0) => _)?;
        for (position, data_type) in function.parameters.iter().enumerate() {
            let name = function.media.map_or(format!("col{position}"), |media| media.parameters[position].0.to_owned());
            let of_type = self.logical_type(data_type)?;
            duck!(duckdb_v2_function_signature_add_parameter(
                signature,
                &text(&name),
                of_type.0,
                null_mut(),
                STANDARD
            ))?;
        }
        let result = self.logical_type(&function.result)?;
        duck!(duckdb_v2_function_signature_set_return_type(signature, result.0))?;
        let set = |key, value| duck!(duckdb_v2_scalar_function_set_property(built.0, key, value));
        set(DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING, DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING_SPECIAL)?;
        if let Some(media) = function.media {
            set(DUCKDB_V2_FUNCTION_PROPERTY_FALLIBILITY, DUCKDB_V2_FUNCTION_PROPERTY_FALLIBILITY_FALLIBLE)?;
            let docs = duck!(duckdb_v2_scalar_function_get_docs(built.0) => _)?;
            duck!(duckdb_v2_function_docs_set_description(docs, &text(media.description)))?;
        } else {
            set(DUCKDB_V2_FUNCTION_PROPERTY_FALLIBILITY, DUCKDB_V2_FUNCTION_PROPERTY_FALLIBILITY_INFALLIBLE)?;
        }
        if function.media.is_some() || function.name == functions::READ {
            duck!(duckdb_v2_scalar_function_set_bind_callback(built.0, Some(callbacks::note_thread)))?;
        }
        if Carrier::gives_lists(&function) {
            duck!(duckdb_v2_scalar_function_set_resolve_types_callback(built.0, Some(callbacks::size_lists)))?;
        }
        if function.name == functions::COMPLETE_BLOB {
            duck!(duckdb_v2_scalar_function_set_stats_callback(built.0, Some(callbacks::never_null)))?;
        }
        duck!(duckdb_v2_scalar_function_set_init_callback(built.0, Some(callbacks::begin)))?;
        duck!(duckdb_v2_scalar_function_set_exec_callback(built.0, Some(callbacks::execute)))?;
        duck!(duckdb_v2_scalar_function_set_user_data(built.0, &mut opaque((function, self.stores.clone()))))?;
        duck!(duckdb_v2_extension_register_scalar_function(self.extension, built.0))
    }

    fn macro_function(&self, definition: &Macro) -> Result<()> {
        let kind = if definition.is_table {
            DUCKDB_V2_MACRO_FUNCTION_TYPE_TABLE
        } else {
            DUCKDB_V2_MACRO_FUNCTION_TYPE_SCALAR
        };
        let built = duck!(duckdb_v2_macro_function_create(self.factory, kind) => _)?;
        let built = Owned(built, duckdb_v2_macro_function_destroy);
        duck!(duckdb_v2_macro_function_set_name(built.0, &text(definition.name)))?;
        duck!(duckdb_v2_macro_function_set_body(built.0, &text(&definition.body)))?;
        let docs = duck!(duckdb_v2_macro_function_get_docs(built.0) => _)?;
        duck!(duckdb_v2_function_docs_set_description(docs, &text(definition.description)))?;

        let signature = duck!(duckdb_v2_macro_function_get_signature(built.0) => _)?;
        let (any, of_null) = (self.logical_type(&DataType::Null)?, self.logical_type(&DataType::Utf8)?);
        let null = Owned(duck!(duckdb_v2_value_create_null(self.factory, of_null.0) => _)?, duckdb_v2_value_destroy);
        let required = definition.required.iter().map(|name| (name, null_mut()));
        for (name, default) in required.chain(definition.options.iter().map(|name| (name, null.0))) {
            duck!(duckdb_v2_function_signature_add_parameter(signature, &text(name), any.0, default, STANDARD))?;
        }
        duck!(duckdb_v2_extension_register_macro_function(self.extension, built.0))
    }

    fn replacement_scan(&self) -> Result<()> {
        let scan =
            Owned(duck!(duckdb_v2_replacement_scan_create(self.factory) => _)?, duckdb_v2_replacement_scan_destroy);
        duck!(duckdb_v2_replacement_scan_set_callback(scan.0, Some(callbacks::replace)))?;
        duck!(duckdb_v2_replacement_scan_set_user_data(scan.0, &mut opaque(self.stores.clone())))?;
        duck!(duckdb_v2_extension_register_replacement_scan(self.extension, scan.0))
    }
}
