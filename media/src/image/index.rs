//! Masks: the numbers that a file stores, with no palette applied and no scaling.
//!
//! A raster holds each as one byte, or as a little-endian `u32` in four channels.

use image::DynamicImage;
use image::metadata::Orientation;
use png::{BitDepth, ColorType, Transformations};

use super::png::{damaged, open};
use super::raster::Raster;
use super::{Size, gif, other};
use crate::{DecodeError, Result};

pub(super) fn decode(bytes: &[u8], raster: &mut Raster) -> Result<Orientation> {
    if bytes.starts_with(b"\x89PNG") {
        return decode_png(bytes, raster);
    }
    if bytes.starts_with(b"GIF8") {
        return gif::decode_as(bytes, raster, |index, _| [index]);
    }
    if bytes.starts_with(b"BM") {
        return store_image(other::read_any(&with_grey_palette(bytes))?, raster);
    }
    store_image(other::read_any(bytes)?, raster)
}

/// A BMP in which each colour of the palette is its own number. The library gives the numbers only of plain 8-bit files.
fn with_grey_palette(bmp: &[u8]) -> Vec<u8> {
    const FILE_HEADER_BYTES: usize = 14;
    const OLD_HEADER_BYTES: usize = 12;
    let word =
        |at: usize| bmp.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word) as usize);
    let (pixels_start, header_bytes, mut copy) = (word(10), word(FILE_HEADER_BYTES), bmp.to_vec());
    let (bits, entry_bytes) = if header_bytes == OLD_HEADER_BYTES { (word(24), 3) } else { (word(28), 4) };
    if let Some(palette) = copy.get_mut(FILE_HEADER_BYTES + header_bytes..pixels_start).filter(|_| bits as u16 <= 8) {
        palette.chunks_exact_mut(entry_bytes).zip(0..=u8::MAX).for_each(|(entry, number)| entry.fill(number));
    }
    copy
}

fn store_image(
    (image, size, orientation): (DynamicImage, Size, Orientation),
    raster: &mut Raster,
) -> Result<Orientation> {
    let channels = image.color().channel_count().into();
    let samples: Vec<u16> = match (image.as_flat_samples_u8(), image.as_flat_samples_u16()) {
        (Some(bytes), _) => bytes.samples.iter().map(|&byte| byte.into()).collect(),
        (_, Some(words)) => words.samples.to_vec(),
        _ => return Err(DecodeError::new("mode=\"index\" needs whole numbers, and the image holds fractions")),
    };
    store(&samples, channels, size, raster).map(|()| orientation)
}

fn decode_png(bytes: &[u8], raster: &mut Raster) -> Result<Orientation> {
    let (mut reader, size, orientation) = open(bytes, Transformations::IDENTITY)?;
    let (color, depth) = reader.output_color_type();
    if depth == BitDepth::Eight && matches!(color, ColorType::Indexed | ColorType::Grayscale) {
        return reader.next_frame(raster.reshape(size, 1)).map(|_| orientation).map_err(damaged);
    }
    let (bits, row_samples) = (depth as usize, size.width as usize * color.samples());
    let row_bytes = (row_samples * bits).div_ceil(8);
    let mut stored = vec![0; row_bytes * size.height as usize];
    reader.next_frame(&mut stored).map_err(damaged)?;
    let sample = |row: &[u8], at: usize| match bits {
        16 => u16::from_be_bytes([row[2 * at], row[2 * at + 1]]),
        _ => u16::from(row[at * bits / 8]) >> (8 - bits - at * bits % 8) & ((1 << bits) - 1),
    };
    let samples: Vec<u16> =
        stored.chunks_exact(row_bytes).flat_map(|row| (0..row_samples).map(move |at| sample(row, at))).collect();
    store(&samples, color.samples(), size, raster).map(|()| orientation)
}

/// Some tools save a mask with the same number in red, green and blue.
fn store(samples: &[u16], channels: usize, size: Size, raster: &mut Raster) -> Result<()> {
    for (number, pixel) in raster.reshape(size, 4).as_chunks_mut().0.iter_mut().zip(samples.chunks_exact(channels)) {
        if channels >= 3 && (pixel[0] != pixel[1] || pixel[0] != pixel[2]) {
            return Err(DecodeError::new(
                "mode=\"index\" needs a palette or grey image, and this one has colours; to keep those exactly, use \
                 mode=\"RGB\" with interpolation=\"nearest\"",
            ));
        }
        *number = u32::from(pixel[0]).to_le_bytes();
    }
    Ok(())
}
