//! ferroload stores a part's numbers as text once one of them is `None`, NaN or infinite.

use arrow::array::AsArray;
use arrow::datatypes::DataType;

use super::IndexFile;
use crate::Result;

/// Which kinds of value a text column could have been printed from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TextKinds(u8);

impl TextKinds {
    const NULL_WORD: Self = Self(1);
    const INTEGER: Self = Self(2);
    const FLOAT: Self = Self(4);
    const BOOLEAN: Self = Self(8);
    const OTHER: Self = Self(16);

    pub(super) fn scan(file: &IndexFile, column: usize) -> Result<Self> {
        let mut kinds = Self::default();
        for rows in file.groups() {
            for text in file.read(&[column], rows)?[0].as_string::<i32>().iter().flatten() {
                kinds = kinds.and(Self::of_text(text));
                if kinds.has(Self::OTHER) {
                    return Ok(kinds);
                }
            }
        }
        Ok(kinds)
    }

    fn of_text(text: &str) -> Self {
        // JSON printers disagree on the plus sign in an exponent.
        let prints_back = |number: serde_json::Number| number.to_string().replace("e+", "e") == text.replace("e+", "e");
        match text {
            "None" | "null" => Self::NULL_WORD,
            "true" | "false" => Self::BOOLEAN,
            _ if text.parse::<i64>().is_ok_and(|number| number.to_string() == text) => Self::INTEGER,
            _ if text.parse().ok().and_then(serde_json::Number::from_f64).is_some_and(prints_back) => Self::FLOAT,
            _ => Self::OTHER,
        }
    }

    pub fn of_type(data_type: &DataType) -> Self {
        match data_type {
            DataType::Boolean => Self::BOOLEAN,
            integer if integer.is_integer() => Self::INTEGER,
            float if float.is_floating() => Self::FLOAT,
            _ => Self::default(),
        }
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn has(self, other: Self) -> bool {
        self.and(other) == self
    }

    /// Whether the text is nothing but values of `types`, turned into text by a missing one.
    pub fn is_spoiled(self, types: Self) -> bool {
        self.has(Self::NULL_WORD) && types.and(Self::NULL_WORD).has(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_prints_back_is_a_number() {
        for (kind, texts) in [
            (TextKinds::INTEGER, &["0", "-17", "9223372036854775807"][..]),
            (TextKinds::FLOAT, &["1.5", "2.0", "-0.0", "1e300", "1e+300", "1.5e-9"]),
            (TextKinds::OTHER, &["02134", "+1", "1.50", "1.", " 1", "NaN", "inf", "none", "True", ""]),
        ] {
            for text in texts {
                assert_eq!(TextKinds::of_text(text), kind, "{text:?}");
            }
        }
    }
}
