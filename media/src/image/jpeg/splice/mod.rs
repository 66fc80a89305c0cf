//! Cuts what an output needs out of a JPEG, as a smaller JPEG, so that the library decodes no other codes.
//!
//! Most of a decoder's time goes to Huffman codes, and it must read all of them down to the crop's lower edge. Merely
//! finding where blocks end is several times cheaper. Nothing here reports an error: a file that is not plain and
//! sound goes to the library as it is.

mod bits;
mod coding;
mod dc;
mod excerpt;
mod huffman;
mod lanes;
mod luma;
mod seek;
mod spans;
mod steps;
mod survey;
#[cfg(test)]
mod tests;
mod write;

use std::ops::Range;

use self::bits::Bits;
use self::coding::Coding;
use self::dc::DcCode;
use self::excerpt::Excerpt;
pub(super) use self::excerpt::Wanted;
use self::lanes::{Block, Found, Scanner};
pub(in crate::image) use self::luma::LumaReader;
use self::seek::Points;
pub use self::seek::SeekTable;
use self::spans::{Blocks, Locator};
use self::steps::Steps;
use self::survey::Survey;
use crate::image::Size;
use crate::image::cpu::vectorised;

/// Smaller scans do not repay the tables. Larger ones, and more blocks, would leave each thread with large buffers.
const CODED_BYTES: Range<usize> = 4 << 10..32 << 20;
const MOST_BLOCKS: usize = 1 << 22;

pub(super) struct Spliced<'a> {
    pub file: &'a [u8],
    /// Where it lies in the original.
    pub origin: (u32, u32),
    pub size: Size,
}

/// Holds the buffers that one thread reuses.
#[derive(Default)]
pub(in crate::image) struct Splicer {
    bits: Bits,
    steps: Steps,
    found: Found,
    bridged: Found,
    surveyed: Vec<Block>,
    unstuffed: Vec<u8>,
    file: Vec<u8>,
}

impl Splicer {
    /// The result is the same with any `table` or none. What is learnt of the file is left in it.
    pub(super) fn splice(
        &mut self,
        file: &[u8],
        size: Size,
        wanted: &Wanted,
        table: Option<&mut SeekTable>,
    ) -> Option<Spliced<'_>> {
        let coding = &Coding::parse(file, size)?;
        let coded = &file[coding.scan.end..];
        let excerpt = |coded_bytes: usize| {
            let is_suitable = CODED_BYTES.contains(&coded_bytes) && coding.blocks() <= MOST_BLOCKS;
            is_suitable.then(|| Excerpt::new(coding, size, coded_bytes, wanted))?
        };
        excerpt(coded.len())?;
        self.bits.read(coded).filter(|()| coding.restart_interval.is_some() || self.bits.restarts.is_empty())?;
        // Whatever follows the image's end must not bear on its pixels.
        let (excerpt, codes) = (excerpt(self.bits.count() as usize / 8)?, &DcCode::all(coding)?);
        self.steps.prepare(coding, &excerpt.kept);
        let (bits, unit) = (&self.bits, coding.unit_blocks.len());
        let scanner = &Scanner { coding, steps: &self.steps, bits };

        let (mut spare, restarts) = (SeekTable::default(), coding.restart_interval);
        let table = table.filter(|_| restarts.is_none()).map_or(&mut spare, |table| table.turned_to(file));
        let blocks = if let Some(interval) = restarts {
            table.points = Points::of_restarts(coding, interval, bits)?;
            Blocks::ToBeFound(&mut self.found)
        } else if table.units >= excerpt.units_to_end(coding) {
            Blocks::ToBeFound(&mut self.found)
        } else {
            // Only a file that has come before is worth reading further than this crop.
            let units = if table.units > 0 { coding.grid.pixels() } else { excerpt.units_to_end(coding) };
            let (guessed, bridged, blocks) = (&mut self.found, &mut self.bridged, &mut self.surveyed);
            Survey { scanner, guessed, bridged, blocks, wanted: units * unit }.run();
            (table.units, table.points) = (blocks.len() / unit, Points::of_blocks(blocks, coding, codes, bits));
            Blocks::Surveyed(blocks)
        };
        if restarts.is_none() && table.units < excerpt.units_to_end(coding) {
            return None;
        }
        let locator = Locator { scanner, codes, points: &table.points, cuts_blocks: excerpt.cuts_blocks() };
        let spans = locator.spans(&excerpt.stretches(coding), blocks)?;

        write::header(file, coding, codes, excerpt.size, &mut self.file);
        vectorised(
            #[inline(always)]
            || write::scan(&spans, coding, codes, bits, &mut self.unstuffed, &mut self.file),
        )?;
        Some(Spliced { file: &self.file, origin: excerpt.origin, size: excerpt.size })
    }
}
