//! The records under a header, as columns of text.

use arrow::array::{ArrayRef, StringArray, StringBuilder};
use ferrosql_dataset::{Error, Result};

use super::Header;
use super::records::{Record, Records, after_last_record};
use super::types::Reading;
use crate::formats::chunks::{Chunk, Chunks};
use crate::formats::text::quoted;
use crate::formats::{BATCH_ROWS, INFER_ALL, TELLING_ROWS, times_as_many};

/// Some rows, with NULL for an empty cell.
pub(crate) struct Cells {
    /// For each column of the header, if it was wanted.
    pub columns: Vec<Option<StringArray>>,
    /// The line on which each row starts.
    pub lines: Vec<usize>,
    /// Tells of the first row that has fewer cells than the header.
    pub short_row: Option<String>,
}

impl Cells {
    /// Tells of the last row, if it looks like the sum of the others.
    pub fn total_row(&self) -> Option<String> {
        let (cell, line) = (self.columns.first()?.as_ref()?.iter().next_back()??, self.lines.last()?);
        let word = cell.trim_end_matches(':').to_lowercase();
        let is_total = self.columns.len() > 1 && ["total", "totals", "grand total", "sum"].contains(&word.as_str());
        is_total.then(|| format!("line {line}: {} is read as a row, though it may sum up the others", quoted(cell)))
    }

    /// A wanted column's values.
    pub fn read(&self, column: usize, name: &str, reading: Reading) -> Result<ArrayRef> {
        let cells = self.columns[column].as_ref().expect("it was wanted");
        reading.read(cells).map_err(|row| {
            let (line, name, cell) = (self.lines[row], quoted(name), quoted(cells.value(row)));
            Error::argument(match reading {
                Reading::Nothing => format!("line {line}: the column {name} is new here; {INFER_ALL}"),
                _ => format!("line {line}: {name} is {cell}, and its column holds {}; {INFER_ALL}", reading.holds()),
            })
        })
    }
}

/// The size of each column in the next batch, going by its first rows. Room made at once spares copying.
fn likely_bytes(mut records: Records<'_>, width: usize) -> Vec<usize> {
    let (start, mut record, mut bytes) = (records.at, Record::default(), vec![0usize; width]);
    for _ in 0..TELLING_ROWS {
        if records.read(&mut record).unwrap_or(false) {
            bytes.iter_mut().zip(&record.cells).for_each(|(bytes, cell)| *bytes += cell.len());
        }
    }
    let times = 1.0 + times_as_many(records.at - start, records.left());
    bytes.into_iter().map(|bytes| (bytes as f64 * times) as usize).collect()
}

impl Header {
    pub fn next_chunk(&self, chunks: &mut Chunks) -> Result<Option<Chunk>> {
        chunks.next(|bytes, is_last| if is_last { None } else { after_last_record(bytes, self.separator) })
    }

    /// Hands `take` the chunk's rows, a batch at a time.
    pub fn cells(&self, chunk: &Chunk, is_wanted: &[bool], mut take: impl FnMut(Cells) -> Result<()>) -> Result<()> {
        let (mut records, mut record) = (Records::new(chunk.text()?, chunk.line, self.separator), Record::default());
        records.trims = self.trims;
        let width = self.names.len();
        let named = (0..width).rfind(|&column| self.is_titled(column)).map_or(0, |last| last + 1);
        loop {
            let builder = |(is_wanted, bytes): (&bool, _)| is_wanted.then(|| StringBuilder::with_capacity(0, bytes));
            let mut columns: Vec<_> = is_wanted.iter().zip(likely_bytes(records.clone(), width)).map(builder).collect();
            let (mut lines, mut short_row) = (Vec::new(), None);
            while lines.len() < BATCH_ROWS && records.read(&mut record)? {
                let (line, count) = (record.line, record.cells.len());
                if count > width && record.extent() > width {
                    return Err(Error::corrupt(format_args!(
                        "line {line} has {count} cells, and the header has {width}; put quotes around a cell that \
                         holds the separator"
                    )));
                }
                if self.is_repeated_in(&record) {
                    continue;
                }
                if count < named && short_row.is_none() {
                    short_row = Some(format!("line {line} has {count} of the header's {named} cells"));
                }
                for (position, column) in columns.iter_mut().enumerate() {
                    let cell = record.cells.get(position).filter(|cell| !cell.is_empty());
                    column.iter_mut().for_each(|column| column.append_option(cell));
                }
                lines.push(line);
            }
            if lines.is_empty() {
                return Ok(());
            }
            let columns = columns.iter_mut().map(|column| column.as_mut().map(StringBuilder::finish)).collect();
            take(Cells { columns, lines, short_row })?;
        }
    }

    /// As in files that were joined end to end. In a table of one column it could be a value.
    fn is_repeated_in(&self, record: &Record<'_>) -> bool {
        let cells = record.cells.iter().map(|cell| cell.trim_start_matches('\u{feff}'));
        self.titles.len() > 1 && cells.eq(&self.titles)
    }
}
