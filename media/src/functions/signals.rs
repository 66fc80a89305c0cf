//! `image_error`, `image_phash`, `image_sharpness` and `image_brightness`, which share one decoding of each image.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray};

use super::Tools;
use super::memo::Memo;
use crate::image::Signals;

/// An engine calls each function on a whole batch before the next, and some in a filter and others in a projection.
static RECENT: Memo<crate::Result<Signals>> = Memo::new();

fn signals(image: &[u8], tools: &mut Tools) -> crate::Result<Signals> {
    let key = RECENT.key(image);
    RECENT.get(key).unwrap_or_else(|| RECENT.put(key, tools.meter.measure(image)))
}

pub(super) fn image_error(image: &[u8], tools: &mut Tools) -> ArrayRef {
    Arc::new(StringArray::from_iter([signals(image, tools).err().map(|cause| cause.to_string())]))
}

/// Signed, because every engine, format and framework has that type.
pub(super) fn image_phash(image: &[u8], tools: &mut Tools) -> ArrayRef {
    Arc::new(Int64Array::from_iter([signals(image, tools).ok().map(|signals| signals.phash.cast_signed())]))
}

pub(super) fn image_sharpness(image: &[u8], tools: &mut Tools) -> ArrayRef {
    Arc::new(Float64Array::from_iter([signals(image, tools).ok().map(|signals| signals.sharpness)]))
}

pub(super) fn image_brightness(image: &[u8], tools: &mut Tools) -> ArrayRef {
    Arc::new(Float64Array::from_iter([signals(image, tools).ok().map(|signals| signals.brightness)]))
}
