//! The video streams of an AVI file.

use super::{Header, Input, Kind, MAX_STREAMS, Stream, positive};
use crate::image::Size;

fn word(input: &mut Input<'_>, at: u64) -> Option<u32> {
    input.bytes(at).map(u32::from_le_bytes)
}

pub(super) fn header(input: &mut Input<'_>) -> Option<Header> {
    let (mut at, mut streams) = (12, Vec::<Stream>::new());
    // A file that was written to a pipe declares the greatest size.
    let is_truncated = word(input, 4).is_some_and(|size| size < u32::MAX && u64::from(size) + 8 > input.length);
    while streams.len() < MAX_STREAMS {
        let (name, size, start) = (input.bytes::<4>(at)?, word(input, at + 4)?, at + 8);
        at = start + u64::from(size).next_multiple_of(2);
        match (&name, &input.bytes::<4>(start)?) {
            (b"LIST", b"movi") => break,
            (b"LIST", b"hdrl" | b"strl") => at = start + 4,
            (b"strh", b"vids") => {
                let fps = positive(f64::from(word(input, start + 24)?) / f64::from(word(input, start + 20)?));
                let frames = f64::from(word(input, start + 32)?);
                let seconds = fps.and_then(|fps| positive(frames / fps));
                streams.push(Stream { kind: Kind::Video, fps, seconds, ..Stream::default() });
            }
            (b"strh", _) => streams.push(Stream::default()),
            (b"strf", _) => {
                if let Some(stream) = streams.last_mut().filter(|stream| stream.kind == Kind::Video) {
                    let height = word(input, start + 8)?.cast_signed().unsigned_abs();
                    stream.size = Size { width: word(input, start + 4)?, height };
                }
            }
            _ => {}
        }
    }
    Some(Header { format: "avi", streams, is_truncated })
}
