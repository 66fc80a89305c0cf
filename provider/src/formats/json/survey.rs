//! The columns that objects have, and what is doubtful about them.

use ferrosql_dataset::{Error, Result};
use indexmap::IndexMap;

use super::framing::Objects;
use super::parser::{Parser, Word};
use super::{Layout, Shape};
use crate::formats::MAX_COLUMNS;
use crate::formats::text::quoted;

pub(crate) struct Survey {
    shape: Shape,
    /// For each key of the shape.
    notes: Vec<Note>,
    rows: usize,
}

impl Default for Survey {
    fn default() -> Self {
        Self { shape: Shape::Object(IndexMap::new()), notes: Vec::new(), rows: 0 }
    }
}

#[derive(Default)]
struct Note {
    /// That of the first value.
    kind: Option<&'static str>,
    has_clashed: bool,
    /// Of the first value of another kind, or before that, as long as every value is a number or a boolean in quotes.
    warning: Option<String>,
}

fn kind_of(value: &str) -> Option<&'static str> {
    Some(match value.as_bytes()[0] {
        b'n' => return None,
        b't' | b'f' => "a boolean",
        b'"' => "text",
        b'[' => "a list",
        b'{' => "an object",
        _ => "a number",
    })
}

fn is_word_in_quotes(value: &str) -> bool {
    let Some(inside) = value.strip_prefix('"').filter(|inside| inside.len() < 32) else { return false };
    let mut parser = Parser::new(inside);
    matches!(parser.word(), Ok((Word::Flag(_) | Word::Integer(_) | Word::Float(_), _))) && parser.at + 1 == inside.len()
}

impl Note {
    fn add(&mut self, key: &str, value: &str, place: impl Fn() -> String) {
        let Some(kind) = kind_of(value).filter(|_| !self.has_clashed) else { return };
        let is_text = |why: String| format!("{}: column {} is kept as text, because {why}", place(), quoted(key));
        match self.kind.replace(kind) {
            None => {
                // Ids and names are put in quotes on purpose.
                let is_label = ["id", "name", "code"].iter().any(|end| key.to_lowercase().ends_with(end));
                let why = || is_text(format!("its values are in quotes, as {value} is; CAST it to compute with it"));
                self.warning = (is_word_in_quotes(value) && !is_label).then(why);
            }
            Some(first) if first != kind => {
                let why = format!("{} is {kind} and an earlier value is {first}", quoted(value.trim_matches('"')));
                (self.warning, self.has_clashed) = (Some(is_text(why)), true);
            }
            Some(_) => drop(self.warning.take_if(|_| !is_word_in_quotes(value))),
        }
    }
}

impl Survey {
    /// Warnings start with `file`.
    pub fn add(&mut self, objects: &Objects, file: &str) -> Result<()> {
        let text = objects.chunk.text()?;
        let mut parser = Parser::new(text);
        loop {
            let watch = |at: usize, key: &str, value: std::ops::Range<usize>| {
                self.notes.resize_with(self.notes.len().max(at + 1), Note::default);
                let place = || format!("{file}line {}", objects.chunk.line_at(value.start));
                self.notes[at].add(key, &text[value.clone()], place);
            };
            if !objects.next(&mut parser, |parser| self.shape.add_object(parser, watch).map(drop))? {
                return Ok(());
            }
            self.rows += 1;
            if matches!(self.shape, Shape::Mixed) {
                let line = objects.chunk.line_at(parser.at);
                return Err(Error::argument(format_args!(
                    "line {line}: there are more than {MAX_COLUMNS} different keys"
                )));
            }
        }
    }

    /// If there is only one object, the first of its keys that has a list of objects.
    pub fn key_of_rows(&self) -> Option<&str> {
        let Shape::Object(keys) = &self.shape else { return None };
        let has_rows = |shape: &Shape| matches!(shape, Shape::List(item) if matches!(**item, Shape::Object(_)));
        keys.iter().find(|(_, shape)| self.rows == 1 && has_rows(shape)).map(|(key, _)| key.as_str())
    }

    /// `name_of` gives the column of a key, if it is wanted. The keys in `expected` count though they were not seen.
    pub fn finish<'a>(
        &'a self,
        name_of: impl Fn(&'a str) -> Option<&'a str>,
        expected: &[&'a str],
    ) -> Result<(Layout, Vec<String>)> {
        let seen = match &self.shape {
            Shape::Object(seen) if !seen.is_empty() => seen,
            _ => return Err(Error::corrupt("it is empty")),
        };
        let mut layout = Layout { columns: IndexMap::new(), keys: IndexMap::new(), is_chosen: false };
        let unseen = expected.iter().map(|key| (*key, Shape::Null));
        for (key, shape) in seen.iter().map(|(key, shape)| (key.as_str(), shape.clone())).chain(unseen) {
            let column = name_of(key).map(|name| {
                let entry = layout.columns.entry(name.to_owned());
                let position = entry.index();
                entry.or_default().merge(shape);
                position
            });
            layout.keys.insert(key.to_owned(), column);
        }
        let notes = self.notes.iter().zip(layout.keys.values()).filter(|(_, column)| column.is_some());
        let warnings = notes.filter_map(|(note, _)| note.warning.clone()).collect();
        Ok((layout, warnings))
    }
}
