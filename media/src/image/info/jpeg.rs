use std::io::{BufRead, Seek, SeekFrom};

use image::metadata::Orientation;

use super::{Stored, exif_orientation, read_array};
use crate::image::Size;

/// Walks the segments up to the first scan, as the decoder does, so that both find the same frame and orientation.
pub(super) fn probe(mut input: impl BufRead + Seek) -> Option<Stored> {
    let (mut frame, mut orientation) = (None, None);
    loop {
        let marker = next_marker(&mut input)?;
        if matches!(marker, 0xd9 | 0xda) {
            let (size, channels) = frame?;
            return Some((size, channels, orientation.unwrap_or(Orientation::NoTransforms)));
        }
        let length = u16::from_be_bytes(read_array(&mut input)?).saturating_sub(2);
        let end = input.stream_position().ok()? + u64::from(length);
        match marker {
            0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf if frame.is_none() => {
                let [_, h0, h1, w0, w1, components] = read_array(&mut input)?;
                let [width, height] = [[w0, w1], [h0, h1]].map(|side| u16::from_be_bytes(side).into());
                frame = Some((Size { width, height }, components.into()));
            }
            0xe1 if orientation.is_none() && length > 6 && &read_array(&mut input)? == b"Exif\0\0" => {
                orientation = exif_orientation(&mut input, u32::from(length) - 6);
            }
            _ => {}
        }
        input.seek(SeekFrom::Start(end)).ok()?;
    }
}

/// Passes over stray bytes, padding, and the markers that have no segment.
fn next_marker(input: &mut impl BufRead) -> Option<u8> {
    input.skip_until(0xff).ok()?;
    loop {
        match read_array(input)? {
            [0xff] => {}
            [0 | 1 | 0xd0..=0xd8] => drop(input.skip_until(0xff).ok()?),
            [marker] => return Some(marker),
        }
    }
}
