//! WebP, GIF, BMP and TIFF. An animation gives its first frame.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use tiff::decoder::{Decoder, DecodingResult};
use tiff::tags::Tag;

use super::raster::Raster;
use super::{MAX_PIXELS, Size};
use crate::{DecodeError, Result};

pub(super) fn decode(bytes: &[u8], raster: &mut Raster) -> Result<Orientation> {
    let Some(format) = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled) else {
        return Err(DecodeError::new(match &bytes[..bytes.len().min(16)] {
            [] => "it is empty".to_owned(),
            start => format!(
                "it is not a JPEG, PNG, WebP, GIF, BMP or TIFF image; it starts with \"{}\"",
                start.escape_ascii()
            ),
        }));
    };
    if format == ImageFormat::Tiff
        && let Some(orientation) = decode_ycbcr_tiff(bytes, raster)?
    {
        return Ok(orientation);
    }
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * MAX_PIXELS);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(DecodeError::new)?;
    let (width, height) = decoder.dimensions();
    let size = Size { width, height }.within_limit()?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = DynamicImage::from_decoder(decoder).map_err(DecodeError::new)?;
    let (channels, pixels) = match (image.color().has_alpha(), image.color().has_color()) {
        (true, _) => (4, image.into_rgba8().into_raw()),
        (false, true) => (3, image.into_rgb8().into_raw()),
        (false, false) => (1, image.into_luma8().into_raw()),
    };
    raster.reshape(size, channels).copy_from_slice(&pixels);
    Ok(orientation)
}

/// The usual form of a JPEG-compressed TIFF, which `image` refuses. `None` for any other.
fn decode_ycbcr_tiff(bytes: &[u8], raster: &mut Raster) -> Result<Option<Orientation>> {
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(DecodeError::new)?;
    if !matches!(decoder.colortype(), Ok(tiff::ColorType::YCbCr(8))) {
        return Ok(None);
    }
    let (width, height) = decoder.dimensions().map_err(DecodeError::new)?;
    let pixels = raster.reshape(Size { width, height }.within_limit()?, 3);
    let samples = match decoder.read_image().map_err(DecodeError::new)? {
        DecodingResult::U8(samples) if samples.len() == pixels.len() => samples,
        _ => return Err(DecodeError::new("the TIFF's YCbCr layout is not supported")),
    };
    for (pixel, &[y, cb, cr]) in pixels.as_chunks_mut().0.iter_mut().zip(samples.as_chunks().0) {
        let (y, cb, cr) = (f32::from(y) + 0.5, f32::from(cb) - 128.0, f32::from(cr) - 128.0);
        *pixel = [y + 1.402 * cr, y - 0.344_136 * cb - 0.714_136 * cr, y + 1.772 * cb].map(|value| value as u8);
    }
    let orientation = decoder.get_tag_unsigned(Tag::Orientation).ok().and_then(Orientation::from_exif);
    Ok(Some(orientation.unwrap_or(Orientation::NoTransforms)))
}
