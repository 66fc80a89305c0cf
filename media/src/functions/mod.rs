//! The SQL functions on media, over Arrow arrays. Both engines register every entry of [`FUNCTIONS`].
//!
//! A function is written for one row. The engines spread rows over threads, a [`Portion`] at a time.

mod call;
mod tensor;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

pub use self::call::{Call, Portion, Row};
use crate::DecodeError;
use crate::image::ImageDecoder;

pub static FUNCTIONS: &[Function] = &[Function {
    name: "image_tensor",
    description: "An image's upright RGB pixels as a .npy blob, reduced so that no side exceeds max_side.",
    parameters: &[("image", Kind::Blob), ("max_side", Kind::Integer)],
    result: || DataType::LargeBinary,
    result_bytes: tensor::expected_bytes,
    body: tensor::image_tensor,
}];

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub description: &'static str,
    pub parameters: &'static [(&'static str, Kind)],
    /// `LargeBinary`, `Utf8`, `Boolean`, a number, or a struct or `List` of those.
    pub result: fn() -> DataType,
    /// About how large a row's result will be, told cheaply. 0 will do if it is no larger than the arguments.
    result_bytes: fn(Row<'_>) -> usize,
    /// Gives an array of one row. It is not called if an argument is NULL, which makes the result NULL.
    body: fn(Row<'_>, &mut Tools) -> Result<ArrayRef, Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Blob,
    Integer,
}

/// What one thread reuses from row to row.
#[derive(Default)]
pub struct Tools {
    images: ImageDecoder,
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
