//! JSON values as columns, and JSON Lines as a table. Types come from every value, and never from a sample of them.

mod parser;
mod shape;
mod value;

use std::collections::HashMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use ferrosql_dataset::{Error, Result};

pub(crate) use self::parser::parse;
pub(crate) use self::shape::Shape;
pub(crate) use self::value::Json;
use super::text::{lines, quoted};
use super::{MAX_COLUMNS, Parsed};

/// Parsed values are many times larger than their text, so only this many lines are held at once.
const LINES_AT_ONCE: usize = 4096;

pub(crate) fn read_lines(text: &str) -> Result<Parsed> {
    if text.trim_start().starts_with('[') {
        return Err(Error::argument("line 1 starts a JSON array; JSON Lines has one object on each line"));
    }
    let records: Vec<(usize, &str)> = (1..).zip(lines(text)).filter(|(_, line)| !line.trim().is_empty()).collect();
    let (mut shape, mut clashes) = (Shape::Null, Clashes::default());
    for &(line, text) in &records {
        let record = parse(text, line)?;
        let Json::Object(entries) = &record else {
            return Err(Error::argument(format_args!("line {line} is {}, and not a JSON object", quoted(text))));
        };
        entries.iter().for_each(|(key, value)| clashes.note(line, key, value));
        shape.add(&record);
        if matches!(shape, Shape::Mixed) {
            return Err(Error::argument(format_args!("line {line}: there are more than {MAX_COLUMNS} different keys")));
        }
    }
    if !matches!(&shape, Shape::Object(fields) if !fields.is_empty()) {
        return Err(Error::argument("it is empty"));
    }
    let batch = |records: &[(usize, &str)]| {
        let values = records.iter().map(|&(line, text)| parse(text, line)).collect::<Result<Vec<_>>>()?;
        Ok(RecordBatch::from(shape.column(&values.iter().collect::<Vec<_>>())?.as_struct()))
    };
    let batches = records.chunks(LINES_AT_ONCE).map(batch).collect::<Result<Vec<_>>>()?;
    Ok(Parsed {
        rows: concat_batches(&batches[0].schema(), &batches)?,
        lines: records.iter().map(|(line, _)| *line).collect(),
        warnings: clashes.warnings,
    })
}

/// Finds the line on which each column first has a value of another kind.
#[derive(Default)]
struct Clashes {
    /// The kind of each column's first value, until it has clashed.
    kinds: HashMap<String, Option<&'static str>>,
    warnings: Vec<String>,
}

impl Clashes {
    fn note(&mut self, line: usize, key: &str, value: &Json<'_>) {
        let kind = match value {
            Json::Null => return,
            Json::Flag(_) => "a boolean",
            Json::Integer(_) | Json::Float(_) => "a number",
            Json::Text(_) => "text",
            Json::List(_) => "a list",
            Json::Object(_) => "an object",
        };
        match self.kinds.get_mut(key).map(|first| first.take_if(|first| *first != kind)) {
            None => drop(self.kinds.insert(key.to_owned(), Some(kind))),
            Some(None) => {}
            Some(Some(first)) => self.warnings.push(format!(
                "line {line}: column {} is kept as text, because {} is {kind} and an earlier value is {first}",
                quoted(key),
                quoted(&value.as_text())
            )),
        }
    }
}
