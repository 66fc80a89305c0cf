//! The narrowest type that holds every JSON value seen in one place.

use arrow::datatypes::{DataType, Field};
use indexmap::IndexMap;

use super::parser::{Parser, Step, Word};
use crate::formats::MAX_COLUMNS;
use crate::formats::widen::fits_float;

/// The most columns for the objects in a list, of which one row may have very many.
const MAX_ITEM_WIDTH: usize = 64;

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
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
    Object(#[serde(with = "ferrosql_dataset::wire::pairs")] IndexMap<String, Shape>),
    /// Values that no type holds together, kept as JSON text.
    Mixed,
}

impl Shape {
    /// Takes the next value. Returns whether the shape has gained a key, at any depth.
    pub(super) fn add(&mut self, parser: &mut Parser<'_>) -> Step<bool> {
        let mut has_grown = false;
        match (&mut *self, parser.peek()) {
            (Self::Mixed, _) | (Self::Text, Some(b'"')) => parser.skip()?,
            (Self::List(item), Some(b'[')) => {
                parser.items(b']', |parser| item.add(parser).map(|is| has_grown |= is))?
            }
            (Self::Object(_), Some(b'{')) => return self.add_object(parser, |_, _, _| ()),
            (_, Some(start @ (b'[' | b'{' | b'"'))) => {
                self.merge(match start {
                    b'[' => Self::List(Box::default()),
                    b'{' => Self::Object(IndexMap::new()),
                    _ => Self::Text,
                });
                return self.add(parser);
            }
            _ => self.merge(match parser.word()?.0 {
                Word::Null => Self::Null,
                Word::Flag(_) => Self::Flag,
                Word::Integer(number) => Self::Integer(number, number),
                Word::Float(_) => Self::Float,
                Word::Long => Self::Text,
            }),
        }
        if has_grown {
            self.limit_width();
        }
        Ok(has_grown)
    }

    /// The same for an object. `watch` gets each key's position, the key, and where its value stands in the text.
    pub(super) fn add_object(
        &mut self,
        parser: &mut Parser<'_>,
        mut watch: impl FnMut(usize, &str, std::ops::Range<usize>),
    ) -> Step<bool> {
        let Self::Object(fields) = self else { return parser.skip().map(|()| false) };
        let (mut has_grown, mut next) = (false, 0);
        parser.entries(|parser, key| {
            let at = match position(fields, key, next) {
                Some(at) => at,
                // It is about to become text.
                None if fields.len() > MAX_COLUMNS => return parser.skip(),
                None => {
                    has_grown = true;
                    fields.insert_full(key.to_owned(), Self::Null).0
                }
            };
            parser.peek();
            let start = parser.at;
            has_grown |= fields[at].add(parser)?;
            watch(at, key, start..parser.at);
            next = at + 1;
            Ok(())
        })?;
        if has_grown {
            self.limit_width();
        }
        Ok(has_grown)
    }

    pub fn merge(&mut self, other: Self) {
        use Shape::*;
        if matches!(other, Null) {
            return;
        }
        *self = match (std::mem::take(self), other) {
            (Null, shape) => shape,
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

    pub(super) fn width(&self) -> usize {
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
}

/// Most objects have their keys in the same order, so the `likely` position spares hashing.
#[inline]
pub(super) fn position<T>(known: &IndexMap<String, T>, key: &str, likely: usize) -> Option<usize> {
    if known.get_index(likely).is_some_and(|(known, _)| known == key) { Some(likely) } else { known.get_index_of(key) }
}
