//! The functions by which a database's credentials reach its keyring.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use ferrosql_dataset::{Error, ErrorKind, Result};

use super::{Function, Output, text_list, texts_at};
use crate::settings::Settings;
use crate::stores::Keyring;

pub const NOTE_SECRETS: &str = "ferrosql_note_secrets";

/// Each gives one number, and takes the settings last.
pub(super) fn functions() -> [Function; 3] {
    let function = |name, parameters: &[DataType], run: fn(&Settings, &[ArrayRef]) -> Result<i64>| Function {
        name,
        parameters: [parameters, &[DataType::Null]].concat(),
        constants: 0,
        result: DataType::Int64,
        media: None,
        body: Box::new(move |state, arguments| {
            let number = run(&state.settings, arguments)?;
            Ok(Output::Values(Arc::new(Int64Array::from_value(number, arguments[0].len()))))
        }),
    };
    [
        function("ferrosql_database", &[], |settings, _| Ok(settings.stores.keyring.database)),
        function("ferrosql_set_storage", &[text_list(), text_list(), DataType::Utf8, DataType::Int64], set_storage),
        function(NOTE_SECRETS, &[text_list()], |settings, arguments| {
            let secrets = texts_at(&arguments[0], 0).unwrap_or_default();
            changeable(settings)?.note(&secrets);
            Ok(secrets.len() as i64)
        }),
    ]
}

/// Takes the options' keys and values, and the cache's folder and size.
fn set_storage(settings: &Settings, arguments: &[ArrayRef]) -> Result<i64> {
    let [keys, values] = [0, 1].map(|at| texts_at(&arguments[at], 0).unwrap_or_default());
    let options = keys.iter().map(|key| key.to_lowercase()).zip(values).collect();
    let cache_dir = arguments[2].as_string::<i32>().iter().next().flatten().map(PathBuf::from);
    let cache_size = arguments[3].as_primitive::<Int64Type>().iter().next().flatten().map(|size| size.max(0) as u64);
    changeable(settings)?.set_storage(options, cache_dir, cache_size);
    Ok(keys.len() as i64)
}

/// Another endpoint or cache folder would be a way out of the sandbox.
fn changeable(settings: &Settings) -> Result<&Keyring> {
    let why = "credentials cannot be handed to ferrosql once enable_external_access is off";
    if settings.sandbox.is_open() { Ok(&settings.stores.keyring) } else { Err(Error::new(ErrorKind::Access, why)) }
}
