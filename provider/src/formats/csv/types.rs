//! The type of a column of text cells. It is text unless every cell reads in one way as something else.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, NullArray, StringArray};

use super::{dates, numbers};

/// Among numbers, dates or booleans, these are NULL. Among text they are text.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "<na>", "null", "none"];

/// Why a column that looks like something else stays text.
pub(super) struct Doubt {
    pub row: usize,
    pub why: &'static str,
}

/// The values, or else whether to tell the user that they are text.
pub(super) type Typed = Result<ArrayRef, Option<Doubt>>;

pub(super) fn convert(cells: &StringArray, decimal_comma: bool) -> Typed {
    if cells.null_count() == cells.len() {
        return Ok(Arc::new(NullArray::new(cells.len())));
    }
    if present(cells).next().is_none() {
        return Err(None);
    }
    let boolean = |cell: &str| cell.to_ascii_lowercase().parse().ok();
    if let Some(flags) = all::<BooleanArray, _>(cells, boolean) {
        return Ok(Arc::new(flags));
    }
    dates::convert(cells).or_else(|about_dates| {
        let doubts = |about_numbers| about_dates.or(about_numbers).or_else(|| odd_one(cells, boolean, NO_BOOLEAN));
        numbers::convert(cells, decimal_comma).map_err(doubts)
    })
}

const NO_BOOLEAN: &str = "is neither true nor false; correct it, or leave it empty";

fn has_value(cell: &&str) -> bool {
    !MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// The cells that have a value, with their rows.
pub(super) fn present(cells: &StringArray) -> impl Iterator<Item = (usize, &str)> {
    cells.iter().enumerate().filter_map(|(row, cell)| Some((row, cell.filter(has_value)?)))
}

/// Every cell as `parse` reads it, if it reads them all.
pub(super) fn all<A: FromIterator<Option<T>>, T>(cells: &StringArray, parse: impl Fn(&str) -> Option<T>) -> Option<A> {
    let value = |cell: Option<&str>| cell.filter(has_value).map_or(Some(None), |cell| parse(cell).map(Some));
    // Arrow's collectors need the length, which an iterator that may stop early does not give.
    Some(cells.iter().map(value).collect::<Option<Vec<_>>>()?.into_iter().collect())
}

/// The first cell that `parse` does not read, if it reads at least half of the first thousand.
pub(super) fn odd_one<T>(cells: &StringArray, parse: impl Fn(&str) -> Option<T>, why: &'static str) -> Option<Doubt> {
    let lead: i32 = present(cells).take(1000).map(|(_, cell)| if parse(cell).is_some() { 1 } else { -1 }).sum();
    let (row, _) = present(cells).take_while(|_| lead >= 0).find(|(_, cell)| parse(cell).is_none())?;
    Some(Doubt { row, why })
}
