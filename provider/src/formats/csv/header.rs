//! Finds the separator, and the header below any titles.

use std::cmp::Reverse;

use ferrosql_dataset::{Error, Result};

use super::numbers::decimal;
use super::records::{Record, Records, after_last_record};
use crate::formats::chunks::Chunks;
use crate::formats::names::Names;
use crate::formats::text::{line_ends, lines, not_utf8, quoted};
use crate::formats::{MAX_COLUMNS, WITHOUT_KEY};

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
const HEAD_BYTES: usize = 256 << 10;
const HEAD_RECORDS: usize = 120;

/// What the caller knows of a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Known<'a> {
    pub separator: Option<u8>,
    /// The separator that its name suggests.
    pub likely: Option<u8>,
    pub has_header: Option<bool>,
    pub lines_above: Option<usize>,
    pub keeps_spaces: bool,
    /// A column that it must have, for a message, and what tells that column's titles.
    pub key: Option<(&'a str, TitleTest<'a>)>,
}

type TitleTest<'a> = &'a dyn Fn(&str) -> bool;

pub(crate) struct Header {
    pub separator: u8,
    /// As they are written. None if the file has no header.
    pub(super) titles: Vec<String>,
    /// One for each column.
    pub names: Vec<String>,
    pub line: usize,
    pub(super) trims: bool,
    pub warnings: Vec<String>,
}

/// The start of a file, read with one separator.
struct Attempt<'a> {
    separator: u8,
    /// Each with where it ends.
    records: Vec<(Record<'a>, usize)>,
}

/// The most frequent number, and of those the greatest, with how often it comes.
fn usual(numbers: impl Iterator<Item = usize> + Clone) -> (usize, usize) {
    let counted = numbers.clone().map(|number| (numbers.clone().filter(|&other| other == number).count(), number));
    counted.max().map_or((0, 0), |(count, number)| (number, count))
}

fn numbers(record: &Record<'_>) -> usize {
    record.cells.iter().filter(|cell| decimal(cell, false).or_else(|| decimal(cell, true)).is_some()).count()
}

impl<'a> Attempt<'a> {
    fn new(head: &'a str, is_all: bool, line: usize, separator: u8) -> Self {
        let end = after_last_record(head.as_bytes(), separator).filter(|_| !is_all).unwrap_or(head.len());
        let (mut source, mut record) = (Records::new(&head[..end], line, separator), Record::default());
        let mut attempt = Self { separator, records: Vec::new() };
        for _ in 0..HEAD_RECORDS {
            match source.read(&mut record) {
                Ok(true) => attempt.records.push((record.clone(), source.at)),
                Ok(false) => break,
                // A title need not be valid, and a row that is not will be reported when it is read.
                Err(_) => {}
            }
        }
        attempt
    }

    fn all(&self) -> impl Iterator<Item = &Record<'a>> + Clone {
        self.records.iter().map(|(record, _)| record)
    }

    /// The first record that is as wide as the table. Titles are narrower, though spreadsheets pad them.
    fn header(&self) -> usize {
        let (width, extent) = (usual(self.all().map(|r| r.cells.len())).0, usual(self.all().map(Record::extent)).0);
        let widest = self.all().map(Record::extent).max().unwrap_or(0);
        let spans = |r: &Record<'_>| r.extent() >= extent && (r.cells.len() >= width || r.extent() == widest);
        // What has numbers is rather a row that is wider than its header.
        let found = self.all().position(spans).filter(|&at| at == 0 || numbers(&self.records[at].0) == 0);
        found.or_else(|| self.all().position(|record| record.extent() > 1)).unwrap_or(0)
    }

    /// How many records it cuts into one same number of cells, if a good part of them.
    fn evenness(&self) -> usize {
        let (_, count) = usual(self.all().map(|record| record.cells.len()).filter(|&width| width > 1));
        let splits_first = self.all().next().is_some_and(|first| first.cells.len() > 1);
        if splits_first || (count > 1 && 2 * count >= self.records.len()) { count } else { 0 }
    }
}

