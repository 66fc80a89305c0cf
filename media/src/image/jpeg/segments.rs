//! A walk over a JPEG's marker segments, for what the library does not tell: orientation, and whether the file is whole.

use std::borrow::Cow;

use image::metadata::Orientation;

use super::Jpeg;
use crate::image::Size;
use crate::{DecodeError, Result};

pub(super) const HUFFMAN_TABLES: u8 = 0xc4;
pub(super) const END_OF_IMAGE: u8 = 0xd9;
pub(super) const START_OF_SCAN: u8 = 0xda;
pub(super) const RESTART_INTERVAL: u8 = 0xdd;
const EXIF: u8 = 0xe1;

pub(super) struct Segment<'a> {
    pub marker: u8,
    pub start: usize,
    pub end: usize,
    pub body: &'a [u8],
}

/// The first segment at or after `from`. It passes over coded data and stray bytes alike.
fn next_segment(bytes: &[u8], from: usize) -> Option<Segment<'_>> {
    let is_marker = |at: &usize| bytes.get(at + 1).is_some_and(|code| !matches!(code, 0 | 1 | 0xd0..=0xd8 | 0xff));
    let start = memchr::memchr_iter(0xff, bytes.get(from..)?).map(|at| from + at).find(is_marker)?;
    let marker = bytes[start + 1];
    if marker == END_OF_IMAGE {
        return Some(Segment { marker, start, end: start + 2, body: &[] });
    }
    let end = start + 2 + usize::from(u16::from_be_bytes(*bytes[start + 2..].first_chunk()?)).max(2);
    Some(Segment { marker, start, end, body: bytes.get(start + 4..end)? })
}

/// It looks for no segment before it is asked, as that after the scan's lies behind all the coded data.
pub(super) fn segments(bytes: &[u8], mut from: usize) -> impl Iterator<Item = Segment<'_>> {
    std::iter::from_fn(move || next_segment(bytes, from).inspect(|segment| from = segment.end))
}

pub(super) fn is_frame(marker: u8) -> bool {
    matches!(marker, 0xc0..=0xcf) && !matches!(marker, HUFFMAN_TABLES | 0xc8 | 0xcc)
}

impl<'a> Jpeg<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let truncated = || DecodeError::new("the JPEG is truncated");
        let (mut frame, mut orientation, mut has_strays, mut end) = (None, None, false, 2);
        let scan = segments(bytes, end).find(|segment| {
            has_strays |= segment.start != std::mem::replace(&mut end, segment.end);
            match segment.marker {
                marker if is_frame(marker) => frame = frame.or(Some((marker, segment.body))),
                EXIF if orientation.is_none() => {
                    orientation = segment.body.strip_prefix(b"Exif\0\0").and_then(Orientation::from_exif_chunk);
                }
                _ => {}
            }
            segment.marker == START_OF_SCAN
        });
        let scan = scan.ok_or_else(truncated)?;
        let Some((kind, &[bits, h0, h1, w0, w1, components, ref sampling @ ..])) = frame else {
            return Err(DecodeError::new("the JPEG has no frame header"));
        };

        // Coded data cannot hold a marker, and the search is short from this end.
        let has_end = memchr::memmem::rfind(&bytes[scan.end..], &[0xff, END_OF_IMAGE]).is_some();
        // Cut between two scans, or coded arithmetically, a file would decode with no complaint and no detail.
        let is_one_huffman_scan = matches!(kind, 0xc0 | 0xc1) && scan.body.first() == Some(&components);
        if !has_end && !is_one_huffman_scan {
            return Err(truncated());
        }
        let mut stream = Cow::Borrowed(bytes);
        if has_strays {
            // The library reports only its first warning, so a harmless one must not get ahead of real damage.
            let header = segments(bytes, 2).take_while(|segment| segment.start < scan.start);
            let header = header.map(|segment| &bytes[segment.start..segment.end]);
            stream = [&bytes[..2]].into_iter().chain(header).chain([&bytes[scan.start..]]).flatten().copied().collect();
        }
        if !has_end {
            stream.to_mut().extend([0xff, END_OF_IMAGE]);
        }
        let most = |shift: u8| {
            sampling.chunks_exact(3).map(|component| u32::from(component[1] >> shift & 15)).fold(1, u32::max)
        };
        Ok(Self {
            stream,
            size: Size { width: u16::from_be_bytes([w0, w1]).into(), height: u16::from_be_bytes([h0, h1]).into() },
            orientation: orientation.unwrap_or(Orientation::NoTransforms),
            components,
            unit: (most(4), most(0)),
            bits: bits.into(),
            is_lossless: kind & 3 == 3,
            lacked_end: !has_end,
        })
    }
}
