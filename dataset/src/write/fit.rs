//! Putting values into a column of another type, without changing any.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, FieldRef};
use arrow::util::display::array_value_to_string;

use crate::arrays::{is_blob, undictionaried};
use crate::{Error, Result, convert, widen};

fn item(list: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match list {
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => Some(item),
        _ => None,
    }
}

/// `own`, with the parts that are only NULL so far typed as in `other`. `None` if the two hold different things.
pub(super) fn completed(own: &DataType, other: &DataType) -> Option<DataType> {
    use DataType::*;
    let inner = |own: &FieldRef, other: &FieldRef| {
        Some(Arc::new(own.as_ref().clone().with_data_type(completed(own.data_type(), other.data_type())?)))
    };
    let is_local_time = |t: &DataType| matches!(t, Date32 | Date64 | Timestamp(_, None));
    let is_bytes = |t: &DataType| is_blob(t) || matches!(t, FixedSizeBinary(_));
    let kinds: [fn(&DataType) -> bool; 7] = [
        DataType::is_numeric,
        DataType::is_string,
        is_bytes,
        is_local_time,
        |t| matches!(t, Timestamp(_, Some(_))),
        |t| matches!(t, Time32(_) | Time64(_)),
        |t| matches!(t, Duration(_)),
    ];
    Some(match (undictionaried(own), undictionaried(other)) {
        (Null, typed) => typed.clone(),
        (_, Null) => own.clone(),
        (List(own), other) => List(inner(own, item(other)?)?),
        (LargeList(own), other) => LargeList(inner(own, item(other)?)?),
        (ListView(own), other) => ListView(inner(own, item(other)?)?),
        (LargeListView(own), other) => LargeListView(inner(own, item(other)?)?),
        (FixedSizeList(_, length), FixedSizeList(_, other)) if length != other => return None,
        (FixedSizeList(own, length), other) => FixedSizeList(inner(own, item(other)?)?, *length),
        (Struct(own), Struct(other)) if own.len() == other.len() => {
            Struct(own.iter().map(|field| inner(field, other.find(field.name())?.1)).collect::<Option<_>>()?)
        }
        // The names of a map's key and value mean nothing.
        (Map(entries, sorted), Map(other, _)) => {
            let (Struct(pair), Struct(other)) = (entries.data_type(), other.data_type()) else { return None };
            let pair = pair.iter().zip(other).map(|(own, other)| inner(own, other)).collect::<Option<_>>()?;
            Map(Arc::new(entries.as_ref().clone().with_data_type(Struct(pair))), *sorted)
        }
        (a, b) if a == b || kinds.iter().any(|is_kind| is_kind(a) && is_kind(b)) => own.clone(),
        _ => return None,
    })
}

/// The widest type that is stored as `data_type` is, so that a column can turn into it with no file rewritten.
fn widest(data_type: &DataType) -> Option<DataType> {
    match data_type {
        integer if integer.is_integer() && integer != &DataType::UInt64 => Some(DataType::Int64),
        float => float.is_floating().then_some(DataType::Float64),
    }
}

/// The type for a column that two writers have each completed or widened.
pub(super) fn reconciled(a: &DataType, b: &DataType) -> Option<DataType> {
    let same = completed(a, b).filter(|filled| completed(b, a).as_ref() == Some(filled));
    same.or_else(|| widest(a).filter(|wide| widest(b).as_ref() == Some(wide)))
}

/// The type for a column that comes in both. A value that it cannot hold is refused later, by [`fit`].
pub(super) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let (a, b) = (undictionaried(a), undictionaried(b));
    let inner = |a: &FieldRef, b: &FieldRef| {
        Some(Arc::new(a.as_ref().clone().with_data_type(common(a.data_type(), b.data_type())?).with_nullable(true)))
    };
    match (a, b) {
        _ if a == b || b.is_null() => Some(a.clone()),
        (Null, _) => Some(b.clone()),
        _ if is_blob(a) != is_blob(b) => None,
        _ if a.is_numeric() && b.is_numeric() => widen(a, b).filter(DataType::is_numeric).or_else(|| Some(a.clone())),
        (Timestamp(unit, zone), Timestamp(other, same)) if zone == same => {
            Some(Timestamp(*unit.max(other), zone.clone()))
        }
        (FixedSizeList(a, length), FixedSizeList(b, same)) if length == same => {
            Some(FixedSizeList(inner(a, b)?, *length))
        }
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            a.iter().map(|field| inner(field, b.find(field.name())?.1)).collect::<Option<_>>().map(Struct)
        }
        _ => match item(a).zip(item(b)) {
            Some((a, b)) => inner(a, b).map(List),
            None => completed(a, b),
        },
    }
}

/// The same values as `data_type`, or else the first row that would change.
fn exactly(values: &ArrayRef, data_type: &DataType) -> Result<Result<ArrayRef, usize>> {
    let given = completed(undictionaried(values.data_type()), data_type).unwrap_or_else(|| values.data_type().clone());
    let values = convert(values, &given)?;
    let converted = convert(&values, data_type)?;
    if &given == data_type || (given.is_string() && data_type.is_string()) {
        return Ok(Ok(converted));
    }
    let restored = convert(&converted, &given)?;
    let differs = |row: &usize| restored.slice(*row, 1).to_data() != values.slice(*row, 1).to_data();
    let changed = if restored.to_data() == values.to_data() { None } else { (0..values.len()).find(differs) };
    Ok(changed.map_or(Ok(converted), Err))
}

/// The same values as `data_type`, which is widened within its kind if it cannot hold them.
pub(super) fn fit(values: &ArrayRef, data_type: &mut DataType) -> Result<ArrayRef> {
    let mut outcome = exactly(values, data_type)?;
    if let (Err(_), Some(wide)) = (&outcome, widest(data_type)) {
        outcome = exactly(values, &wide)?.inspect(|_| *data_type = wide);
    }
    outcome.map_err(|row| {
        let value: String = array_value_to_string(values, row).unwrap_or_default().chars().take(60).collect();
        let given = values.data_type();
        Error::argument(format_args!(
            "it is {data_type}, which cannot hold the {given} {value} exactly; give it that type first"
        ))
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int64Array};
    use rand::prelude::*;

    use super::*;

    #[test]
    fn whatever_fits_reads_back_unchanged() {
        use DataType::*;
        let mut random = StdRng::seed_from_u64(4);
        let (mut fitted, mut refused) = (0, 0);
        for _ in 0..2000 {
            let whole = random.random::<i64>() >> random.random_range(0..64);
            let values: ArrayRef = match random.random() {
                true => Arc::new(Int64Array::from(vec![Some(whole), None])),
                false => Arc::new(Float64Array::from(vec![Some(whole as f64 / 4.0), None])),
            };
            let before = [Int8, UInt16, Int32, Int64, UInt64, Float32, Float64].choose(&mut random).unwrap().clone();
            let mut after = before.clone();
            if let Ok(stored) = fit(&values, &mut after) {
                assert!(stored.data_type() == &after && (after == before || Some(&after) == widest(&before).as_ref()));
                assert_eq!(&convert(&stored, values.data_type()).unwrap(), &values);
                fitted += 1;
            } else {
                assert_eq!(after, before);
                refused += 1;
            }
        }
        assert!(fitted > 1000 && refused > 200, "{fitted} {refused}");
    }
}
