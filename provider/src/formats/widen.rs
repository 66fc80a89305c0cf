//! One schema for files whose columns differ. No field is dropped and no value changed.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast, cast_with_options, is_null, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int64Type};
use ferrosql_dataset::{Error, Result};
use indexmap::IndexMap;

/// Whether a float holds this integer exactly.
pub(super) fn fits_float(number: i128) -> bool {
    number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
}

fn item(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => widen(values, other),
        (Struct(a), Struct(b)) => united(a, b).ok().map(Struct),
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => Some(LargeBinary),
        (Timestamp(a, zone), Timestamp(b, other)) if zone == other => Some(Timestamp(*a.max(b), zone.clone())),
        (FixedSizeList(a, length), FixedSizeList(b, other)) if length == other && a.data_type() == b.data_type() => {
            Some(DataType::new_fixed_size_list(a.data_type().clone(), *length, true))
        }
        _ => match item(a).zip(item(b)) {
            Some((a, b)) => Some(DataType::new_list(widen(a.data_type(), b.data_type())?, true)),
            None => ferrosql_dataset::widen(a, b),
        },
    }
}

/// The fields of both, each in a type that holds the values of both.
pub(crate) fn united(known: &Fields, more: &Fields) -> Result<Fields> {
    let mut names = HashSet::new();
    if let Some(repeated) = more.iter().find(|field| !names.insert(field.name())) {
        return Err(Error::argument(format_args!("two columns are named '{}'", repeated.name())));
    }
    let mut fields: IndexMap<&str, Field> = IndexMap::new();
    for field in known.iter().chain(more) {
        let earlier = fields.entry(field.name()).or_insert_with(|| field.as_ref().clone().with_nullable(true));
        if earlier.data_type() != field.data_type() {
            let (name, here, before) = (field.name(), field.data_type(), earlier.data_type());
            let wider = widen(before, here).ok_or_else(|| {
                Error::argument(format_args!("column '{name}' is {here} here and {before} in an earlier file"))
            })?;
            *earlier = Field::new(name, wider, true);
        }
    }
    Ok(fields.into_values().collect())
}

/// A column of `rows` values in the type that `united` gave it. A missing one is NULL.
pub(crate) fn conformed(column: Option<&ArrayRef>, field: &Field, rows: usize) -> Result<ArrayRef> {
    let Some(column) = column.filter(|column| !column.data_type().is_null()) else {
        return Ok(new_null_array(field.data_type(), rows));
    };
    convert(column, field.data_type()).map_err(|error| error.at(format_args!("column '{}'", field.name())))
}

fn convert(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    Ok(match (values.data_type(), target) {
        (source, _) if source == target => Arc::clone(values),
        (DataType::Dictionary(_, plain), _) => convert(&cast(values, plain)?, target)?,
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let source = values.as_struct();
            let child = |field: &FieldRef| conformed(source.column_by_name(field.name()), field, source.len());
            let children = fields.iter().map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), children, source.nulls().cloned())?)
        }
        (source, DataType::List(wider)) if let Some(narrower) = item(source) => {
            let lists = cast_with_options(values, &DataType::List(Arc::clone(narrower)), &strictly)?;
            let (_, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
            let items = conformed(Some(&items), wider, items.len())?;
            Arc::new(ListArray::try_new(Arc::clone(wider), offsets, items, nulls)?)
        }
        (DataType::Int64, DataType::Float64)
            if let Some(large) =
                values.as_primitive::<Int64Type>().iter().flatten().find(|&number| !fits_float(number.into())) =>
        {
            return Err(Error::argument(format_args!("another file holds floats, in which {large} would be rounded")));
        }
        _ => cast_with_options(values, target, &strictly)?,
    })
}

/// A [`settled`] column whose members are NULL wherever their struct is. Files may have any value there, and
/// DataFusion gives a member without a look at its struct.
pub(crate) fn masked(values: ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Struct(fields) if !fields.is_empty() => {
            let (absent, mut members) = (is_null(values.as_ref())?, Vec::new());
            for member in values.as_struct().columns() {
                let has_no_mask = matches!(member.data_type(), DataType::Union(..) | DataType::RunEndEncoded(..));
                let is_kept = has_no_mask || values.null_count() == 0;
                members.push(masked(if is_kept { Arc::clone(member) } else { nullif(member.as_ref(), &absent)? })?);
            }
            Arc::new(StructArray::try_new(fields.clone(), members, values.nulls().cloned())?)
        }
        DataType::List(item) if item.data_type().is_nested() => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(Arc::clone(item), offsets, masked(items)?, nulls)?)
        }
        _ => Arc::clone(&values),
    })
}

/// The opposite of [`settled`], for values that are all NULL where `field` has the null type.
pub(crate) fn unsettled(values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    Ok(match field.data_type() {
        DataType::Null => new_null_array(&DataType::Null, values.len()),
        DataType::List(item) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(Arc::clone(item), offsets, unsettled(&items, item)?, nulls)?)
        }
        DataType::Struct(fields) => {
            let children =
                values.as_struct().columns().iter().zip(fields).map(|(child, field)| unsettled(child, field));
            Arc::new(StructArray::try_new(fields.clone(), children.collect::<Result<_>>()?, values.nulls().cloned())?)
        }
        _ => Arc::clone(values),
    })
}

/// Text in place of the null type, which a dataset could never add values to.
pub(crate) fn settled(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Null => DataType::Utf8,
        DataType::List(item) => DataType::List(Arc::new(settled(item))),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| settled(field)).collect()),
        other => other.clone(),
    };
    field.clone().with_data_type(data_type).with_nullable(true)
}
