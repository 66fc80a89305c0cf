//! DC coefficients. Each is coded as the difference from the one before it, in the same component.

use super::bits::{BitWriter, Bits};
use super::coding::{Coding, MOST_COMPONENTS};
use super::huffman::Huffman;
use super::lanes::Block;

const LOOKUP_BITS: u32 = 8;

/// All that it takes to start reading at a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Point {
    pub bit: u32,
    /// The last coefficient of each component. The library, too, lets them wrap around.
    pub dc: [i16; MOST_COMPONENTS],
}

pub(super) struct DcCode {
    pub table: Huffman,
    /// The length and the symbol of short codes.
    lookup: [[u8; 2]; 1 << LOOKUP_BITS],
}

impl DcCode {
    /// One for each component.
    pub fn all(coding: &Coding<'_>) -> Option<Vec<Self>> {
        (0..coding.components.len())
            .map(|component| coding.dc_table(component).with_all_dc_sizes().map(Self::new))
            .collect()
    }

    pub fn new(table: Huffman) -> Self {
        let mut lookup = [[0; 2]; 1 << LOOKUP_BITS];
        for code in table.codes().iter().take_while(|code| code.length <= LOOKUP_BITS) {
            let first = (code.bits >> (64 - LOOKUP_BITS)) as usize;
            lookup[first..][..1 << (LOOKUP_BITS - code.length)].fill([code.length as u8, code.symbol]);
        }
        Self { table, lookup }
    }

    /// The difference that a block starts with, and its length in bits.
    #[inline(always)]
    pub fn read(&self, window: u64) -> (i16, u32) {
        let [length, size] = match self.lookup[(window >> (64 - LOOKUP_BITS)) as usize] {
            [0, _] => self.table.find(window).map_or([0; 2], |code| [code.length as u8, code.symbol]),
            short => short,
        };
        (plain_number(window << length, size), u32::from(length + size))
    }

    /// `None` for a difference that no 8-bit image has.
    #[inline(always)]
    pub fn write(&self, difference: i16, writer: &mut BitWriter<'_>) -> Option<()> {
        let size = 16 - difference.unsigned_abs().leading_zeros();
        let code = self.table.code_of(size as u8)?;
        writer.put(code.bits, code.length);
        writer.put(((i64::from(difference) - i64::from(difference < 0)) as u64) << 1 << (63 - size), size);
        Some(())
    }
}

/// The number in the top `size` bits. A negative one is stored with its bits inverted, and so starts with a zero.
#[inline(always)]
pub(super) fn plain_number(plain: u64, size: u8) -> i16 {
    let inverted = (!plain as i64 >> 63) as u64;
    let magnitude = (plain ^ inverted) >> 1 >> (63 - size);
    (magnitude ^ inverted).wrapping_sub(inverted) as i16
}

impl Point {
    /// The point after `blocks`, which are the whole units that start here.
    #[inline(always)]
    pub fn after(mut self, blocks: &[Block], coding: &Coding<'_>, codes: &[DcCode], bits: &Bits) -> Self {
        for unit in blocks.chunks_exact(coding.unit_blocks.len()) {
            for (block, &component) in unit.iter().zip(&coding.unit_blocks) {
                let (difference, _) = codes[component].read(bits.window(self.bit));
                (self.dc[component], self.bit) = (self.dc[component].wrapping_add(difference), block.end);
            }
        }
        self
    }
}
