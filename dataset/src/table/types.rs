//! One type for a column whose files disagree.

use arrow::datatypes::DataType;

use crate::Result;
use crate::index::{IndexFile, TextKinds};

/// The type that holds the values of both, if there is one.
pub fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    let is_int64 = |t: &DataType| t.is_integer() && t != &DataType::UInt64;
    let is_float64 = |t: &DataType| is_int64(t) || t.is_floating();
    let prints = |t: &DataType| t.is_numeric() || t.is_string() || t == &DataType::Boolean;
    if a == b {
        Some(a.clone())
    } else if is_int64(a) && is_int64(b) {
        Some(DataType::Int64)
    } else if is_float64(a) && is_float64(b) {
        Some(DataType::Float64)
    } else {
        (prints(a) && prints(b)).then_some(DataType::Utf8)
    }
}

/// Everything seen of one metadata column.
pub(super) struct Sightings<'a> {
    widest: DataType,
    /// The widest type among the files that do not hold it as ferroload's text.
    widest_typed: Option<DataType>,
    typed_kinds: TextKinds,
    text_columns: Vec<(&'a IndexFile, usize)>,
}

impl<'a> Sightings<'a> {
    /// `origin` is the file and position of a column that the manifest does not declare.
    pub fn new(data_type: &DataType, origin: Option<(&'a IndexFile, usize)>) -> Self {
        let mut seen = Self {
            widest: data_type.clone(),
            widest_typed: None,
            typed_kinds: TextKinds::default(),
            text_columns: Vec::new(),
        };
        seen.add(data_type, origin);
        seen
    }

    /// Returns false, and notes nothing, if no type holds these values along with the others.
    pub fn add(&mut self, data_type: &DataType, origin: Option<(&'a IndexFile, usize)>) -> bool {
        let Some(widest) = widen(&self.widest, data_type) else { return false };
        self.widest = widest;
        match origin {
            Some(column) if data_type == &DataType::Utf8 => self.text_columns.push(column),
            _ => {
                self.widest_typed = widen(self.widest_typed.as_ref().unwrap_or(data_type), data_type);
                self.typed_kinds = self.typed_kinds.and(TextKinds::of_type(data_type));
            }
        }
        true
    }

    /// The widest type, unless the only text is numbers or booleans that a missing value turned into text.
    pub fn data_type(self) -> Result<DataType> {
        let Some(typed) = self.widest_typed.filter(|typed| !typed.is_string() && typed != &self.widest) else {
            return Ok(self.widest);
        };
        let mut kinds = TextKinds::default();
        for (file, column) in self.text_columns {
            kinds = kinds.and(file.text_kinds(column)?);
        }
        Ok(if kinds.is_spoiled(self.typed_kinds) { typed } else { self.widest })
    }
}

/// Whether stored values keep their order and their NULLs in the column's type, so that statistics hold for it.
pub(super) fn keeps_statistics(stored: &DataType, column: &DataType) -> bool {
    let is_timestamp = |t: &DataType| matches!(t, DataType::Timestamp(..));
    let kinds = [DataType::is_numeric, DataType::is_string, is_timestamp];
    !column.is_nested() && (stored == column || kinds.iter().any(|is_kind| is_kind(stored) && is_kind(column)))
}
