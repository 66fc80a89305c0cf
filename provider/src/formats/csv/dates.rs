//! Dates and times in text cells.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::Date32Type;
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike};

use super::types::{Doubt, Typed, all, odd_one, present};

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

fn spelled(cells: &StringArray, spelling: &str) -> Option<ArrayRef> {
    let bare_day = |cell: &str| Some(Date32Type::from_naive_date(day(cell, spelling).filter(|at| at.1.is_empty())?.0));
    match all::<Date32Array, _>(cells, bare_day) {
        Some(days) => Some(Arc::new(days)),
        None => Some(Arc::new(all::<TimestampMicrosecondArray, _>(cells, |cell| moment(cell, spelling))?)),
    }
}

pub(super) fn convert(cells: &StringArray) -> Typed {
    let instant =
        |cell: &str| Some(DateTime::parse_from_rfc3339(cell).ok().filter(is_in_microseconds)?.timestamp_micros());
    if let Some(instants) = all::<TimestampMicrosecondArray, _>(cells, instant) {
        return Ok(Arc::new(instants.with_timezone("UTC")));
    }
    let mut readings = DAYS.iter().filter_map(|spelling| Some((spelling, spelled(cells, spelling)?)));
    match (readings.next(), readings.next()) {
        (Some((one, days)), Some((other, _))) => {
            let why = "may give the day or the month first; write dates as in 2024-01-31";
            let differing = present(cells).find(|(_, cell)| moment(cell, one) != moment(cell, other));
            differing.map_or(Ok(days), |(row, _)| Err(Some(Doubt { row, why })))
        }
        (Some((_, days)), None) => Ok(days),
        (None, _) => {
            let why = "is not a date in the spelling of the others; write dates as in 2024-01-31";
            Err(DAYS.iter().find_map(|spelling| odd_one(cells, |cell| moment(cell, spelling), why)))
        }
    }
}
