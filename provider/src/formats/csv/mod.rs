//! CSV and its relatives, as people and spreadsheets save them.

mod dates;
mod numbers;
mod records;
mod types;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray, StringBuilder};
use ferrosql_dataset::{Error, Result};

use self::records::{Record, Records};
use super::names::Names;
use super::text::{lines, quoted};
use super::{MAX_COLUMNS, Parsed};

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// How many records of titles and export details may stand above the header.
const RECORDS_ABOVE_HEADER: usize = 50;

/// What the caller knows of the table.
pub(crate) struct Expected<'a> {
    /// Whether this names a key column. The header is the first record with one, and their values stay text.
    pub is_key: &'a dyn Fn(&str) -> bool,
    /// The key, for a message.
    pub key: &'a str,
}

pub(crate) fn read(text: &str, expected: &Expected<'_>) -> Result<Parsed> {
    let (separator, header, records) = find_header(text, expected)?;
    if header.cells.len() > MAX_COLUMNS {
        return Err(Error::argument(format_args!("line {}: it has more than {MAX_COLUMNS} columns", header.line)));
    }
    let Cells { columns, lines, mut warnings } = Cells::under(&header, records)?;
    let decimal_comma = columns.iter().any(|cells| numbers::has_decimal_commas(cells, separator));

    let (mut names, mut typed) = (Names::default(), Vec::new());
    for (position, (title, cells)) in header.cells.iter().zip(columns).enumerate() {
        let name = match title.as_ref() {
            "" if cells.null_count() == cells.len() => continue,
            "" => names.take(&format!("column_{}", position + 1)),
            title => names.take(title),
        };
        let values = if (expected.is_key)(title) { Err(None) } else { types::convert(&cells, decimal_comma) };
        if let Err(Some(types::Doubt { row, why })) = &values {
            let (line, value) = (lines[*row], quoted(cells.value(*row)));
            warnings.push(format!("line {line}: column {} is kept as text, because {value} {why}", quoted(&name)));
        }
        typed.push((name, values.unwrap_or_else(|_| Arc::new(cells) as ArrayRef), true));
    }
    Ok(Parsed { rows: RecordBatch::try_from_iter_with_nullable(typed)?, lines, warnings })
}

/// Text that stands outside any file, typed as a column of one would be.
pub(crate) fn typed(cells: StringArray) -> ArrayRef {
    types::convert(&cells, false).unwrap_or_else(|_| Arc::new(cells))
}

/// The separator is the one that makes a header of the earliest record, and of those, the widest header.
fn find_header<'a>(text: &'a str, expected: &Expected<'_>) -> Result<(u8, Record<'a>, Records<'a>)> {
    let with_separator = |separator| {
        let mut records = Records::new(text, separator);
        let is_header = |record: &Record<'_>| record.cells.iter().any(|cell| (expected.is_key)(cell));
        let header = records.by_ref().take(RECORDS_ABOVE_HEADER + 1).flatten().find(is_header)?;
        Some((separator, header, records))
    };
    let found = SEPARATORS.into_iter().filter_map(with_separator);
    found.min_by_key(|(_, header, _)| (header.line, std::cmp::Reverse(header.cells.len()))).ok_or_else(|| {
        Error::argument(match lines(text).enumerate().find(|(_, line)| !line.trim().is_empty()) {
            Some((at, first)) => format!("it has no column {}; line {} is {}", expected.key, at + 1, quoted(first)),
            None => "it is empty".to_owned(),
        })
    })
}

/// The text of each column, with NULL for an empty cell.
struct Cells {
    columns: Vec<StringArray>,
    lines: Vec<usize>,
    warnings: Vec<String>,
}

impl Cells {
    fn under(header: &Record<'_>, records: Records<'_>) -> Result<Self> {
        let width = header.cells.len();
        let named = header.cells.iter().rposition(|title| !title.is_empty()).map_or(0, |last| last + 1);
        let mut columns: Vec<StringBuilder> = (0..width).map(|_| StringBuilder::new()).collect();
        let (mut lines, mut warnings) = (Vec::new(), Vec::new());
        for record in records {
            let Record { line, cells } = record?;
            if cells.iter().skip(width).any(|cell| !cell.is_empty()) {
                return Err(Error::argument(format_args!(
                    "line {line} has {} cells, and the header has {width}; put quotes around a cell that holds the \
                     separator",
                    cells.len()
                )));
            }
            if cells.len() < named && warnings.is_empty() {
                let count = cells.len();
                warnings.push(format!("line {line} has {count} of the header's {named} cells; the others are NULL"));
            }
            for (position, column) in columns.iter_mut().enumerate() {
                column.append_option(cells.get(position).filter(|cell| !cell.is_empty()));
            }
            lines.push(line);
        }
        Ok(Self { columns: columns.iter_mut().map(StringBuilder::finish).collect(), lines, warnings })
    }
}
