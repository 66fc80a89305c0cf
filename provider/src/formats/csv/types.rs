//! The type of a column of text cells. It is text unless every cell reads in one way as something else.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, NullArray, PrimitiveBuilder, StringArray};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Date32Type, Float64Type, Int64Type, TimestampMicrosecondType};

use super::dates::{self, Spelling};
use super::numbers;

/// Among numbers, dates or booleans, these are NULL. Among text they are text.
const MISSING: [&str; 7] = ["", "na", "n/a", "#n/a", "<na>", "null", "none"];
const NO_BOOLEAN: &str = "is neither true nor false; correct it, or leave it empty";

/// A way to read cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    /// No cell has a value.
    Nothing,
    Text,
    Flags,
    Integers,
    Floats {
        decimal_comma: bool,
    },
    /// The mark between thousands, and the decimal mark.
    Grouped((char, char)),
    Days(Spelling),
    Moments(Spelling),
    /// Moments with a time zone.
    Instants,
}

/// Why a column that looks like something else stays text.
pub(super) struct Doubt {
    pub row: usize,
    pub why: &'static str,
    /// The readings that a later cell could decide between.
    pub between: Vec<Reading>,
}

/// The reading, or else whether to tell the user that the cells are text.
pub(super) type Typed = Result<Reading, Option<Doubt>>;

fn flag(cell: &str) -> Option<bool> {
    [false, true].into_iter().find(|&flag| cell.eq_ignore_ascii_case(if flag { "true" } else { "false" }))
}

impl Reading {
    /// The values, or the first row that has none in this reading.
    pub(super) fn read(self, cells: &StringArray) -> Result<ArrayRef, usize> {
        Ok(match self {
            Self::Nothing => match present(cells).next() {
                Some((row, _)) => return Err(row),
                None => Arc::new(NullArray::new(cells.len())),
            },
            Self::Text => Arc::new(cells.clone()),
            Self::Flags => Arc::new(BooleanArray::from(values(cells, flag).collect::<Result<Vec<_>, _>>()?)),
            Self::Integers => Arc::new(all::<Int64Type>(cells, numbers::integer)?.finish()),
            Self::Floats { decimal_comma } => {
                Arc::new(all::<Float64Type>(cells, |cell| numbers::decimal(cell, decimal_comma))?.finish())
            }
            Self::Grouped(marks) => Arc::new(all::<Float64Type>(cells, |cell| numbers::grouped(cell, marks))?.finish()),
            Self::Days(spelling) => Arc::new(all::<Date32Type>(cells, |cell| spelling.day(cell))?.finish()),
            Self::Moments(spelling) => {
                Arc::new(all::<TimestampMicrosecondType>(cells, |cell| spelling.moment(cell))?.finish())
            }
            Self::Instants => {
                Arc::new(all::<TimestampMicrosecondType>(cells, dates::instant)?.finish().with_timezone("UTC"))
            }
        })
    }

    pub(super) fn fits(self, cells: &StringArray) -> bool {
        self.read(cells).is_ok()
    }

    pub(super) fn data_type(self) -> DataType {
        self.read(&StringArray::new_null(0)).map_or(DataType::Null, |values| values.data_type().clone())
    }

    pub(super) fn holds(self) -> &'static str {
        match self {
            Self::Nothing | Self::Text => "text",
            Self::Flags => "booleans",
            Self::Integers => "integers",
            Self::Floats { .. } | Self::Grouped(_) => "floats",
            Self::Days(_) | Self::Moments(_) | Self::Instants => "dates in one spelling",
        }
    }
}

pub(super) fn infer(cells: &StringArray, decimal_comma: bool) -> Typed {
    if cells.null_count() == cells.len() {
        return Ok(Reading::Nothing);
    }
    if present(cells).next().is_none() {
        return Err(None);
    }
    if Reading::Flags.fits(cells) {
        return Ok(Reading::Flags);
    }
    numbers::infer(cells, decimal_comma).or_else(|about_numbers| {
        dates::infer(cells)
            .map_err(|about_dates| about_dates.or(about_numbers).or_else(|| odd_one(cells, flag, NO_BOOLEAN)))
    })
}

#[inline]
fn value_of(cell: Option<&str>) -> Option<&str> {
    let cell = cell?.trim_ascii();
    let is_missing = || MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word));
    (cell.starts_with(|letter: char| letter.is_ascii_digit()) || !is_missing()).then_some(cell)
}

/// The cells that have a value, with their rows.
pub(super) fn present(cells: &StringArray) -> impl Iterator<Item = (usize, &str)> {
    cells.iter().enumerate().filter_map(|(row, cell)| Some((row, value_of(cell)?)))
}

/// Each cell as `parse` reads it, or else its row.
fn values<T>(cells: &StringArray, parse: impl Fn(&str) -> Option<T>) -> impl Iterator<Item = Result<Option<T>, usize>> {
    cells.iter().enumerate().map(move |(row, cell)| value_of(cell).map(|cell| parse(cell).ok_or(row)).transpose())
}

fn all<T: ArrowPrimitiveType>(
    cells: &StringArray,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Result<PrimitiveBuilder<T>, usize> {
    let mut column = PrimitiveBuilder::with_capacity(cells.len());
    values(cells, parse).try_for_each(|value| value.map(|value| column.append_option(value)))?;
    Ok(column)
}

/// The first cell that `parse` does not read, if it reads at least half of them.
pub(super) fn odd_one<T>(cells: &StringArray, parse: impl Fn(&str) -> Option<T>, why: &'static str) -> Option<Doubt> {
    let lead: i32 = present(cells).map(|(_, cell)| if parse(cell).is_some() { 1 } else { -1 }).sum();
    let (row, _) = present(cells).take_while(|_| lead >= 0).find(|(_, cell)| parse(cell).is_none())?;
    Some(Doubt { row, why, between: Vec::new() })
}
