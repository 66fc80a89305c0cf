//! The functions that users call. They are macros, so that DuckDB's optimiser sees through them.

use ferrosql_dataset::Result;
use ferrosql_dataset::blob::reference_type;

use crate::functions::{BATCH_ROWS, EXPAND, NOTE_SECRETS, READ};
use crate::sql::{literal, type_name};

/// DuckDB sorts without the other columns, and fetches them afterwards, only up to this many rows. Its default of 50
/// suits columns that cost less than a blob does.
pub const LATE_ROWS_SETTING: &str = "late_materialization_max_rows";
pub const LATE_ROWS_DEFAULT: &str = "50";
pub const LATE_ROWS: &str = "1000000";

pub struct Macro {
    pub name: &'static str,
    pub description: &'static str,
    pub required: &'static [&'static str],
    /// They default to NULL.
    pub options: &'static [&'static str],
    pub is_table: bool,
    pub body: String,
}

/// `settings` is an expression that must be evaluated before anything is read.
pub fn all(settings: &str) -> Result<Vec<Macro>> {
    let table = |name, description, required: &'static [&str], options: &'static [&str]| {
        let arguments: Vec<String> = [required, options].concat().into_iter().map(str::to_owned).collect();
        let body = table_query(name, &arguments, options, settings);
        Macro { name, description, required, options, is_table: true, body }
    };
    let read = Macro {
        name: "ferroload_read",
        description: "The bytes of a reference from read_ferroload(path, refs => true).",
        required: &["reference"],
        options: &[],
        is_table: false,
        body: format!("{READ}(CAST(reference AS {}), {settings})", type_name(&reference_type())?),
    };
    let use_secrets = Macro {
        name: "ferroload_use_secrets",
        description: "Hands the secrets that exist now to the readers and writers of datasets, and counts them.",
        required: &[],
        options: &[],
        is_table: true,
        body: format!(
            "SELECT {NOTE_SECRETS}(list(secret_string ORDER BY persistent, name), {settings}) AS secrets \
             FROM duckdb_secrets(redact = NOT current_setting('allow_unredacted_secrets'))"
        ),
    };
    Ok(vec![
        table(
            "read_ferroload",
            "A dataset with its layers joined on.",
            &["path"],
            &["version", "layers", "lacking", "refs", BATCH_ROWS],
        ),
        table("ferroload_layer", "One layer of a dataset.", &["path", "layer"], &["version", "refs", BATCH_ROWS]),
        table("ferroload_layers", "A dataset's layers, with their coverage.", &["path"], &["version"]),
        table("ferroload_versions", "A dataset's history, with tags.", &["path"], &["version"]),
        read,
        use_secrets,
    ])
}

/// The query that calls `function` with these expressions, of which the last are its `options`.
pub fn table_query(function: &str, arguments: &[String], options: &[&str], settings: &str) -> String {
    let list = |items: Vec<String>| format!("[{}]", items.join(", "));
    let unnamed = std::iter::repeat_n("", arguments.len() - options.len());
    let names = list(unnamed.chain(options.iter().copied()).map(literal).collect());
    let types = list(arguments.iter().map(|argument| format!("typeof({argument})")).collect());
    let texts = list(arguments.iter().map(|argument| format!("CAST({argument} AS VARCHAR)")).collect());
    let layers = if options.contains(&"layers") { "TRY_CAST(layers AS VARCHAR[])" } else { "NULL" };
    format!("SELECT * FROM query({EXPAND}('{function}', {names}, {types}, {texts}, {layers}, {settings}))")
}
