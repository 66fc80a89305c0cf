//! `image_tensor`.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;
use image::metadata::Orientation;

use super::{Failure, Row, Tools};
use crate::Random;
use crate::image::{ImageOptions, Layout, MAX_PIXELS, Size};
use crate::npy::{self, Element};

/// EXIF comes first in a JPEG, or after a JFIF segment.
const EXIF_SEARCH_BYTES: usize = 256;

pub(super) fn image_tensor(row: Row<'_>, tools: &mut Tools) -> Result<ArrayRef, Failure> {
    let (image, max_side) = (row.blob(0), max_side(row)?);
    // The decoder wants the output's size up front, to reduce a JPEG early. Only it knows the image's size for sure.
    let mut size = fit(likely_size(image), max_side);
    loop {
        let options = ImageOptions { size: Some(size), layout: Layout::ChannelsLast, ..ImageOptions::default() };
        let picture = tools.images.decode(image, &options, Random::new(0))?;
        let right = fit(picture.frame.image, max_side);
        if std::mem::replace(&mut size, right) != right {
            continue;
        }
        let header = npy::write_header(Element::U8, &options.shape(size));
        let mut blob = vec![0; header.len() + options.bytes(size)];
        blob[..header.len()].copy_from_slice(&header);
        picture.store(&mut blob[header.len()..]);
        return Ok(Arc::new(LargeBinaryArray::new(OffsetBuffer::from_lengths([blob.len()]), blob.into(), None)));
    }
}

pub(super) fn expected_bytes(row: Row<'_>) -> usize {
    max_side(row).map_or(0, |max_side| 3 * fit(likely_size(row.blob(0)), max_side).pixels())
}

fn max_side(row: Row<'_>) -> Result<u32, Failure> {
    match row.integer(1) {
        side @ ..1 => Err(Failure::Argument(format!("max_side must be at least 1, not {side}"))),
        side => Ok(side.try_into().unwrap_or(u32::MAX)),
    }
}

/// Keeps the aspect as nearly as whole pixels can, and never enlarges.
fn fit(image: Size, max_side: u32) -> Size {
    let longer = u64::from(image.width.max(image.height));
    let scaled = |side: u32| ((u64::from(side) * longer.min(max_side.into()) + longer / 2) / longer).max(1) as u32;
    Size { width: scaled(image.width), height: scaled(image.height) }
}

/// The upright size going by a glance at the header, or one pixel if that tells nothing.
fn likely_size(image: &[u8]) -> Size {
    let is_possible =
        |size: &imagesize::ImageSize| (1..=MAX_PIXELS).contains(&(size.width.saturating_mul(size.height) as u64));
    let stored = imagesize::blob_size(image).ok().filter(is_possible);
    let (width, height) = stored.map_or((1, 1), |size| (size.width as u32, size.height as u32));
    let exif = memchr::memmem::find(&image[..image.len().min(EXIF_SEARCH_BYTES)], b"Exif\0\0");
    match exif.and_then(|at| Orientation::from_exif_chunk(&image[at + 6..])).map(Orientation::to_exif) {
        Some(5..) => Size { width: height, height: width },
        _ => Size { width, height },
    }
}
