//! The `SELECT` that stands for a table.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use ferrosql_dataset::Result;

use super::columns::{COMPLETE_BLOB, Carrier, KEEPS_ROW};
use crate::scan::Scan;
use crate::settings::Settings;
use crate::sql::{castable_text, casts_alike, field_type_name, identifier, is_read_as_named, literal};

/// Columns that `read_parquet` makes up at no cost. The file's own are renamed by position, so none hides them.
const POSITION: &str = "t.file_index, t.file_row_number";
const SPARE_COLUMN: &str = "t.filename";

/// Blobs get a `SELECT` of their own. DuckDB lifts a projection over a join or a filter only whole, and only if
/// nothing in it can fail or is used there.
pub(super) fn select_table(scan: &Scan, settings: &Settings) -> Result<String> {
    let (table, handle) = (&scan.table, scan.handle);
    if scan.survey.slices.is_empty() {
        return select_nothing(table.schema());
    }
    // Using the list here keeps it in the input of the query's own filters too.
    let spare = if scan.is_sliced() { format!("{SPARE_COLUMN}, t.list") } else { SPARE_COLUMN.to_owned() };
    let (mut inner, mut outer) = (vec![POSITION.to_owned(), spare.clone()], Vec::new());
    for (column, (field, stored)) in table.schema().fields().iter().zip(&scan.stored.columns).enumerate() {
        let (name, carrier) = (identifier(field.name()), Carrier::of(table, column));
        let call = |function: &str, spare: &str| format!("{function}({handle}, {column}, {POSITION}, {spare})");
        let stored = stored
            .as_ref()
            .filter(|_| !scan.survey.scores.contains(&column) && scan.survey.vector_rows[column].is_none());
        let value = match stored.filter(|stored| casts_alike(&stored.data_type, field.data_type())) {
            Some(stored) => {
                let known_type = is_read_as_named(&stored.data_type).then_some(&stored.data_type);
                typed(&format!("t.c{}", stored.position), known_type, field)?
            }
            None if carrier == Carrier::Blob => {
                let function =
                    if scan.survey.complete_blobs.contains(&column) { COMPLETE_BLOB } else { carrier.name() };
                outer.push(format!("{} AS {name}", call(function, &format!("({spare})"))));
                continue;
            }
            None => {
                let size = match field.data_type() {
                    DataType::FixedSizeList(_, size) => size.to_string(),
                    _ => "NULL".to_owned(),
                };
                typed(&call(carrier.name(), &size), Some(&carrier.data_type()), field)?
            }
        };
        inner.push(format!("{value} AS v{column}"));
        outer.push(format!("t.v{column} AS {name}"));
    }
    Ok(format!("SELECT {} FROM (SELECT {} FROM {}) AS t", outer.join(", "), inner.join(", "), source(scan, settings)))
}

/// The table's rows of the index, as `t`.
fn source(scan: &Scan, settings: &Settings) -> String {
    let files: Vec<String> =
        scan.survey.slices.iter().map(|slice| literal(&unglobbed(&settings.spelled(&slice.file)))).collect();
    let aliases: Vec<String> = (0..scan.stored.width).map(|position| format!("c{position}")).collect();
    let index = format!(
        "read_parquet([{}], hive_partitioning = false, binary_as_string = false) AS t({})",
        files.join(", "),
        aliases.join(", ")
    );
    let is_kept = format!("{KEEPS_ROW}({}, {POSITION})", scan.handle);
    if scan.is_sliced() {
        // A filter would gather the slices back into full batches, unless its input has a list. DuckDB leaves the
        // list there because the filter uses it and might fail.
        format!(
            "(SELECT *, {POSITION}, {SPARE_COLUMN}, [t.file_index] AS list FROM {index}) AS t \
             WHERE CASE WHEN t.list IS NULL THEN error('unreachable') ELSE {is_kept} END"
        )
    } else if scan.table.exact_rows().is_none() {
        format!("{index} WHERE {is_kept}")
    } else {
        index
    }
}

/// A few rows that are at hand.
pub(super) fn select_rows(rows: &RecordBatch) -> Result<String> {
    if rows.num_rows() == 0 {
        return select_nothing(rows.schema_ref());
    }
    let texts = rows
        .columns()
        .iter()
        .zip(rows.schema_ref().fields())
        .map(|(values, field)| castable_text(values, field))
        .collect::<Result<Vec<_>>>()?;
    let tuple = |row| {
        let value = |of: &arrow::array::ArrayRef| {
            if of.is_null(row) { "NULL".to_owned() } else { literal(of.as_string::<i32>().value(row)) }
        };
        format!("({})", texts.iter().map(value).collect::<Vec<_>>().join(", "))
    };
    let tuples: Vec<String> = (0..rows.num_rows()).map(tuple).collect();
    let fields = rows.schema_ref().fields().iter().enumerate();
    let columns = fields.map(|(at, field)| named(&format!("t.col{at}"), field)).collect::<Result<Vec<_>>>()?;
    Ok(format!("SELECT {} FROM (VALUES {}) AS t", columns.join(", "), tuples.join(", ")))
}

fn select_nothing(schema: &Schema) -> Result<String> {
    let columns = schema.fields().iter().map(|field| named("NULL", field)).collect::<Result<Vec<_>>>()?;
    Ok(format!("SELECT {} WHERE false", columns.join(", ")))
}

fn named(value: &str, field: &Field) -> Result<String> {
    Ok(format!("{} AS {}", typed(value, None, field)?, identifier(field.name())))
}

/// Gives `value` the type of `field`.
fn typed(value: &str, known_type: Option<&DataType>, field: &Field) -> Result<String> {
    if known_type == Some(field.data_type()) {
        return Ok(value.to_owned());
    }
    let sql_type = field_type_name(field).map_err(|error| error.at(format_args!("column '{}'", field.name())))?;
    Ok(format!("CAST({value} AS {sql_type})"))
}

/// The pattern that matches this path alone.
fn unglobbed(path: &str) -> String {
    path.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]")
}
