//! Writes an excerpt as a JPEG of its own. Codes are copied as they are, but for the DC differences at each seam.

use super::bits::{BitWriter, Bits};
use super::coding::{Coding, MOST_COMPONENTS};
use super::dc::DcCode;
use super::huffman::Code;
use super::lanes::Block;
use super::spans::Span;
use super::steps::END_OF_BLOCK;
use crate::image::Size;
use crate::image::jpeg::segments::{END_OF_IMAGE, HUFFMAN_TABLES, RESTART_INTERVAL, is_frame};

/// The library takes a slower path while less than this is left of a file, for each block of a unit.
const TRAILING_BYTES: usize = 512;
/// A code and its plain bits.
const MOST_DC_BYTES: usize = 4;

pub(super) fn header(original: &[u8], coding: &Coding<'_>, codes: &[DcCode], size: Size, file: &mut Vec<u8>) {
    file.clear();
    file.extend_from_slice(&original[..2]);
    // Of the applications' segments, only JFIF's and Adobe's bear on the pixels.
    let is_dropped = |marker: u8| matches!(marker, RESTART_INTERVAL | 0xe1..=0xed | 0xef | 0xfe);
    for segment in coding.segments.iter().filter(|segment| !is_dropped(segment.marker)) {
        let start = file.len();
        file.extend_from_slice(&original[segment.start..segment.end]);
        if is_frame(segment.marker) {
            let sides = [size.height, size.width].map(|side| (side as u16).to_be_bytes());
            file[start + 5..start + 9].copy_from_slice(sides.as_flattened());
        }
    }
    // The later of two tables with one number counts.
    for (component, code) in coding.components.iter().zip(codes) {
        let table: Vec<u8> = code.table.declaration().collect();
        let [high, low] = (3 + table.len() as u16).to_be_bytes();
        file.extend([0xff, HUFFMAN_TABLES, high, low, component.dc_table as u8].into_iter().chain(table));
    }
    file.extend_from_slice(&original[coding.scan.start..coding.scan.end]);
}

#[inline(always)]
pub(super) fn scan(
    spans: &[Span<'_>],
    coding: &Coding<'_>,
    codes: &[DcCode],
    bits: &Bits,
    room: &mut Vec<u8>,
    file: &mut Vec<u8>,
) -> Option<()> {
    let most_bytes =
        |span: &Span<'_>| (span.end.bit - span.start.bit) as usize / 8 + 1 + MOST_DC_BYTES * span.blocks.len();
    room.resize(room.len().max(spans.iter().map(most_bytes).sum::<usize>() + 9), 0);
    let block_end = |&component: &usize| coding.ac_table(component).code_of(END_OF_BLOCK).unwrap_or_default();
    let block_ends: Vec<Code> = coding.unit_blocks.iter().map(block_end).collect();
    let (mut writer, mut written) = (BitWriter::new(room), [0i16; MOST_COMPONENTS]);
    for span in spans {
        let (mut at, (first, others)) = (span.start.bit, span.blocks.split_at(block_ends.len()));
        for ((block, &component), block_end) in first.iter().zip(&coding.unit_blocks).zip(&block_ends) {
            let (difference, length) = codes[component].read(bits.window(at));
            let before = span.start.dc[component];
            let seam = before.wrapping_sub(std::mem::replace(&mut written[component], before));
            codes[component].write(difference.wrapping_add(seam), &mut writer)?;
            at = copy_block(&mut writer, bits, at + length, block, block_end);
        }
        for unit in others.chunks_exact(block_ends.len()) {
            for (block, block_end) in unit.iter().zip(&block_ends) {
                at = copy_block(&mut writer, bits, at, block, block_end);
            }
        }
        writer.copy(bits, at, span.end.bit);
        written = span.end.dc;
    }
    writer.finish(file);
    file.extend([0xff, END_OF_IMAGE]);
    file.resize(file.len() + TRAILING_BYTES * block_ends.len(), 0);
    Some(())
}

/// Returns where the next block starts.
#[inline(always)]
fn copy_block(writer: &mut BitWriter<'_>, bits: &Bits, from: u32, block: &Block, block_end: &Code) -> u32 {
    writer.copy(bits, from, block.cut);
    writer.put(block_end.bits, std::hint::select_unpredictable(block.cut < block.end, block_end.length, 0));
    block.end
}
