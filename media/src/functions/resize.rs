//! `image_tensor` and `image_resize`.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;

use super::{Failure, Row, Tools};
use crate::image::{Filter, Mode, Size};
use crate::npy::{self, Element};

pub(super) fn image_tensor(row: Row<'_>, tools: &mut Tools) -> Result<ArrayRef, Failure> {
    let header = |size: Size| npy::write_header(Element::U8, &[size.height as usize, size.width as usize, 3]);
    Ok(one_blob(tools.images.decode_fitted(row.blob, max_side(row)?, (Mode::Rgb, Filter::Bilinear), header)?.0))
}

pub(super) fn tensor_bytes(row: Row<'_>) -> usize {
    max_side(row).map_or(0, |max_side| 3 * Size::expected(row.blob, max_side).pixels())
}

pub(super) fn image_resize(row: Row<'_>, tools: &mut Tools) -> Result<ArrayRef, Failure> {
    Ok(one_blob(tools.images.reduce(row.blob, max_side(row)?)?.into_owned()))
}

fn max_side(row: Row<'_>) -> Result<u32, Failure> {
    match row.integer(1) {
        side @ ..1 => Err(Failure::Argument(format!("max_side must be at least 1, not {side}"))),
        side => Ok(side.try_into().unwrap_or(u32::MAX)),
    }
}

fn one_blob(bytes: Vec<u8>) -> ArrayRef {
    Arc::new(LargeBinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None))
}
