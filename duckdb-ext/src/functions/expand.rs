//! From a table function's arguments, or a quoted path, to the SQL that stands for it.

use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use ferrosql_dataset::request::{Argument, Relation, Request};
use ferrosql_dataset::{Dataset, Error, ErrorKind, Fence, Result};

use super::select::{select_rows, select_table};
use super::{Function, Output, text_list, texts_at};
use crate::scan::Scan;
use crate::settings::Settings;

/// Takes a table function's name; its arguments' names (empty if positional), types and texts; the one argument that
/// may be a list, as a list; and the settings.
pub const EXPAND: &str = "ferrosql_expand";

/// The option that only this engine has: the most rows that a batch of the scan may hold.
pub const BATCH_ROWS: &str = "batch_rows";

pub(super) fn function() -> Function {
    Function {
        name: EXPAND,
        parameters: vec![DataType::Utf8, text_list(), text_list(), text_list(), text_list(), DataType::Null],
        constants: 0,
        result: DataType::Utf8,
        media: None,
        body: Box::new(|state, arguments| {
            let query = |row| {
                let (request, batch_rows) = request_of(arguments, row)?;
                Ok(expand(&request, batch_rows, &state.settings)?.0)
            };
            let queries = (0..arguments[0].len()).map(query).collect::<Result<Vec<_>>>()?;
            Ok(Output::Values(Arc::new(StringArray::from(queries))))
        }),
    }
}

/// The query, and the name for it where it has no alias.
pub fn expand(request: &Request, batch_rows: Option<NonZeroU64>, settings: &Settings) -> Result<(String, String)> {
    settings.opening(request.path(), |stops_at_ctrl_c| {
        let answer = request.open(&settings.access())?;
        let query = match answer.relation {
            Relation::Table(table) => {
                let scan = Scan::begin(answer.pinned, table, batch_rows, stops_at_ctrl_c, settings)?;
                select_table(&scan, settings)?
            }
            Relation::Listing(rows) => select_rows(&rows)?,
        };
        Ok((query, answer.short_name))
    })
}

/// Whether a name that is no table's is meant for us. If so, and it is no dataset, [`expand`] says why.
pub fn names_dataset(name: &str, settings: &Settings) -> Result<bool> {
    // A name with an extension may be for a reader that was loaded after us.
    let has_extension = Path::new(name).extension().is_some();
    if !has_extension && name.contains('/') {
        return Ok(true);
    }
    settings.opening(name, |_| {
        let root = match settings.access().locate(name) {
            Ok(root) if settings.sandbox.admit(&root).is_ok() => root,
            // A secret that cannot be used is worth its error.
            Err(error) => return Ok(error.kind() == ErrorKind::Access),
            Ok(_) => return Ok(false),
        };
        Ok(Dataset::is_at(&root) || (!has_extension && root.local_path().is_some_and(|path| path.is_dir())))
    })
}

fn request_of(arguments: &[ArrayRef], row: usize) -> Result<(Request, Option<NonZeroU64>)> {
    let function = arguments[0].as_string::<i32>().value(row);
    let [names, types] = [1, 2].map(|at| texts_at(&arguments[at], row).unwrap_or_default());
    let texts = arguments[3].as_list::<i32>().value(row);
    let (mut positional, mut named, mut batch_rows) = (Vec::new(), Vec::new(), None);
    for ((name, sql_type), text) in names.into_iter().zip(types).zip(texts.as_string::<i32>()) {
        // NULL is every option's default.
        let Some(text) = text else { continue };
        if name == BATCH_ROWS {
            let misuse =
                |_| Error::argument(format_args!("{function}: {BATCH_ROWS} takes a number above 0, not {text}"));
            batch_rows = Some(text.parse().map_err(misuse)?);
            continue;
        }
        let argument = match sql_type.as_str() {
            "VARCHAR" => Some(Argument::Text(text.to_owned())),
            "BOOLEAN" => Some(Argument::Flag(text == "true")),
            _ if text == "[]" => Some(Argument::List(Vec::new())),
            "VARCHAR[]" if name == "layers" => texts_at(&arguments[4], row).map(Argument::List),
            integer if integer.contains("INT") => text.parse().ok().map(Argument::Number),
            _ => None,
        };
        match (name.is_empty(), argument) {
            (true, None) => return Err(Request::unusable(function, text)),
            (false, None) => return Err(Request::unusable(function, format_args!("{name} => {text}"))),
            (true, Some(argument)) => positional.push(argument),
            (false, Some(argument)) => named.push((name, argument)),
        }
    }
    Ok((Request::of_call(function, &positional, named)?, batch_rows))
}
