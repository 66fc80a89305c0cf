//! JSON objects as rows, and JSON values as columns. No key is dropped and no value changed.

mod column;
mod framing;
mod parser;
mod rows;
mod shape;
mod survey;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use ferrosql_dataset::{Error, Result};

use self::column::Column;
pub(crate) use self::framing::Framing;
use self::parser::{Fault, Misfit, Parser, Step};
pub(crate) use self::rows::Layout;
pub(crate) use self::shape::Shape;
pub(crate) use self::survey::Survey;
use super::chunks::Chunks;
use super::text::{line_ends, quoted};
use super::widen::unsettled;
use super::{INFER_ALL, Parsed};

/// `rest` is the text from where it happened.
fn explained(fault: Fault, line: usize, rest: &str) -> Error {
    let (path, misfit) = match fault {
        Fault::Misfit(misfit) => *misfit,
        Fault::Expected(expected) => {
            let found =
                rest.lines().next().map_or("the end".into(), |rest| quoted(&rest[..rest.floor_char_boundary(30)]));
            return Error::corrupt(format_args!("line {line} is not valid JSON: expected {expected} at {found}"));
        }
    };
    let key = quoted(&path.into_iter().rev().collect::<Vec<_>>().join("."));
    match misfit {
        Misfit::RepeatedKey => Error::corrupt(format_args!("line {line}: an object has two values for {key}")),
        Misfit::NewKey => Error::argument(format_args!("line {line}: the field {key} is new here; {INFER_ALL}")),
        Misfit::Value(holds) => {
            let mut value = Parser::new(rest);
            if let Err(fault) = value.skip() {
                return explained(fault, line, &rest[value.at..]);
            }
            let value = quoted(&rest[..value.at]);
            Error::argument(format_args!("line {line}: {key} is {value}, and its column holds {holds}; {INFER_ALL}"))
        }
    }
}

/// Has `take` parse a text that is one value.
fn whole(text: &str, take: impl FnOnce(&mut Parser<'_>) -> Step) -> Result<()> {
    let mut parser = Parser::new(text);
    let outcome = take(&mut parser).and_then(|()| parser.peek().map_or(Ok(()), |_| Err(Fault::Expected("the end"))));
    outcome.map_err(|fault| explained(fault, 1 + line_ends(&text.as_bytes()[..parser.at]), &text[parser.at..]))
}

impl Shape {
    /// Widens it to hold the value that `text` spells.
    pub fn add_text(&mut self, text: &str) -> Result<()> {
        whole(text, |parser| self.add(parser).map(drop))
    }

    /// `texts` must have been added to it.
    pub fn column<'a>(&self, texts: impl Iterator<Item = Option<&'a str>>) -> Result<ArrayRef> {
        let mut column = Column::new(self);
        for text in texts {
            match text {
                Some(text) => whole(text, |parser| column.add(parser))?,
                None => column.add_null(),
            }
        }
        column.finish()
    }
}

/// All of a file, with types from all of it.
pub(crate) fn read(chunks: Chunks) -> Result<Parsed> {
    let (mut framing, mut survey) = (Framing::new(chunks, None)?, Survey::default());
    let all: Vec<_> = std::iter::from_fn(|| framing.next().transpose()).collect::<Result<_>>()?;
    all.iter().try_for_each(|objects| survey.add(objects, ""))?;
    let (layout, warnings) = survey.finish(Some, &[])?;
    let (columns, mut batches, mut lines) = (Vec::from_iter(0..layout.fields().len()), Vec::new(), Vec::new());
    for objects in &all {
        layout.read(objects, &columns, &mut |batch| {
            batches.push(batch);
            Ok(())
        })?;
        lines.extend(objects.lines()?);
    }
    let (rows, fields) = (concat_batches(&batches[0].schema(), &batches)?, layout.fields());
    let columns = rows.columns().iter().zip(&fields).map(|(values, field)| unsettled(values, field));
    let columns = columns.collect::<Result<_>>()?;
    let rows = RecordBatch::try_new(Schema::new(fields).into(), columns)?;
    Ok(Parsed { rows, lines, warnings })
}
