//! What an image's header tells. It seeks past whatever it does not need, and allocates nothing for pixels.

mod jpeg;
mod png;
pub(super) mod webp;

use std::io::{BufRead, Read, Seek};

use image::metadata::Orientation;
use image::{ImageDecoder, ImageFormat, ImageReader};
use tiff::ColorType;
use tiff::tags::Tag;

use super::geometry::Turn;
use super::{Size, guarded, pixels};
use crate::npy::{self, Header, Start};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageInfo {
    pub format: &'static str,
    /// Upright.
    pub size: Size,
    /// With alpha. A palette counts as its colours.
    pub channels: u32,
}

/// A header's size, as it is stored, with the channels and the orientation.
type Stored = (Size, u32, Orientation);

/// `None` if the input, which is read from its start, is no image or ends within its header.
pub fn info(mut input: impl BufRead + Seek) -> Option<ImageInfo> {
    let magic: [u8; 4] = read_array(&mut input)?;
    input.rewind().ok()?;
    let (format, stored) = match &magic {
        [0xff, 0xd8, ..] => ("jpeg", jpeg::probe(input)),
        b"\x89PNG" => ("png", png::probe(input)),
        b"GIF8" => ("gif", gif(input)),
        b"II*\0" | b"MM\0*" => ("tiff", guarded(|| Ok(tiff(input))).ok()?),
        b"RIFF" => ("webp", other(input, ImageFormat::WebP)),
        [b'B', b'M', ..] => ("bmp", other(input, ImageFormat::Bmp)),
        _ if npy::MAGIC.starts_with(&magic) => ("npy", array(input)),
        _ => return None,
    };
    let (size, channels, orientation) = stored.filter(|(size, ..)| size.pixels() > 0)?;
    Some(ImageInfo { format, size: Turn::from(orientation).size(size), channels })
}

fn read_array<const BYTES: usize>(input: &mut impl Read) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    input.read_exact(&mut bytes).ok().map(|()| bytes)
}

/// The orientation in the EXIF chunk that the input is at. Only its first directory is read, and no thumbnail.
fn exif_orientation(input: &mut (impl Read + Seek), length: u32) -> Option<Orientation> {
    let [order @ .., a, b, c, d] = read_array::<8>(input)?;
    let is_little = order[0] == b'I';
    let offset = if is_little { u32::from_le_bytes([a, b, c, d]) } else { u32::from_be_bytes([a, b, c, d]) };
    let room = length.checked_sub(offset)?.checked_sub(2)?;
    input.seek_relative(i64::from(offset) - 8).ok()?;
    let count = read_array(input)?;
    let entries = if is_little { u16::from_le_bytes(count) } else { u16::from_be_bytes(count) };
    let mut chunk = [&order[..], &if is_little { 8u32.to_le_bytes() } else { 8u32.to_be_bytes() }, &count].concat();
    input.take(room.min(12 * u32::from(entries)).into()).read_to_end(&mut chunk).ok()?;
    Orientation::from_exif_chunk(&chunk)
}

fn gif(input: impl Read) -> Option<Stored> {
    let mut decoder = gif::DecodeOptions::new().read_info(input).ok()?;
    let (width, height) = (u32::from(decoder.width()), u32::from(decoder.height()));
    let frame = decoder.next_frame_info().ok()??;
    let (right, bottom) =
        (u32::from(frame.left) + u32::from(frame.width), u32::from(frame.top) + u32::from(frame.height));
    let size = Size { width: width.max(right), height: height.max(bottom) };
    Some((size, 3 + u32::from(frame.transparent.is_some()), Orientation::NoTransforms))
}

fn tiff(input: impl Read + Seek) -> Option<Stored> {
    let mut decoder = tiff::decoder::Decoder::new(input).ok()?;
    let (width, height) = decoder.dimensions().ok()?;
    let channels = match decoder.colortype() {
        Ok(ColorType::Gray(_)) => 1,
        Ok(ColorType::Palette(_)) => 3,
        _ => decoder.get_tag_unsigned(Tag::SamplesPerPixel).unwrap_or(3),
    };
    let orientation = decoder.get_tag_unsigned(Tag::Orientation).ok().and_then(Orientation::from_exif);
    Some((Size { width, height }, channels, orientation.unwrap_or(Orientation::NoTransforms)))
}

fn other(mut input: impl BufRead + Seek, format: ImageFormat) -> Option<Stored> {
    let header = guarded(|| {
        let decoder = ImageReader::with_format(&mut input, format).into_decoder().ok();
        Ok(decoder.map(|decoder| (decoder.dimensions(), decoder.color_type().channel_count())))
    });
    let ((width, height), channels) = header.ok()??;
    let orientation = if format == ImageFormat::WebP { webp::orientation(&mut input) } else { None };
    Some((Size { width, height }, channels.into(), orientation.unwrap_or(Orientation::NoTransforms)))
}

fn array(mut input: impl Read) -> Option<Stored> {
    let mut start = Vec::new();
    loop {
        match Header::parse_start(&start).ok()? {
            Start::Header(header) => {
                let (size, channels) = pixels::shape_of(&header)?;
                return Some((size, channels as u32, Orientation::NoTransforms));
            }
            Start::Needs(length) => {
                let known = start.len();
                start.resize(length, 0);
                input.read_exact(&mut start[known..]).ok()?;
            }
        }
    }
}
