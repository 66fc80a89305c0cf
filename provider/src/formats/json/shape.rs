//! The narrowest type that holds every JSON value seen in one place, and those values as a column of it.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray, StringArray, StructArray, UInt64Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use ferrosql_dataset::{Error, Result};
use indexmap::IndexMap;

use super::Json;
use crate::formats::MAX_COLUMNS;
use crate::formats::widen::fits_float;

/// The most columns for the objects in a list, of which one row may have very many.
const MAX_ITEM_WIDTH: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) enum Shape {
    #[default]
    Null,
    Flag,
    /// The least and the greatest.
    Integer(i128, i128),
    Float,
    /// Text, or a mix of text, numbers and booleans.
    Text,
    List(Box<Shape>),
    Object(IndexMap<String, Shape>),
    /// Values that no type holds together, kept as JSON text.
    Mixed,
}

impl Shape {
    /// Returns whether it has gained a key, at any depth.
    pub fn add(&mut self, value: &Json<'_>) -> bool {
        let mut has_grown = false;
        match (&mut *self, value) {
            (_, Json::Null) | (Self::Mixed, _) => {}
            (Self::List(item), Json::List(values)) => values.iter().for_each(|value| has_grown |= item.add(value)),
            (Self::Object(fields), Json::Object(entries)) => {
                for (key, value) in entries {
                    has_grown |= match fields.get_mut(key.as_ref()) {
                        Some(field) => field.add(value),
                        None => fields.entry(key.to_string()).or_default().add(value) | true,
                    };
                }
            }
            (_, Json::List(_) | Json::Object(_)) => {
                let is_list = matches!(value, Json::List(_));
                self.merge(if is_list { Self::List(Box::default()) } else { Self::Object(IndexMap::new()) });
                return self.add(value);
            }
            (_, Json::Flag(_)) => self.merge(Self::Flag),
            (_, Json::Integer(number)) => self.merge(Self::Integer(*number, *number)),
            (_, Json::Float(_)) => self.merge(Self::Float),
            (_, Json::Text(_)) => self.merge(Self::Text),
        }
        if has_grown {
            self.limit_width();
        }
        has_grown
    }

    pub fn merge(&mut self, other: Self) {
        use Shape::*;
        *self = match (std::mem::take(self), other) {
            (Null, shape) | (shape, Null) => shape,
            (Flag, Flag) => Flag,
            (Float, Float) => Float,
            (Integer(a, b), Integer(c, d)) => Integer(a.min(c), b.max(d)),
            (Integer(a, b), Float) | (Float, Integer(a, b)) if fits_float(a) && fits_float(b) => Float,
            (List(mut item), List(more)) => {
                item.merge(*more);
                List(item)
            }
            (Object(mut fields), Object(more)) => {
                more.into_iter().for_each(|(key, shape)| fields.entry(key).or_default().merge(shape));
                Object(fields)
            }
            (List(_) | Object(_) | Mixed, _) | (_, List(_) | Object(_) | Mixed) => Mixed,
            _ => Text,
        };
        self.limit_width();
    }

    fn width(&self) -> usize {
        match self {
            Self::List(item) => item.width(),
            Self::Object(fields) => fields.values().map(Self::width).sum::<usize>().max(1),
            _ => 1,
        }
    }

    /// Every object takes room in the column of every key, so objects whose keys are data go back to being text.
    fn limit_width(&mut self) {
        match self {
            Self::List(item) if item.width() > MAX_ITEM_WIDTH => *self = Self::Mixed,
            Self::Object(fields) if fields.len() > MAX_COLUMNS => *self = Self::Mixed,
            Self::Object(fields) => {
                while fields.values().map(Self::width).sum::<usize>() > MAX_COLUMNS {
                    fields.values_mut().max_by_key(|field| field.width()).into_iter().for_each(|at| *at = Self::Mixed);
                }
            }
            _ => {}
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Flag => DataType::Boolean,
            Self::Integer(least, most) if i64::try_from(*least).and(i64::try_from(*most)).is_ok() => DataType::Int64,
            Self::Integer(least, most) if u64::try_from(*least).and(u64::try_from(*most)).is_ok() => DataType::UInt64,
            Self::Float => DataType::Float64,
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(fields) if !fields.is_empty() => {
                DataType::Struct(fields.iter().map(|(key, shape)| Field::new(key, shape.data_type(), true)).collect())
            }
            _ => DataType::Utf8,
        }
    }

    /// `values` must have been added to this shape.
    pub fn column(&self, values: &[&Json<'_>]) -> Result<ArrayRef> {
        let integer = |value: &Json<'_>| if let Json::Integer(number) = value { Some(*number) } else { None };
        let present = || values.iter().map(|&value| Some(value).filter(|value| !matches!(value, Json::Null)));
        let nulls = || Some(NullBuffer::from_iter(present().map(|value| value.is_some())));
        Ok(match (self, self.data_type()) {
            (Self::Null, _) => Arc::new(NullArray::new(values.len())),
            (Self::Flag, _) => {
                Arc::new(present().map(|value| Some(matches!(value?, Json::Flag(true)))).collect::<BooleanArray>())
            }
            (Self::Float, _) => {
                let float = |value: &Json<'_>| match value {
                    Json::Float(number) => Some(*number),
                    other => Some(integer(other)? as f64),
                };
                Arc::new(present().map(|value| float(value?)).collect::<Float64Array>())
            }
            (_, DataType::Int64) => Arc::new(present().map(|v| Some(integer(v?)? as i64)).collect::<Int64Array>()),
            (_, DataType::UInt64) => Arc::new(present().map(|v| Some(integer(v?)? as u64)).collect::<UInt64Array>()),
            (Self::List(item), DataType::List(field)) => {
                let lists = values.iter().map(|value| if let Json::List(items) = value { &items[..] } else { &[] });
                let items = item.column(&lists.clone().flatten().collect::<Vec<_>>())?;
                Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lists.map(<[_]>::len)), items, nulls())?)
            }
            (Self::Object(shapes), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new(fields, field_columns(shapes, values)?, nulls())?)
            }
            (Self::Mixed, _) => Arc::new(present().map(|value| Some(value?.to_string())).collect::<StringArray>()),
            _ => Arc::new(present().map(|value| Some(value?.as_text())).collect::<StringArray>()),
        })
    }
}

/// A column for each key. Of a key that an object repeats, the last value counts.
fn field_columns(shapes: &IndexMap<String, Shape>, objects: &[&Json<'_>]) -> Result<Vec<ArrayRef>> {
    let mut columns = vec![vec![&Json::Null; objects.len()]; shapes.len()];
    for (row, object) in objects.iter().enumerate() {
        let Json::Object(entries) = object else { continue };
        for (key, value) in entries {
            let column =
                shapes.get_index_of(key.as_ref()).ok_or_else(|| Error::corrupt("it changed while it was read"));
            columns[column?][row] = value;
        }
    }
    shapes.values().zip(columns).map(|(shape, values)| shape.column(&values)).collect()
}
