//! CSV and its relatives, as people and spreadsheets save them.

mod cells;
mod dates;
mod header;
mod numbers;
mod records;
mod survey;
mod types;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_empty_array};
use ferrosql_dataset::{Error, Result, concatenated};

pub(crate) use self::header::{Header, Known};
pub(crate) use self::survey::Survey;
pub(crate) use self::types::Reading;
use super::Parsed;
use super::chunks::Chunks;

/// Text that stands outside any file, typed as a column of one would be.
pub(crate) fn typed(cells: StringArray) -> ArrayRef {
    let reading = types::infer(&cells, false).unwrap_or(Reading::Text);
    reading.read(&cells).unwrap_or_else(|_| Arc::new(cells))
}

/// All of a file that has the column `key`, with types from all of it. What `is_key` accepts stays text.
pub(crate) fn read(mut chunks: Chunks, key: &str, is_key: &dyn Fn(&str) -> bool) -> Result<Parsed> {
    let header = Header::read(&mut chunks, &Known { key: Some((key, is_key)), ..Known::default() })?;
    let header = header.ok_or_else(|| Error::corrupt("it is empty"))?;
    let (mut survey, mut batches, file) = (Survey::default(), Vec::new(), Arc::from(""));
    let targets: Vec<_> = header.names.iter().map(|name| Some(survey.column(name)).filter(|_| !is_key(name))).collect();
    while let Some(chunk) = header.next_chunk(&mut chunks)? {
        header.cells(&chunk, &vec![true; targets.len()], |cells| {
            survey.add(&cells, &targets, header.separator, &file);
            batches.push(cells);
            Ok(())
        })?;
    }
    let short_row = batches.iter().find_map(|cells| cells.short_row.as_ref());
    let (mut warnings, mut columns) =
        (Vec::from_iter(short_row.map(|row| format!("{row}; the others are NULL"))), Vec::new());
    for (at, (field, reading)) in survey.finish(&mut warnings).into_iter().enumerate() {
        let reading = if targets[at].is_some() { reading } else { Reading::Text };
        if reading != Reading::Nothing || header.is_titled(at) {
            let mut parts =
                batches.iter().map(|cells| cells.read(at, field.name(), reading)).collect::<Result<Vec<_>>>()?;
            parts.push(new_empty_array(&reading.data_type()));
            columns.push((field.name().clone(), concatenated(&parts)?, true));
        }
    }
    let lines = batches.into_iter().flat_map(|cells| cells.lines).collect();
    Ok(Parsed { rows: RecordBatch::try_from_iter_with_nullable(columns)?, lines, warnings })
}
