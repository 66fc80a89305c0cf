use std::io::{Read, Seek, SeekFrom};

use image::metadata::Orientation;
use png::{ColorType, Decoder};

use super::{Stored, exif_orientation, read_array};
use crate::image::Size;

/// Where the chunk after `IHDR` starts.
const HEADER_BYTES: u64 = 33;
const CHECKSUM_BYTES: u64 = 4;

/// The library would read through the other chunks, and a profile or a comment can be larger than the pixels.
pub(super) fn probe(mut input: impl Read + Seek) -> Option<Stored> {
    let start: [u8; HEADER_BYTES as usize] = read_array(&mut input)?;
    let mut decoder = Decoder::new(std::io::Cursor::new(start));
    let header = decoder.read_header_info().ok()?;
    let colors = if header.color_type == ColorType::Indexed { 3 } else { header.color_type.samples() as u32 };
    let (mut channels, mut orientation, mut next) = (colors, None, HEADER_BYTES);
    loop {
        let (length, kind) = (u32::from_be_bytes(read_array(&mut input)?), read_array(&mut input)?);
        match &kind {
            b"IDAT" => break,
            b"tRNS" => channels = colors.next_multiple_of(2),
            b"eXIf" if orientation.is_none() => orientation = exif_orientation(&mut input, length),
            _ if !kind.iter().all(u8::is_ascii_alphabetic) => return None,
            _ => {}
        }
        next = input.seek(SeekFrom::Start(next + 8 + u64::from(length) + CHECKSUM_BYTES)).ok()?;
    }
    let size = Size { width: header.width, height: header.height };
    Some((size, channels, orientation.unwrap_or(Orientation::NoTransforms)))
}
