//! Snappy's compressors start afresh every 64 KiB, so a page can be decompressed from any of those places.

use super::hybrid::{little_endian, read_varint, write_varint};
use crate::take::source::PIECE_BYTES;
use crate::{Error, Result};

/// A place in the compressed bytes, how many bytes they hold before it, and the length of the literal there, if any.
pub(super) type Cut = (u32, u32, u32);

struct Element {
    /// Of its tag. A literal's bytes follow.
    tag_bytes: usize,
    length: usize,
    /// How far back a copy reaches, and 0 for a literal.
    distance: usize,
}

#[inline]
fn element(bytes: &[u8]) -> Option<Element> {
    let word = little_endian(bytes) as usize;
    let (upper, number) = (word >> 2 & 63, |bytes: usize| word >> 8 & ((1 << (8 * bytes)) - 1));
    let (tag_bytes, length, distance) = match word & 3 {
        0 if upper < 60 => (1, upper + 1, 0),
        0 => (upper - 58, number(upper - 59) + 1, 0),
        1 => (2, (upper & 7) + 4, (upper >> 3) << 8 | number(1)),
        2 => (3, upper + 1, number(2)),
        _ => (5, upper + 1, number(4)),
    };
    (tag_bytes <= bytes.len()).then_some(Element { tag_bytes, length, distance })
}

/// The places that no later copy reaches behind, from the first element to the end. The stream must be valid.
pub(super) fn cuts(stream: &[u8]) -> Option<Vec<Cut>> {
    let (mut position, mut made, mut cuts) = (0, 0, Vec::<Cut>::new());
    read_varint(stream, &mut position)?;
    let mut floor = 0;
    while position < stream.len() {
        let Element { tag_bytes, length, distance } = element(&stream[position..])?;
        if made % PIECE_BYTES == 0 {
            cuts.push((position as u32, made as u32, if distance == 0 { length as u32 } else { 0 }));
            floor = made;
        }
        while made < floor + distance {
            cuts.pop();
            floor = cuts.last()?.1 as usize;
        }
        position += tag_bytes + if distance == 0 { length } else { 0 };
        made += length;
    }
    cuts.push((position as u32, made as u32, 0));
    Some(cuts)
}

/// Where the bytes between two cuts start, if they did not compress and are stored as they are.
pub(super) fn literal(from: Cut, to: Cut) -> Option<u32> {
    (from.2 == to.1 - from.1).then(|| to.0 - from.2)
}

/// What lies between two cuts. `read` adds their compressed bytes to a buffer.
pub(super) fn between(from: Cut, to: Cut, read: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Vec<u8>> {
    let mut stream = Vec::with_capacity((to.0 - from.0) as usize + 5);
    write_varint((to.1 - from.1).into(), &mut stream);
    read(&mut stream)?;
    snap::raw::Decoder::new().decompress_vec(&stream).map_err(Error::corrupt)
}

/// As much as the start of a stream holds. The library takes only whole streams.
pub(super) fn start_of(stream: &[u8]) -> Vec<u8> {
    let (mut position, mut made) = (0, Vec::new());
    read_varint(stream, &mut position);
    while let Some(Element { tag_bytes, length, distance }) = stream.get(position..).and_then(element) {
        position += tag_bytes;
        if distance == 0 {
            made.extend(stream[position..].iter().take(length));
            position += length;
        } else if distance <= made.len() {
            (0..length).for_each(|_| made.push(made[made.len() - distance]));
        } else {
            break;
        }
    }
    made
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_is_made_where_a_copy_reaches_across() {
        let piece = |byte: u8| [&[61 << 2, 0xff, 0xff][..], &[byte; PIECE_BYTES]].concat();
        let mut stream = Vec::new();
        write_varint(3 * PIECE_BYTES as u64 + 8, &mut stream);
        stream.extend([piece(1), piece(2), piece(3), vec![7 << 2 | 3, 4, 0, 1, 0]].concat());
        let cuts = cuts(&stream).unwrap();
        assert_eq!(cuts.iter().map(|cut| cut.1).collect::<Vec<_>>(), [0, 1 << 16, (3 << 16) + 8]);
        assert_eq!((literal(cuts[0], cuts[1]), literal(cuts[1], cuts[2])), (Some(6), None));
        let read = |out: &mut Vec<u8>| {
            out.extend(&stream[cuts[1].0 as usize..]);
            Ok(())
        };
        let tail = between(cuts[1], cuts[2], read).unwrap();
        assert_eq!(tail[2 * PIECE_BYTES..], [2, 2, 2, 2, 3, 3, 3, 3]);
        assert_eq!(start_of(&stream)[PIECE_BYTES..], tail);
        assert_eq!(start_of(&stream[..16]), [1; 10]);
    }
}
