//! The luma of a whole JPEG at a reduced size, from its blocks' lowest coefficients alone.
//!
//! The library would decode every code of every component to get there. Once the blocks' ends are known, the other codes
//! need not be looked at again.

mod detail;

use self::detail::Detail;
use super::coding::{Coding, MOST_COMPONENTS};
use super::dc::DcCode;
use super::lanes::{Block, Run, Scanner};
use super::steps::COEFFICIENTS;
use super::survey::Survey;
use super::{CODED_BYTES, MOST_BLOCKS, Splicer};
use crate::image::Size;
use crate::image::cpu::vectorised;
use crate::image::jpeg::segments::is_frame;
use crate::image::raster::Raster;

const QUANTISATION_TABLES: u8 = 0xdb;
/// Between two restart markers. A shorter run takes more room for its spare blocks than for its own.
const LEAST_BLOCKS_A_STRETCH: usize = 16;

/// Holds the buffers that one thread reuses.
#[derive(Default)]
pub(in crate::image) struct LumaReader {
    splicer: Splicer,
    /// Row by row, with those that pad the last units.
    blocks: Vec<LumaBlock>,
    detail: Detail,
}

#[derive(Clone, Copy, Default)]
struct LumaBlock {
    dc: i16,
    /// The bit at which its other coefficients start.
    rest: u32,
}

impl LumaReader {
    /// Gives `coarse` a pixel for each block, and `fine` the luma with each side divided by 1, 2 or 4.
    ///
    /// `None` unless the scan is plain and all of it is sound. The first component must be luma.
    pub(in crate::image::jpeg) fn read(
        &mut self,
        file: &[u8],
        size: Size,
        coarse: &mut Raster,
        fine: Option<(u32, &mut Raster)>,
    ) -> Option<()> {
        let coding = &Coding::parse(file, size)?;
        let (steps, (across, down)) = (quantisation(coding)?, coding.components[0].blocks);
        if coding.unit != (Size { width: 8 * across, height: 8 * down }) {
            return None;
        }
        self.find_blocks(coding, &file[coding.scan.end..])?;
        let divided =
            |divisor: u32| Size { width: size.width.div_ceil(divisor), height: size.height.div_ceil(divisor) };
        let rows = self.blocks.chunks_exact((coding.grid.width * across) as usize);

        let pixels = coarse.reshape(divided(8), 1).chunks_exact_mut(divided(8).width as usize);
        for (pixels, blocks) in pixels.zip(rows.clone()) {
            let mean = |block: &LumaBlock| ((i32::from(block.dc) * i32::from(steps[0]) + 4) >> 3) + 128;
            pixels.iter_mut().zip(blocks).for_each(|(pixel, block)| *pixel = mean(block).clamp(0, 255) as u8);
        }
        if let Some((divisor, raster)) = fine {
            raster.reshape(divided(divisor), 1);
            let draw = match divisor {
                1 => Detail::draw::<8>,
                2 => Detail::draw::<4>,
                _ => Detail::draw::<2>,
            };
            draw(&mut self.detail, rows, coding.ac_table(0), &self.splicer.bits, &steps, raster);
        }
        Some(())
    }

    fn find_blocks(&mut self, coding: &Coding<'_>, coded: &[u8]) -> Option<()> {
        if !CODED_BYTES.contains(&coded.len()) || coding.blocks() > MOST_BLOCKS {
            return None;
        }
        let Splicer { bits, steps, found, bridged, surveyed, .. } = &mut self.splicer;
        let (units, unit) = (coding.grid.pixels(), coding.unit_blocks.len());
        let interval = coding.restart_interval.unwrap_or(units);
        if interval * unit < LEAST_BLOCKS_A_STRETCH {
            return None;
        }
        bits.read(coded).filter(|()| bits.restarts.len() + 1 == units.div_ceil(interval))?;
        steps.prepare(coding, &[COEFFICIENTS; MOST_COMPONENTS][..coding.components.len()]);
        let scanner = &Scanner { coding, steps, bits };

        // Each stretch starts afresh, at the scan's start or after a restart marker.
        let stretches: Vec<(u32, &[Block])> = if bits.restarts.is_empty() {
            Survey { scanner, guessed: found, bridged, blocks: surveyed, wanted: coding.blocks() }.run();
            vec![(0, surveyed.get(..coding.blocks())?)]
        } else {
            let starts = std::iter::once(0).chain(bits.restarts.iter().copied());
            let run = |(start, first): (u32, usize)| Run::of_blocks(start, interval.min(units - first) * unit);
            let runs: Vec<Run> = starts.zip((0..).step_by(interval)).map(run).collect();
            scanner.scan(&runs, found);
            let sound = |(number, run): (usize, &Run)| {
                let blocks = found.sound_blocks(number, 0).get(..run.blocks)?;
                (blocks.last()?.end <= *bits.restarts.get(number).unwrap_or(&u32::MAX)).then_some((run.start, blocks))
            };
            runs.iter().enumerate().map(sound).collect::<Option<_>>()?
        };

        let (code, (across, down)) = (DcCode::new(coding.dc_table(0).clone()), coding.components[0].blocks);
        let (across, down, width) = (across as usize, down as usize, (coding.grid.width * across) as usize);
        let offsets: Vec<usize> = (0..across * down).map(|block| block / across * width + block % across).collect();
        self.blocks.resize(units * offsets.len(), LumaBlock::default());
        vectorised(
            #[inline(always)]
            || {
                let (mut row, mut column, luma) = (0usize, 0usize, &mut self.blocks[..]);
                for &(mut start, blocks) in &stretches {
                    let mut dc = 0i16;
                    for blocks in blocks.chunks_exact(unit) {
                        for (block, offset) in blocks.iter().zip(&offsets) {
                            let (difference, length) = code.read(bits.window(start));
                            dc = dc.wrapping_add(difference);
                            luma[row + column + offset] = LumaBlock { dc, rest: start + length };
                            start = block.end;
                        }
                        (start, column) = (blocks[unit - 1].end, column + across);
                        if column == width {
                            (row, column) = (row + down * width, 0);
                        }
                    }
                }
            },
        );
        Some(())
    }
}

/// The first component's steps, in the order of the file, if every component has some.
fn quantisation(coding: &Coding<'_>) -> Option<[u16; COEFFICIENTS]> {
    let mut tables = [None; 4];
    for segment in coding.segments.iter().filter(|segment| segment.marker == QUANTISATION_TABLES) {
        let mut body = segment.body;
        while let Some(&name) = body.split_off_first() {
            // Steps of 16 bits are for 12-bit images.
            *tables.get_mut(usize::from(name))? = Some(body.split_off(..COEFFICIENTS)?);
        }
    }
    let frame = coding.segments.iter().find(|segment| is_frame(segment.marker))?;
    let table = |component: &[u8]| *tables.get(usize::from(component[2]))?;
    let used: Vec<&[u8]> = frame.body[6..].chunks_exact(3).map(table).collect::<Option<_>>()?;
    Some(std::array::from_fn(|at| used[0][at].into()))
}
