//! Objects as the rows of a table.

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Fields, Schema};
use ferrosql_dataset::{Error, Result, batch_with_rows};
use indexmap::IndexMap;

use super::column::{self, Column};
use super::framing::Objects;
use super::parser::{Parser, Step};
use super::{Shape, explained};
use crate::formats::text::{line_ends, lines, quoted};
use crate::formats::{BATCH_ROWS, TELLING_ROWS, times_as_many};

/// Files that were joined end to end may each have had a byte-order mark.
const BETWEEN: [char; 6] = ['\n', '\r', ' ', '\t', ',', '\u{feff}'];

impl Objects {
    /// Has `take` parse the next object. Returns false after the last.
    #[inline]
    pub(super) fn next<'a>(&self, parser: &mut Parser<'a>, take: impl FnOnce(&mut Parser<'a>) -> Step) -> Result<bool> {
        parser.at = parser.text.len() - parser.text[parser.at..].trim_start_matches(BETWEEN).len();
        let start = parser.at;
        match parser.peek() {
            None => Ok(false),
            Some(b'{') => take(parser).map(|()| true).map_err(|fault| {
                // A line that is cut short shows only on the next.
                let end = lines(&parser.text[start..]).next().filter(|_| self.are_lines).map(|line| start + line.len());
                let end = end.unwrap_or(parser.text.len());
                let at = parser.at.min(end);
                explained(fault, self.chunk.line_at(at), &parser.text[at..end])
            }),
            Some(_) => {
                let (line, found) =
                    (self.chunk.line_at(start), lines(&parser.text[start..]).next().unwrap_or_default());
                Err(Error::corrupt(format_args!("line {line} is {}, and not a JSON object", quoted(found))))
            }
        }
    }

    /// The line on which each starts.
    pub(super) fn lines(&self) -> Result<Vec<usize>> {
        let (mut parser, mut lines, mut last) = (Parser::new(self.chunk.text()?), Vec::new(), (0, self.chunk.line));
        let mut note = |parser: &mut Parser<'_>| {
            last = (parser.at, last.1 + line_ends(&self.chunk.bytes[last.0..parser.at]));
            lines.push(last.1);
            parser.skip()
        };
        while self.next(&mut parser, &mut note)? {}
        Ok(lines)
    }
}

/// The columns, and the keys that fill them.
pub(crate) struct Layout {
    pub(super) columns: IndexMap<String, Shape>,
    pub(super) keys: IndexMap<String, Option<usize>>,
    /// Whether the user has chosen the columns, so that other keys do not matter.
    pub is_chosen: bool,
}

impl Layout {
    pub fn fields(&self) -> Fields {
        self.columns.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect()
    }

    fn builder(&self, columns: &[usize]) -> column::Objects {
        let child = |column: Option<usize>| columns.binary_search(&column?).ok();
        let children = columns.iter().filter_map(|&column| self.columns.get_index(column));
        let mut rows = column::Objects::new(
            self.keys.iter().map(|(key, column)| (key.clone(), child(*column))).collect(),
            children.map(|(name, shape)| (name.clone(), Column::new(shape))).collect(),
        );
        rows.skips_new_keys = self.is_chosen || columns.is_empty();
        rows
    }

    /// Emits the sorted `columns`. Those of the null type come as text.
    pub fn read(
        &self,
        objects: &Objects,
        columns: &[usize],
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut parser = Parser::new(objects.chunk.text()?);
        loop {
            let (mut rows, start) = (self.builder(columns), parser.at);
            while rows.len() < BATCH_ROWS && objects.next(&mut parser, |parser| rows.add(parser))? {
                if rows.len() == TELLING_ROWS {
                    let times = times_as_many(parser.at - start, parser.text.len() - parser.at);
                    rows.children.iter_mut().for_each(|(_, child)| child.reserve(times));
                }
            }
            if rows.len() == 0 {
                return Ok(());
            }
            let (count, (fields, arrays, _)) = (rows.len(), rows.finish()?.into_parts());
            emit(batch_with_rows(Schema::new(fields).into(), arrays, count)?)?;
        }
    }
}
