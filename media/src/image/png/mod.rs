mod plain;

use std::io::Cursor;

use image::metadata::Orientation;
use png::{BitDepth, ColorType, Decoder, DecodingError, Limits, Transformations};

pub(super) use self::plain::PlainPng;
use super::raster::{Raster, to_byte};
use super::{MAX_PIXELS, Size};
use crate::{DecodeError, Result};

type Reader<'a> = png::Reader<Cursor<&'a [u8]>>;

pub(super) fn damaged(error: DecodingError) -> DecodeError {
    DecodeError::new(format!("the PNG is damaged or truncated: {error}"))
}

pub(super) fn open(bytes: &[u8], wanted: Transformations) -> Result<(Reader<'_>, Size, Orientation)> {
    let mut decoder = Decoder::new_with_limits(Cursor::new(bytes), Limits { bytes: MAX_PIXELS as usize });
    decoder.set_transformations(wanted);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(damaged)?;
    let size = Size { width: header.width, height: header.height }.within_limit()?;
    let reader = decoder.read_info().map_err(damaged)?;
    let orientation = reader.info().exif_metadata.as_deref().and_then(Orientation::from_exif_chunk);
    Ok((reader, size, orientation.unwrap_or(Orientation::NoTransforms)))
}

pub(super) fn decode(bytes: &[u8], raster: &mut Raster) -> Result<Orientation> {
    let (mut reader, size, orientation) = open(bytes, Transformations::EXPAND)?;
    let (color, depth) = reader.output_color_type();
    if depth == BitDepth::Eight && color != ColorType::GrayscaleAlpha {
        reader.next_frame(raster.reshape(size, color.samples())).map_err(damaged)?;
    } else {
        let sample_bytes = if depth == BitDepth::Sixteen { 2 } else { 1 };
        let mut stored = vec![0; size.pixels() * color.samples() * sample_bytes];
        reader.next_frame(&mut stored).map_err(damaged)?;
        if depth == BitDepth::Sixteen {
            stored = stored.as_chunks().0.iter().map(|&sample| to_byte(u16::from_be_bytes(sample), 16)).collect();
        }
        if color == ColorType::GrayscaleAlpha {
            let pixels = raster.reshape(size, 4).as_chunks_mut().0.iter_mut().zip(stored.as_chunks().0);
            pixels.for_each(|(pixel, &[gray, alpha])| *pixel = [gray, gray, gray, alpha]);
        } else {
            raster.reshape(size, color.samples()).copy_from_slice(&stored);
        }
    }
    Ok(orientation)
}
