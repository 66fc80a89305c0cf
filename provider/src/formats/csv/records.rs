//! Text into records of cells.
//!
//! The `csv` crate is not used because it reads a stray or unclosed quote without complaint, which merges rows, and
//! takes a quote after a space for text.

use std::borrow::Cow;

use ferrosql_dataset::{Error, Result};

use crate::formats::text::line_ends;

pub(super) struct Record<'a> {
    pub line: usize,
    /// Without the spaces around them.
    pub cells: Vec<Cow<'a, str>>,
}

/// Gives the records that have any text. After an error it goes on at the next line.
pub(super) struct Records<'a> {
    rest: &'a str,
    separator: u8,
    line: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, separator: u8) -> Self {
        Self { rest: text, separator, line: 1 }
    }

    fn ends_cell(&self, byte: u8) -> bool {
        byte == self.separator || byte == b'\n' || byte == b'\r'
    }

    /// What stands between the quotes of the cell that `rest` starts with, and the text after that cell.
    fn quoted(&self) -> Option<(&'a str, &'a str)> {
        let mut end = 1;
        loop {
            end += self.rest[end..].find('"')?;
            if !self.rest[end + 1..].starts_with('"') {
                break;
            }
            end += 2;
        }
        let (inside, after) = (&self.rest[1..end], self.rest[end + 1..].trim_start_matches(' '));
        let swallows_rows = self.separator == b'\t' && inside.contains('\t') && inside.contains(['\n', '\r']);
        (after.bytes().next().is_none_or(|byte| self.ends_cell(byte)) && !swallows_rows).then_some((inside, after))
    }

    fn cell(&mut self) -> Result<Cow<'a, str>> {
        self.rest = self.rest.trim_start_matches(' ');
        if self.rest.starts_with('"') {
            if let Some((inside, after)) = self.quoted() {
                (self.rest, self.line) = (after, self.line + line_ends(inside));
                let text = inside.trim_matches(' ');
                return Ok(if text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() });
            }
            // Tab-separated files are often written with no quoting at all.
            if self.separator != b'\t' {
                return Err(Error::argument(format_args!(
                    "line {}: a cell starts with a quote and does not end with one; double each quote inside a cell",
                    self.line
                )));
            }
        }
        let end = self.rest.bytes().position(|byte| self.ends_cell(byte)).unwrap_or(self.rest.len());
        let (cell, rest) = self.rest.split_at(end);
        self.rest = rest;
        Ok(cell.trim().into())
    }

    fn record(&mut self) -> Result<Record<'a>> {
        let mut record = Record { line: self.line, cells: vec![self.cell()?] };
        while let Some(rest) = self.rest.strip_prefix(char::from(self.separator)) {
            self.rest = rest;
            record.cells.push(self.cell()?);
        }
        Ok(record)
    }

    fn skip_line(&mut self) {
        let end = &self.rest[self.rest.find(['\n', '\r']).unwrap_or(self.rest.len())..];
        self.rest = end.strip_prefix("\r\n").or(end.get(1..)).unwrap_or_default();
        self.line += 1;
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            let record = self.record();
            self.skip_line();
            if !record.as_ref().is_ok_and(|record| record.cells.iter().all(|cell| cell.is_empty())) {
                return Some(record);
            }
        }
        None
    }
}
