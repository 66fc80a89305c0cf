use std::io::{Read, Seek, SeekFrom};

use image::metadata::Orientation;

use super::{exif_orientation, read_array};

const HEADER_BYTES: u64 = 12;

/// The library would make room for as much EXIF as the file declares, which may be 4 GiB.
pub(in crate::image) fn orientation(input: &mut (impl Read + Seek)) -> Option<Orientation> {
    let mut next = HEADER_BYTES;
    loop {
        input.seek(SeekFrom::Start(next)).ok()?;
        let (kind, length) = (read_array(input)?, u32::from_le_bytes(read_array(input)?));
        match &kind {
            b"EXIF" => return exif_orientation(input, length),
            // Only the extended format has more than one chunk.
            _ if next == HEADER_BYTES && kind != *b"VP8X" => return None,
            _ => next += 8 + u64::from(length).next_multiple_of(2),
        }
    }
}