/// The attempt that holds, and the position of its header.
fn choose<'a>(attempts: Vec<Attempt<'a>>, known: &Known<'_>) -> Option<(Attempt<'a>, usize)> {
    if let Some((_, is_key)) = known.key {
        let with_header = |attempt: Attempt<'a>| {
            let at = attempt.all().position(|record| record.cells.iter().any(|cell| is_key(cell)))?;
            Some((attempt, at))
        };
        let rank = |(attempt, at): &(Attempt<'_>, usize)| {
            (attempt.records[*at].0.line, Reverse(attempt.records[*at].0.cells.len()))
        };
        return attempts.into_iter().filter_map(with_header).min_by_key(rank);
    }
    let is_first = known.lines_above.is_some() || known.has_header == Some(false);
    let rank = |attempt: &Attempt<'_>| (Reverse(attempt.evenness()), Some(attempt.separator) != known.likely);
    let attempt = attempts.into_iter().filter(|attempt| !attempt.records.is_empty()).min_by_key(rank)?;
    let at = if is_first { 0 } else { attempt.header() };
    Some((attempt, at))
}

impl Header {
    /// Takes everything above the first row. `None` if the file has no text.
    pub fn read(chunks: &mut Chunks, known: &Known<'_>) -> Result<Option<Self>> {
        while chunks.line <= known.lines_above.unwrap_or(0) && chunks.next(after_first_line)?.is_some() {}
        let line = chunks.line;
        let (bytes, is_all) = chunks.peek(HEAD_BYTES)?;
        let head = match str::from_utf8(bytes) {
            Err(error) if is_all || error.error_len().is_some() => {
                return Err(not_utf8(line + line_ends(&bytes[..error.valid_up_to()])));
            }
            _ => bytes.utf8_chunks().next().map_or("", |start| start.valid()),
        };
        // Excel reads and writes this line.
        let stated = lines(head).next().and_then(|first| first.trim_matches('"').strip_prefix("sep=")?.bytes().next());
        let separators = known.separator.or(stated.filter(u8::is_ascii)).map_or(SEPARATORS.to_vec(), |one| vec![one]);
        let attempts = separators.into_iter().map(|separator| Attempt::new(head, is_all, line, separator)).collect();
        let Some((attempt, at)) = choose(attempts, known) else {
            let first = (line..).zip(lines(head)).find(|(_, text)| !text.trim().is_empty());
            let error = known.key.zip(first).map(|((key, _), (line, first))| {
                Error::argument(format_args!("it has no column {key}; line {line} is {}; {WITHOUT_KEY}", quoted(first)))
            });
            let is_blank = is_all && first.is_none();
            let unreadable = || Error::corrupt(format_args!("no record can be read from line {line} on"));
            return if is_blank { Ok(None) } else { Err(error.unwrap_or_else(unreadable)) };
        };
        let (first, end) = &attempt.records[at];
        if first.cells.len() > MAX_COLUMNS {
            return Err(Error::argument(format_args!("line {}: it has more than {MAX_COLUMNS} columns", first.line)));
        }
        let has_header = known.has_header != Some(false);
        let titles: Vec<String> =
            first.cells.iter().filter(|_| has_header).map(|cell| cell.trim().to_owned()).collect();
        let (mut names, mut warnings) = (Names::default(), Vec::new());
        let name = |at: usize| match titles.get(at).filter(|title| !title.is_empty()) {
            Some(title) => names.take(title),
            None => names.take(&format!("column_{}", at + 1)),
        };
        let names = (0..first.cells.len()).map(name).collect();
        let above = (line..first.line).zip(lines(head)).skip(usize::from(stated.is_some()));
        let is_blank = |text: &str| text.trim_matches([' ', '"', attempt.separator.into()]).is_empty();
        let title = above.filter(|_| known.key.is_none()).find(|(_, text)| !is_blank(text));
        if let Some((title_line, title)) = title {
            warnings.push(format!(
                "line {title_line}: {} is passed over as a title, and line {} is taken for the header; skip => {} says so",
                quoted(title),
                first.line,
                first.line - 1
            ));
        }
        if known.key.is_none() && known.has_header.is_none() && numbers(first) > 0 {
            let advice = "say which it is with header => true or header => false";
            warnings.push(format!("line {} is taken for the header, though it has numbers; {advice}", first.line));
        }
        let (separator, line, taken) = (attempt.separator, first.line, if has_header { *end } else { first.start });
        chunks.split(taken);
        Ok(Some(Self { separator, titles, names, line, trims: !known.keeps_spaces, warnings }))
    }

    pub fn is_titled(&self, column: usize) -> bool {
        self.titles.get(column).is_none_or(|title| !title.is_empty())
    }
}

fn after_first_line(bytes: &[u8], _: bool) -> Option<usize> {
    let end = memchr::memchr2(b'\n', b'\r', &bytes[..bytes.len() - 1])?;
    Some(end + 1 + usize::from(bytes[end..].starts_with(b"\r\n")))
}
