//! The two kinds of TIFF that the `image` crate refuses or misreads.

use std::io::Cursor;

use image::metadata::Orientation;
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult};
use tiff::tags::Tag;

use super::raster::Raster;
use super::{Size, other};
use crate::{DecodeError, Result};

const PREMULTIPLIED_ALPHA: u16 = 1;

pub(super) fn decode(bytes: &[u8], raster: &mut Raster) -> Result<Orientation> {
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(DecodeError::new)?;
    if matches!(decoder.colortype(), Ok(ColorType::YCbCr(8))) {
        return decode_ycbcr(decoder, raster);
    }
    let orientation = other::decode(bytes, raster)?;
    let extra_samples = decoder.get_tag_u16_vec(Tag::ExtraSamples).unwrap_or_default();
    if extra_samples == [PREMULTIPLIED_ALPHA] && raster.channels == 4 {
        for [colors @ .., alpha] in raster.pixels_mut().as_chunks_mut::<4>().0 {
            let restore = |color: u8| (u32::from(color) * 255).checked_div((*alpha).into()).unwrap_or(0).min(255) as u8;
            *colors = colors.map(restore);
        }
    }
    Ok(orientation)
}

/// The usual form of a JPEG-compressed TIFF.
fn decode_ycbcr(mut decoder: Decoder<Cursor<&[u8]>>, raster: &mut Raster) -> Result<Orientation> {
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
    Ok(orientation.unwrap_or(Orientation::NoTransforms))
}
