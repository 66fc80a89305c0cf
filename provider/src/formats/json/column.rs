//! JSON values into an Arrow array of their shape, as they are parsed.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, BooleanBuilder, Float64Builder, Int64Builder, ListArray, NullBufferBuilder, StringArray,
    StructArray, UInt64Builder,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use ferrosql_dataset::Result;
use indexmap::IndexMap;

use super::Shape;
use super::parser::{Fault, Misfit, Parser, Step, Word};
use super::shape::position;
use crate::formats::widen::fits_float;

/// In the lists of one batch. `{}` stands for a NULL in each of the members that other objects have.
const MAX_LISTED_VALUES: usize = 1 << 26;

pub(super) enum Column {
    Flags(BooleanBuilder),
    Integers(Int64Builder),
    Unsigned(UInt64Builder),
    Floats(Float64Builder),
    Texts(Holds, Spans, String),
    /// With the most items that it may hold.
    Lists(Spans, Box<Column>, usize),
    Objects(Objects),
}

/// What a column of text takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    /// Strings, and numbers and booleans as they are written.
    Scalars,
    /// Also lists and objects, as JSON, because nothing is known of the column.
    Anything,
    /// Every value as JSON.
    Json,
}

pub(super) struct Spans {
    ends: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl Spans {
    fn new() -> Self {
        Self { ends: vec![0], nulls: NullBufferBuilder::new(0) }
    }

    fn add(&mut self, end: usize, is_valid: bool) {
        // The limits on records and on chunks keep it far below 2 GiB.
        self.ends.push(i32::try_from(end).expect("a batch is small"));
        self.nulls.append(is_valid);
    }
}

pub(super) struct Objects {
    /// The child that each key fills, if it is wanted.
    pub keys: IndexMap<String, Option<usize>>,
    pub children: Vec<(String, Column)>,
    pub skips_new_keys: bool,
    nulls: NullBufferBuilder,
}

impl Objects {
    pub fn new(keys: IndexMap<String, Option<usize>>, children: Vec<(String, Column)>) -> Self {
        Self { keys, children, skips_new_keys: false, nulls: NullBufferBuilder::new(0) }
    }

    pub fn len(&self) -> usize {
        self.nulls.len()
    }

    pub fn add(&mut self, parser: &mut Parser<'_>) -> Step {
        let (row, mut next, mut filled) = (self.len(), 0, 0);
        parser.entries(|parser, key| {
            let Some(at) = position(&self.keys, key, next) else {
                return if self.skips_new_keys { parser.skip() } else { Err(Fault::of(Misfit::NewKey).under(key)) };
            };
            next = at + 1;
            let Some((_, child)) = self.keys[at].map(|child| &mut self.children[child]) else { return parser.skip() };
            filled += 1;
            let added = if child.len() == row { child.add(parser) } else { Err(Fault::of(Misfit::RepeatedKey)) };
            added.map_err(|fault| fault.under(key))
        })?;
        if filled < self.children.len() {
            self.children.iter_mut().filter(|(_, child)| child.len() == row).for_each(|(_, child)| child.add_null());
        }
        self.nulls.append_non_null();
        Ok(())
    }

