//! The functions that read only a header.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};

use super::Source;

/// A struct of `format` and these.
fn struct_of(numbers: &[(&str, DataType)]) -> Fields {
    let numbers = numbers.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true));
    [Field::new("format", DataType::Utf8, true)].into_iter().chain(numbers).collect()
}

fn one_struct(fields: Fields, format: &str, numbers: impl IntoIterator<Item = ArrayRef>) -> ArrayRef {
    let format: ArrayRef = Arc::new(StringArray::from(vec![format]));
    Arc::new(StructArray::new(fields, [format].into_iter().chain(numbers).collect(), None))
}

/// Wide enough that `width * height` cannot overflow.
fn integer(value: u32) -> ArrayRef {
    Arc::new(Int64Array::from(vec![i64::from(value)]))
}

fn float(value: Option<f64>) -> ArrayRef {
    Arc::new(Float64Array::from(vec![value]))
}

pub(super) fn image_fields() -> Fields {
    struct_of(&[("width", DataType::Int64), ("height", DataType::Int64), ("channels", DataType::Int64)])
}

pub(super) fn image_info(source: &mut dyn Source) -> Option<ArrayRef> {
    let info = crate::image::info(source)?;
    Some(one_struct(image_fields(), info.format, [info.size.width, info.size.height, info.channels].map(integer)))
}

pub(super) fn audio_fields() -> Fields {
    struct_of(&[("sample_rate", DataType::Int64), ("channels", DataType::Int64), ("seconds", DataType::Float64)])
}

pub(super) fn audio_info(source: &mut dyn Source) -> Option<ArrayRef> {
    let info = crate::audio::info(source)?;
    Some(one_struct(
        audio_fields(),
        info.format,
        [integer(info.sample_rate), integer(info.channels), float(info.seconds)],
    ))
}

pub(super) fn video_fields() -> Fields {
    use DataType::{Float64, Int64};
    struct_of(&[("width", Int64), ("height", Int64), ("fps", Float64), ("seconds", Float64)])
}

pub(super) fn video_info(source: &mut dyn Source) -> Option<ArrayRef> {
    let info = crate::video::info(source)?;
    let numbers = [integer(info.width), integer(info.height), float(info.fps), float(info.seconds)];
    Some(one_struct(video_fields(), info.format, numbers))
}
