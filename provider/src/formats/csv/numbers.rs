//! Numbers in text cells. A code such as `02134` or `+4420` is no number, and nor is a list such as `1,200`.

use std::borrow::Cow;

use arrow::array::StringArray;

use super::types::{Doubt, Reading, Typed, odd_one, present};
use crate::formats::widen::fits_float;

const NO_NUMBER: &str = "is not a plain number; write it as in -1234.5, or leave it empty";

const UNITS: [char; 8] = [' ', '-', '%', '$', '€', '£', '¥', '₹'];

/// The cell as Rust would write it.
fn respelled(cell: &str, decimal_comma: bool) -> Option<Cow<'_, str>> {
    // Beside decimal commas, a point may separate thousands.
    if decimal_comma && cell.contains('.') {
        None
    } else if cell.contains('−') || (decimal_comma && cell.contains(',')) {
        Some(cell.replace('−', "-").replace(',', if decimal_comma { "." } else { "," }).into())
    } else {
        Some(cell.into())
    }
}

/// Whether a number would lose some of what is written.
fn is_code(cell: &str) -> bool {
    let has_leading_zero = matches!(cell.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
    has_leading_zero || cell.strip_prefix('+').is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

fn float(cell: &str) -> Option<f64> {
    let is_whole = cell.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let is_exact = !is_whole || cell.parse().is_ok_and(fits_float);
    // An id such as `12e345` is no infinity.
    let overflows = |number: &f64| number.is_infinite() && cell.contains(|letter: char| letter.is_ascii_digit());
    cell.parse().ok().filter(|number| is_exact && !overflows(number) && !is_code(cell))
}

/// What may stand between thousands, with the decimal mark that goes with it.
const GROUPINGS: [(char, char); 4] = [(',', '.'), ('.', ','), ('\u{a0}', ','), ('\u{202f}', ',')];

/// A number with `group` between its thousands, if it has any.
pub(super) fn grouped(cell: &str, (group, mark): (char, char)) -> Option<f64> {
    let (whole, part) = cell.split_once(mark).unwrap_or((cell, ""));
    let mut groups = whole.trim_start_matches('-').split(group);
    let is_in_threes = (1..=3).contains(&groups.next()?.len()) && groups.all(|group| group.len() == 3);
    let point = if part.is_empty() { "" } else { "." };
    is_in_threes.then(|| float(&format!("{}{point}{part}", whole.replace(group, ""))))?
}

/// The marks of such numbers, if one of them settles which mark is which by having both.
fn grouping(cells: &StringArray) -> Option<(char, char)> {
    let has_both =
        |marks: &(char, char)| present(cells).any(|(_, cell)| cell.contains(marks.0) && cell.contains(marks.1));
    GROUPINGS.into_iter().find(|marks| Reading::Grouped(*marks).fits(cells) && has_both(marks))
}

pub(super) fn integer(cell: &str) -> Option<i64> {
    let plain = |cell: &str| cell.parse().ok().filter(|_| !is_code(cell));
    plain(cell).or_else(|| plain(&respelled(cell, false)?))
}

pub(super) fn decimal(cell: &str, decimal_comma: bool) -> Option<f64> {
    (!decimal_comma).then(|| float(cell)).flatten().or_else(|| float(&respelled(cell, decimal_comma)?))
}

pub(super) fn infer(cells: &StringArray, decimal_comma: bool) -> Typed {
    let plain = [Reading::Integers, Reading::Floats { decimal_comma }].into_iter().find(|reading| reading.fits(cells));
    if let Some(reading) = plain.or_else(|| grouping(cells).map(Reading::Grouped)) {
        return Ok(reading);
    }
    let loosely = |cell: &str| respelled(cell, decimal_comma)?.parse::<f64>().ok();
    Err(odd_one(cells, loosely, NO_NUMBER).or_else(|| {
        let is_figure = |cell: &str| {
            let cell = cell.trim_matches(UNITS);
            cell.contains(char::is_numeric)
                && cell.chars().all(|letter| letter.is_numeric() || ",.'()-−\u{a0}\u{202f}".contains(letter))
                && !cell.contains('-')
        };
        let (row, _) = present(cells).find(|(_, cell)| loosely(cell).is_none())?;
        present(cells).all(|(_, cell)| is_figure(cell)).then_some(Doubt { row, why: NO_NUMBER, between: Vec::new() })
    }))
}

/// Whether these numbers show that their file has decimal commas. `1,2` does only among semicolons: else it is a list.
pub(super) fn has_decimal_commas(cells: &StringArray, separator: u8) -> bool {
    let is_decimal = |(_, cell): (_, &str)| {
        cell.split_once(',').is_some_and(|(whole, part)| part.len() != 3 || whole.trim_start_matches('-') == "0")
    };
    let are_numbers = present(cells).all(|(_, cell)| respelled(cell, true).is_some_and(|cell| float(&cell).is_some()));
    (separator == b';' && are_numbers && present(cells).any(is_decimal)) || matches!(grouping(cells), Some((_, ',')))
}
