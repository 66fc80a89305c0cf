//! WebP, BMP and most TIFF, through the `image` crate. An animation gives its first frame.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use super::raster::Raster;
use super::{MAX_PIXELS, Size, info};
use crate::{DecodeError, Result};

pub(super) fn decode(bytes: &[u8], raster: &mut Raster) -> Result<Orientation> {
    let (image, size, orientation) = read_any(bytes)?;
    let (channels, pixels) = match (image.color().has_alpha(), image.color().has_color()) {
        (true, _) => (4, image.into_rgba8().into_raw()),
        (false, true) => (3, image.into_rgb8().into_raw()),
        (false, false) => (1, image.into_luma8().into_raw()),
    };
    raster.reshape(size, channels).copy_from_slice(&pixels);
    Ok(orientation)
}

pub(super) fn read_any(bytes: &[u8]) -> Result<(DynamicImage, Size, Orientation)> {
    let Some(format) = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled) else {
        return Err(DecodeError::new(match &bytes[..bytes.len().min(16)] {
            [] => "it is empty".to_owned(),
            start => format!(
                "it is not a JPEG, PNG, WebP, GIF, BMP or TIFF image; it starts with \"{}\"",
                start.escape_ascii()
            ),
        }));
    };
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * MAX_PIXELS);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(DecodeError::new)?;
    let (width, height) = decoder.dimensions();
    let size = Size { width, height }.within_limit()?;
    let orientation = match format {
        ImageFormat::WebP => info::webp::orientation(&mut Cursor::new(bytes)),
        _ => decoder.orientation().ok(),
    };
    let orientation = orientation.unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder).map_err(DecodeError::new)?, size, orientation))
}
