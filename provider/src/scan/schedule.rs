//! How a scan's ids are cut into jobs.

use std::ops::Range;

use arrow::datatypes::{DataType, Schema};
use ferrosql_dataset::Table;

const JOB_BYTES: usize = 8 << 20;
const MAX_JOB_STRIPES: usize = 8;

/// A guess from the types alone.
pub(super) fn row_bytes(schema: &Schema) -> usize {
    fn bytes(data_type: &DataType) -> usize {
        match data_type {
            DataType::FixedSizeList(item, length) => bytes(item.data_type()) * *length as usize,
            DataType::Struct(fields) => fields.iter().map(|field| bytes(field.data_type())).sum(),
            nested if nested.is_nested() => 1024,
            other => other.primitive_width().unwrap_or(48),
        }
    }
    schema.fields().iter().map(|field| bytes(field.data_type())).sum()
}

/// All of the table's ids, in runs that are worth a job and whose output stays small.
pub(super) fn runs(table: &Table, columns: &[usize], output: &Schema) -> Vec<Range<u64>> {
    let stripe_bytes = row_bytes(output).max(1) * Table::STRIPE_ROWS as usize;
    // A job reads its stripes one after another, which in a store takes a round trip each.
    let most_stripes = if table.dataset().root().is_remote() { 1 } else { MAX_JOB_STRIPES };
    let most_rows = 1u64 << table.rows_within(columns, JOB_BYTES).ilog2();
    if most_rows < Table::STRIPE_ROWS {
        let cut =
            |ids: Range<u64>| ids.clone().step_by(most_rows as usize).map(move |at| at..ids.end.min(at + most_rows));
        return table.runs(1).flat_map(cut).collect();
    }
    table.runs((JOB_BYTES / stripe_bytes).clamp(1, most_stripes) as u64).collect()
}

/// The runs that hold the first `rows` rows.
pub(super) fn first_rows(runs: impl Iterator<Item = Range<u64>>, rows: usize) -> impl Iterator<Item = Range<u64>> {
    runs.scan(rows as u64, |left, run| {
        let taken = (run.end - run.start).min(*left);
        *left -= taken;
        (taken > 0).then_some(run.start..run.start + taken)
    })
}

/// Splits the first run, so that a limit is met or a threshold is known before much has been read.
pub(super) fn start_small(table: &Table, runs: &mut Vec<Range<u64>>) {
    if let Some(first) = runs.first().cloned() {
        runs.splice(..1, table.stripes(first));
    }
}
