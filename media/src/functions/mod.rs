//! The SQL functions on media, over Arrow arrays. Both engines register every entry of [`FUNCTIONS`].
//!
//! A function is written for one row. The engines spread rows over threads, a [`Portion`] at a time.

mod call;
mod info;
mod list;
mod memo;
mod resize;
mod signals;
mod values;

use std::io::{BufRead, Seek};

use arrow::array::{ArrayRef, new_empty_array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

pub use self::call::{Call, Portion, Row};
pub use self::list::FUNCTIONS;
pub use self::memo::Memo;
pub use self::signals::Measured;
use crate::DecodeError;
use crate::image::{ImageDecoder, SignalMeter};

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub description: &'static str,
    /// The first is the blob.
    pub parameters: &'static [(&'static str, Kind)],
    /// `LargeBinary`, `Utf8`, `Boolean`, a number, or a struct or `List` of those.
    pub result: fn() -> DataType,
    pub body: Body,
}

/// Each gives an array of one row. None is called if an argument is NULL, which makes the result NULL.
#[derive(Debug)]
pub enum Body {
    /// Reads a little of the blob, and cannot fail.
    Header(fn(&mut dyn Source) -> Option<ArrayRef>),
    /// One of the things that decoding an image tells. It cannot fail.
    Signal { pick: fn(&Measured) -> ArrayRef, needs_sharpness: bool },
    Conversion {
        convert: fn(Row<'_>, &mut Tools) -> Result<ArrayRef, Failure>,
        /// About how large a row's result will be, told cheaply. 0 will do if it is no larger than the blob.
        result_bytes: fn(Row<'_>) -> usize,
    },
}

/// A blob that may be fetched only as far as it is read.
pub trait Source: BufRead + Seek {}

impl<T: BufRead + Seek> Source for T {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Blob,
    Integer,
}

/// What one thread reuses from row to row.
#[derive(Default)]
pub struct Tools {
    images: ImageDecoder,
    meter: SignalMeter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Argument(String),
    Decode(String),
}

impl Function {
    pub fn accepts<'a>(&self, arguments: impl ExactSizeIterator<Item = &'a DataType>) -> bool {
        arguments.len() == self.parameters.len()
            && self.parameters.iter().zip(arguments).all(|((_, kind), given)| kind.accepts(given))
    }

    pub fn reads_header(&self) -> bool {
        matches!(self.body, Body::Header(_))
    }

    pub fn needs_sharpness(&self) -> bool {
        matches!(self.body, Body::Signal { needs_sharpness: true, .. })
    }

    /// Tells that a query will call it, so that the query's other functions can do its share of their common work.
    pub fn expect(&self) {
        if self.needs_sharpness() {
            signals::expect_sharpness();
        }
    }

    /// The one row that a function which [reads a header](Self::reads_header) gives.
    pub fn probe(&self, blob: &mut dyn Source) -> ArrayRef {
        let Body::Header(probe) = self.body else { unreachable!("{} reads more than a header", self.name) };
        blob.rewind().ok().and_then(|()| probe(blob)).unwrap_or_else(|| new_null_array(&(self.result)(), 1))
    }

    /// Joins its results for single rows. `None` is NULL.
    pub fn column<'a>(&self, rows: impl Iterator<Item = Option<&'a ArrayRef>>) -> Result<ArrayRef, ArrowError> {
        let null = new_null_array(&(self.result)(), 1);
        let rows: Vec<_> = rows.map(|row| row.map_or(null.as_ref(), AsRef::as_ref)).collect();
        if rows.is_empty() { Ok(new_empty_array(null.data_type())) } else { concat(&rows) }
    }

    /// Such as `image_tensor(image BLOB, max_side BIGINT)`.
    pub fn usage(&self) -> String {
        let parameter = |(name, kind): &(&str, Kind)| match kind {
            Kind::Blob => format!("{name} BLOB"),
            Kind::Integer => format!("{name} BIGINT"),
        };
        format!("{}({})", self.name, self.parameters.iter().map(parameter).collect::<Vec<_>>().join(", "))
    }
}

impl Kind {
    fn accepts(self, data_type: &DataType) -> bool {
        match data_type {
            DataType::Null => true,
            DataType::Dictionary(_, values) => self.accepts(values),
            _ if self == Self::Blob => data_type.is_binary(),
            _ => data_type.is_integer(),
        }
    }

    /// The type that a [`Call`] takes without converting it.
    pub fn data_type(self) -> DataType {
        match self {
            Self::Blob => DataType::BinaryView,
            Self::Integer => DataType::Int64,
        }
    }
}

impl From<DecodeError> for Failure {
    fn from(cause: DecodeError) -> Self {
        Self::Decode(cause.to_string())
    }
}
