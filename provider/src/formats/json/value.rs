//! A parsed JSON value.

use std::borrow::Cow;
use std::fmt;

#[derive(Debug)]
pub(crate) enum Json<'a> {
    Null,
    Flag(bool),
    Integer(i128),
    Float(f64),
    /// Also the digits of an integer that is too long for `Integer`.
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl Json<'_> {
    /// Text as it is, and anything else as JSON.
    pub fn as_text(&self) -> Cow<'_, str> {
        if let Self::Text(text) = self { Cow::Borrowed(text) } else { self.to_string().into() }
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |position| if position == 0 { "" } else { "," };
        let quoted = |text: &str| serde_json::Value::from(text);
        match self {
            Self::Null => f.write_str("null"),
            Self::Flag(flag) => flag.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => f.write_str(&format!("{number:?}").replace("inf", "Infinity")),
            Self::Text(text) => quoted(text).fmt(f),
            Self::List(items) => {
                f.write_str("[")?;
                items.iter().enumerate().try_for_each(|(at, item)| write!(f, "{}{item}", comma(at)))?;
                f.write_str("]")
            }
            Self::Object(entries) => {
                f.write_str("{")?;
                for (at, (key, value)) in entries.iter().enumerate() {
                    write!(f, "{}{}:{value}", comma(at), quoted(key))?;
                }
                f.write_str("}")
            }
        }
    }
}
