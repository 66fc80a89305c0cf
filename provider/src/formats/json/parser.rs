//! Steps through JSON text, and builds nothing itself.
//!
//! Arrow's reader is not used because it reads `0.5` into a column of integers as 0. It and `serde_json` also refuse
//! the `NaN` and `Infinity` that Python writes.

use std::borrow::Cow;

/// Parsing, typing and dropping a value all recurse.
const MAX_DEPTH: usize = 32;
const ESCAPES: &str = "valid escapes, with each backslash doubled and no half of a surrogate pair,";

pub(super) enum Fault {
    /// What should have stood where parsing stopped.
    Expected(&'static str),
    /// Valid JSON that its column cannot hold: the keys that lead to it, from the inside out, and what is wrong.
    Misfit(Box<(Vec<String>, Misfit)>),
}

pub(super) enum Misfit {
    /// What the column holds.
    Value(&'static str),
    NewKey,
    RepeatedKey,
}

impl Fault {
    pub fn of(misfit: Misfit) -> Self {
        Self::Misfit(Box::new((Vec::new(), misfit)))
    }

    pub fn under(mut self, key: &str) -> Self {
        if let Self::Misfit(misfit) = &mut self {
            misfit.0.push(key.to_owned());
        }
        self
    }
}

pub(super) type Step<T = ()> = Result<T, Fault>;

/// A value that is neither a string, a list nor an object.
pub(super) enum Word {
    Null,
    Flag(bool),
    Integer(i128),
    Float(f64),
    /// An integer with more digits than any type holds.
    Long,
}

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Goes to the next byte that is no space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                other => return other.copied(),
            }
        }
    }

    #[inline]
    pub fn take(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.at += usize::from(is_there);
        is_there
    }

    /// At a list, or with the `closer` of one at an object. A comma after the last item is let through.
    #[inline]
    pub fn items(&mut self, closer: u8, mut item: impl FnMut(&mut Self) -> Step) -> Step {
        if self.depth >= MAX_DEPTH {
            return Err(Fault::Expected("no more than 32 levels of nesting"));
        }
        (self.at, self.depth) = (self.at + 1, self.depth + 1);
        while !self.take(closer) {
            item(self)?;
            if !self.take(b',') && self.peek() != Some(closer) {
                return Err(Fault::Expected("a comma or a closing bracket"));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    /// At an object. `entry` gets each key, and takes its value.
    #[inline]
    pub fn entries(&mut self, mut entry: impl FnMut(&mut Self, &str) -> Step) -> Step {
        self.items(b'}', |parser| {
            let key = parser.key()?;
            if parser.take(b':') { entry(parser, &key) } else { Err(Fault::Expected("a colon")) }
        })
    }

    #[inline]
    fn key(&mut self) -> Step<Cow<'a, str>> {
        if self.peek() != Some(b'"') {
            return Err(Fault::Expected("a key in double quotes"));
        }
        // Keys are too short for a search with SIMD to pay.
        let (start, inside) = (self.at + 1, &self.rest()[1..]);
        if let Some(length) =
            inside.iter().position(|byte| matches!(byte, b'"' | b'\\')).filter(|&at| inside[at] == b'"')
        {
            self.at = start + length + 1;
            return Ok(Cow::Borrowed(&self.text[start..start + length]));
        }
        let mut key = String::new();
        self.string(|part| key.push_str(part)).map(|()| key.into())
    }

    /// At a string, whose text `add` gets in parts.
    #[inline]
    pub fn string(&mut self, mut add: impl FnMut(&str)) -> Step {
        let (bytes, mut start) = (self.text.as_bytes(), self.at + 1);
        loop {
            let length =
                if bytes.get(start) == Some(&b'\\') { Some(0) } else { memchr::memchr2(b'"', b'\\', &bytes[start..]) };
            let end = start + length.ok_or(Fault::Expected("a closed string"))?;
            add(&self.text[start..end]);
            if bytes[end] == b'"' {
                self.at = end + 1;
                return Ok(());
            }
            let (letter, length) = unescaped(&bytes[end + 1..]).ok_or(Fault::Expected(ESCAPES))?;
            add(letter.encode_utf8(&mut [0; 4]));
            start = end + 1 + length;
        }
    }

    /// At anything else. Also gives it as it is written.
    #[inline]
    pub fn word(&mut self) -> Step<(Word, &'a str)> {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        let word = &self.text[self.at..self.at + self.rest().iter().take_while(is_part).count()];
        let value = match word.strip_prefix('-').unwrap_or(word).as_bytes() {
            [b'0', b'0'..=b'9', ..] => return Err(Fault::Expected("a number without leading zeros")),
            digits @ [_, ..] if digits.iter().all(u8::is_ascii_digit) => {
                word.parse::<i64>().map(i128::from).or_else(|_| word.parse()).map_or(Word::Long, Word::Integer)
            }
            [b'0'..=b'9', ..] | b"NaN" | b"Infinity" => Word::Float(word.parse().or(Err(Fault::Expected("a number")))?),
            _ if word == "null" => Word::Null,
            _ => Word::Flag(word.parse().or(Err(Fault::Expected("a value")))?),
        };
        self.at += word.len();
        Ok((value, word))
    }

    /// Checks any value, and goes past it.
    pub fn skip(&mut self) -> Step {
        match self.peek() {
            Some(b'"') => self.string(|_| ()),
            Some(b'[') => self.items(b']', Self::skip),
            Some(b'{') => self.entries(|parser, _| parser.skip()),
            _ => self.word().map(drop),
        }
    }

    /// Appends any value to `json`, with no spaces and the fewest escapes.
    pub fn copy(&mut self, json: &mut String) -> Step {
        let add_text = |json: &mut String, text: &str| json.push_str(&serde_json::Value::from(text).to_string());
        let closer = match self.peek() {
            Some(b'"') => {
                let mut text = String::new();
                return self.string(|part| text.push_str(part)).map(|()| add_text(json, &text));
            }
            Some(b'[') => {
                json.push('[');
                self.items(b']', |parser| parser.copy(json).map(|()| json.push(',')))?;
                ']'
            }
            Some(b'{') => {
                json.push('{');
                self.entries(|parser, key| {
                    add_text(json, key);
                    json.push(':');
                    parser.copy(json).map(|()| json.push(','))
                })?;
                '}'
            }
            _ => return self.word().map(|(_, word)| json.push_str(word)),
        };
        json.truncate(json.trim_end_matches(',').len());
        json.push(closer);
        Ok(())
    }
}

/// The letter that stands after a backslash, and how many bytes spell it.
#[inline]
fn unescaped(bytes: &[u8]) -> Option<(char, usize)> {
    let unit =
        |digits: &[u8]| digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?));
    let letter = match *bytes.first()? {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        plain @ (b'"' | b'\\' | b'/') => plain.into(),
        b'u' => {
            let first = unit(bytes.get(1..5)?)?;
            return char::from_u32(first).map(|letter| (letter, 5)).or_else(|| {
                let second = unit(bytes.get(5..11)?.strip_prefix(b"\\u")?)?;
                Some((char::decode_utf16([first as u16, second as u16]).next()?.ok()?, 11))
            });
        }
        _ => return None,
    };
    Some((letter, 1))
}
