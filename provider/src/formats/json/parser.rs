//! JSON text into a value.
//!
//! `serde_json` refuses the `NaN` and `Infinity` that Python writes, and rounds long integers and some floats, so it
//! only undoes the escapes in strings here.

use std::borrow::Cow;

use ferrosql_dataset::{Error, Result};

use super::Json;
use crate::formats::text::{line_ends, quoted};

/// Parsing, typing and dropping a value all recurse.
const MAX_DEPTH: usize = 32;

/// What was expected where parsing stopped.
type Step<T> = Result<T, &'static str>;

/// `first_line` is the number of the line on which `text` starts.
pub(crate) fn parse(text: &str, first_line: usize) -> Result<Json<'_>> {
    let mut parser = Parser(text);
    let whole = parser.value(0).and_then(|value| if parser.peek().is_none() { Ok(value) } else { Err("the end") });
    whole.map_err(|expected| {
        let line = first_line + line_ends(&text[..text.len() - parser.0.len()]);
        let found =
            parser.0.lines().next().map_or("the end".into(), |rest| quoted(&rest[..rest.floor_char_boundary(30)]));
        Error::argument(format_args!("line {line} is not valid JSON: expected {expected} at {found}"))
    })
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<u8> {
        self.0 = self.0.trim_ascii_start();
        self.0.bytes().next()
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.0 = &self.0[usize::from(is_there)..];
        is_there
    }

    fn value(&mut self, depth: usize) -> Step<Json<'a>> {
        if depth > MAX_DEPTH {
            Err("no more than 32 levels of nesting")
        } else if self.take(b'[') {
            self.items(b']', |parser| parser.value(depth + 1)).map(Json::List)
        } else if self.take(b'{') {
            let entry = |parser: &mut Self| {
                let key = parser.text()?;
                if parser.take(b':') { Ok((key, parser.value(depth + 1)?)) } else { Err("a colon") }
            };
            self.items(b'}', entry).map(Json::Object)
        } else if self.peek() == Some(b'"') {
            self.text().map(Json::Text)
        } else {
            self.word()
        }
    }

    /// A comma after the last item means nothing else, so it is let through.
    fn items<T>(&mut self, closer: u8, item: impl Fn(&mut Self) -> Step<T>) -> Step<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(closer) {
            items.push(item(self)?);
            if !self.take(b',') && self.peek() != Some(closer) {
                return Err("a comma or a closing bracket");
            }
        }
        Ok(items)
    }

    fn text(&mut self) -> Step<Cow<'a, str>> {
        if self.peek() != Some(b'"') {
            return Err("a key in double quotes");
        }
        let (bytes, mut end, mut has_escapes) = (self.0.as_bytes(), 1, false);
        loop {
            end += bytes.get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)).ok_or("a closed string")?;
            if bytes[end] == b'"' {
                break;
            }
            (end, has_escapes) = (end + 2, true);
        }
        let (whole, rest) = self.0.split_at(end + 1);
        let unescaped = || serde_json::from_str::<String>(whole).or(Err("valid escapes, with each backslash doubled,"));
        let text = if has_escapes { unescaped()?.into() } else { whole[1..end].into() };
        self.0 = rest;
        Ok(text)
    }

    fn word(&mut self) -> Step<Json<'a>> {
        let end = self.0.bytes().position(|byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(&byte));
        let (word, rest) = self.0.split_at(end.unwrap_or(self.0.len()));
        let digits = word.strip_prefix('-').unwrap_or(word);
        let value = match digits.as_bytes() {
            _ if word == "null" => Json::Null,
            b"true" | b"false" => Json::Flag(word.parse().or(Err("a value"))?),
            [b'0', b'0'..=b'9', ..] => return Err("a number without leading zeros"),
            [_, ..] if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                word.parse().map_or(Json::Text(word.into()), Json::Integer)
            }
            [b'0'..=b'9', ..] | b"NaN" | b"Infinity" => Json::Float(word.parse().or(Err("a number"))?),
            _ => return Err("a value"),
        };
        self.0 = rest;
        Ok(value)
    }
}
