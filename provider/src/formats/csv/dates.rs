//! Dates and times in text cells.

use arrow::array::StringArray;
use arrow::datatypes::Date32Type;
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike};

use super::types::{Doubt, Reading, Typed, odd_one, present};

const DAYS: [&str; 13] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%Y:%m:%d",
];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// The day that `cell` starts with, and the rest. A short year is refused, since `1.2.3` is no date.
fn day<'a>(cell: &'a str, spelling: &str) -> Option<(NaiveDate, &'a str)> {
    NaiveDate::parse_and_remainder(cell, spelling).ok().filter(|(day, _)| day.year() >= 1000)
}

fn is_in_microseconds(time: &impl Timelike) -> bool {
    time.nanosecond().is_multiple_of(1000)
}

fn moment(cell: &str, spelling: &str) -> Option<i64> {
    let time_of = |rest: &str| {
        let time = rest.strip_prefix(['T', ' '])?;
        TIMES.iter().find_map(|spelling| NaiveTime::parse_from_str(time, spelling).ok()).filter(is_in_microseconds)
    };
    let (day, rest) = day(cell, spelling)?;
    Some(day.and_time(if rest.is_empty() { NaiveTime::MIN } else { time_of(rest)? }).and_utc().timestamp_micros())
}

/// A spelling, and another if both have read every cell so far, and alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spelling(&'static str, Option<&'static str>);

impl Spelling {
    fn agreed<T: PartialEq>(self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        read(self.0).filter(|value| self.1.is_none_or(|other| read(other).as_ref() == Some(value)))
    }

    pub(super) fn day(self, cell: &str) -> Option<i32> {
        let bare = |spelling: &str| day(cell, spelling).filter(|(_, rest)| rest.is_empty()).map(|(day, _)| day);
        self.agreed(bare).map(Date32Type::from_naive_date)
    }

    pub(super) fn moment(self, cell: &str) -> Option<i64> {
        self.agreed(|spelling| moment(cell, spelling))
    }

    fn reading(self, cells: &StringArray) -> Option<Reading> {
        [Reading::Days(self), Reading::Moments(self)].into_iter().find(|reading| reading.fits(cells))
    }
}

pub(super) fn instant(cell: &str) -> Option<i64> {
    Some(DateTime::parse_from_rfc3339(cell).ok().filter(is_in_microseconds)?.timestamp_micros())
}

pub(super) fn infer(cells: &StringArray) -> Typed {
    if Reading::Instants.fits(cells) {
        return Ok(Reading::Instants);
    }
    let mut readings = DAYS.into_iter().filter_map(|one| Some((one, Spelling(one, None).reading(cells)?)));
    match (readings.next(), readings.next()) {
        (Some((one, first)), Some((other, second))) => Spelling(one, Some(other)).reading(cells).ok_or_else(|| {
            let why = "may give the day or the month first; write dates as in 2024-01-31";
            let (row, _) = present(cells).find(|(_, cell)| moment(cell, one) != moment(cell, other))?;
            Some(Doubt { row, why, between: vec![first, second] })
        }),
        (Some((_, reading)), None) => Ok(reading),
        (None, _) => {
            let why = "is not a date in the spelling of the others; write dates as in 2024-01-31";
            Err(DAYS.iter().find_map(|spelling| odd_one(cells, |cell| moment(cell, spelling), why)))
        }
    }
}

/// Whether these numbers are likely to be dates as a spreadsheet counts them, which would lie from 1927 to 2099.
pub(super) fn are_serials(name: &str, cells: &StringArray) -> bool {
    let name = name.to_lowercase();
    let words = ["date", "datum", "day", "time", "created", "updated", "modified", "born", "birth", "taken", "when"];
    let is_serial = |cell: &str| cell.replace(',', ".").parse().is_ok_and(|days: f64| (1e4..73_051.0).contains(&days));
    (words.iter().any(|word| name.contains(word)) || name.ends_with("_at") || name.ends_with("_on"))
        && present(cells).all(|(_, cell)| is_serial(cell))
}