    pub fn finish(mut self) -> Result<StructArray> {
        let (rows, mut fields, mut arrays) = (self.len(), Vec::new(), Vec::new());
        for (name, child) in self.children {
            arrays.push(child.finish()?);
            fields.push(Field::new(name, arrays[fields.len()].data_type().clone(), true));
        }
        Ok(StructArray::try_new_with_length(fields.into(), arrays, self.nulls.finish(), rows)?)
    }
}

impl Column {
    /// Where the shape has the null type, the column has text.
    pub fn new(shape: &Shape) -> Self {
        let texts = |holds| Self::Texts(holds, Spans::new(), String::new());
        match shape {
            Shape::List(item) => Self::Lists(Spans::new(), Box::new(Self::new(item)), MAX_LISTED_VALUES / item.width()),
            Shape::Object(fields) if !fields.is_empty() => Self::Objects(Objects::new(
                fields.keys().enumerate().map(|(at, key)| (key.clone(), Some(at))).collect(),
                fields.iter().map(|(key, shape)| (key.clone(), Self::new(shape))).collect(),
            )),
            Shape::Object(_) | Shape::Mixed => texts(Holds::Json),
            _ => match shape.data_type() {
                DataType::Null => texts(Holds::Anything),
                DataType::Boolean => Self::Flags(BooleanBuilder::with_capacity(0)),
                DataType::Int64 => Self::Integers(Int64Builder::with_capacity(0)),
                DataType::UInt64 => Self::Unsigned(UInt64Builder::with_capacity(0)),
                DataType::Float64 => Self::Floats(Float64Builder::with_capacity(0)),
                _ => texts(Holds::Scalars),
            },
        }
    }

    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::Flags(values) => values.len(),
            Self::Integers(values) => values.len(),
            Self::Unsigned(values) => values.len(),
            Self::Floats(values) => values.len(),
            Self::Texts(_, spans, _) | Self::Lists(spans, ..) => spans.ends.len() - 1,
            Self::Objects(objects) => objects.len(),
        }
    }

    pub fn add_null(&mut self) {
        match self {
            Self::Flags(values) => values.append_null(),
            Self::Integers(values) => values.append_null(),
            Self::Unsigned(values) => values.append_null(),
            Self::Floats(values) => values.append_null(),
            Self::Texts(_, spans, text) => spans.add(text.len(), false),
            Self::Lists(spans, items, _) => spans.add(items.len(), false),
            Self::Objects(objects) => {
                objects.children.iter_mut().for_each(|(_, child)| child.add_null());
                objects.nulls.append_null();
            }
        }
    }

    /// Takes the next value. If that does not fit, the parser is left at its start.
    pub fn add(&mut self, parser: &mut Parser<'_>) -> Step {
        let (first, start) = (parser.peek(), parser.at);
        let fits = match (&mut *self, first) {
            (Self::Texts(Holds::Scalars | Holds::Anything, spans, text), Some(b'"')) => {
                return parser.string(|part| text.push_str(part)).map(|()| spans.add(text.len(), true));
            }
            (Self::Texts(Holds::Json | Holds::Anything, spans, text), Some(b'"' | b'[' | b'{')) => {
                return parser.copy(text).map(|()| spans.add(text.len(), true));
            }
            (Self::Lists(spans, items, most), Some(b'[')) => {
                let add = |parser: &mut Parser<'_>| match items.len() < *most {
                    true => items.add(parser),
                    false => {
                        Err(Fault::Expected("no more than 2^26 values in lists, with a NULL for each absent key,"))
                    }
                };
                return parser.items(b']', add).map(|()| spans.add(items.len(), true));
            }
            (Self::Objects(objects), Some(b'{')) => return objects.add(parser),
            (_, Some(b'"' | b'[' | b'{')) => false,
            _ => self.add_word(parser.word()?).is_some(),
        };
        if fits {
            return Ok(());
        }
        parser.at = start;
        Err(Fault::of(Misfit::Value(match self {
            Self::Flags(_) => "booleans",
            Self::Integers(_) | Self::Unsigned(_) => "64-bit integers",
            Self::Floats(_) => "floats",
            Self::Texts(..) => "text",
            Self::Lists(..) => "lists",
            Self::Objects(_) => "objects",
        })))
    }

    #[inline]
    fn add_word(&mut self, (word, written): (Word, &str)) -> Option<()> {
        match (self, word) {
            (column, Word::Null) => column.add_null(),
            (Self::Flags(values), Word::Flag(flag)) => values.append_value(flag),
            (Self::Integers(values), Word::Integer(number)) => values.append_value(number.try_into().ok()?),
            (Self::Unsigned(values), Word::Integer(number)) => values.append_value(number.try_into().ok()?),
            (Self::Floats(values), Word::Integer(number)) if fits_float(number) => values.append_value(number as f64),
            (Self::Floats(values), Word::Float(number)) => values.append_value(number),
            (Self::Texts(_, spans, text), _) => {
                text.push_str(written);
                spans.add(text.len(), true);
            }
            _ => return None,
        }
        Some(())
    }

    /// Makes room for so many `times` the text that it has, which spares copying that as it grows.
    pub fn reserve(&mut self, times: f64) {
        match self {
            Self::Texts(_, _, text) => text.reserve_exact((text.len() as f64 * times) as usize),
            Self::Lists(_, items, _) => items.reserve(times),
            Self::Objects(objects) => objects.children.iter_mut().for_each(|(_, child)| child.reserve(times)),
            _ => {}
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Flags(mut values) => Arc::new(values.finish()),
            Self::Integers(mut values) => Arc::new(values.finish()),
            Self::Unsigned(mut values) => Arc::new(values.finish()),
            Self::Floats(mut values) => Arc::new(values.finish()),
            Self::Texts(_, Spans { ends, mut nulls }, text) => {
                let (ends, text) = (OffsetBuffer::new(ends.into()), Buffer::from_vec(text.into_bytes()));
                // SAFETY: each end is a length that the `String` once had, and it has only grown since.
                Arc::new(unsafe { StringArray::new_unchecked(ends, text, nulls.finish()) })
            }
            Self::Lists(Spans { ends, mut nulls }, items, _) => {
                let items = items.finish()?;
                let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                Arc::new(ListArray::try_new(item, OffsetBuffer::new(ends.into()), items, nulls.finish())?)
            }
            Self::Objects(objects) => Arc::new(objects.finish()?),
        })
    }
}
