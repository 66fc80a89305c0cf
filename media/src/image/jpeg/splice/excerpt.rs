//! The part of a JPEG that an output needs: a rectangle of units, and of each block the coarser coefficients.

use std::ops::Range;

use super::coding::Coding;
use super::steps::{COEFFICIENTS, END_OF_BLOCK};
use crate::image::Size;

/// Finding the blocks costs about a seventh of decoding them.
const MOST_SHARE: f64 = 0.85;
/// To cut blocks any later would save little. It also leaves an image that is not made smaller exactly as it is.
const MOST_KEPT: usize = 48;
/// For each kept coefficient, how many bits the blocks must have if cutting them is to repay copying them one by one,
/// and if it is also to repay finding them.
const BITS_TO_REPAY_COPYING: usize = 3;
const BITS_TO_REPAY_FINDING: usize = 4;
/// Each restart marker in the excerpt starts a stretch, and a stretch costs as much as a few units.
const LEAST_RESTART_INTERVAL: usize = 8;

/// What is wanted of an image, at its full resolution.
#[derive(Debug)]
pub(in crate::image::jpeg) struct Wanted {
    pub columns: Range<u32>,
    pub rows: Range<u32>,
    /// How far the inverse DCT reduces it.
    pub divisor: u32,
    /// How many of its pixels are averaged into one of the output, across and down.
    pub reduction: (f64, f64),
}

pub(super) struct Excerpt {
    /// In units.
    columns: Range<usize>,
    rows: Range<usize>,
    /// In pixels.
    pub origin: (u32, u32),
    pub size: Size,
    /// For each component, how many coefficients a block keeps at least, in the order of the file.
    pub kept: Vec<usize>,
}

impl Excerpt {
    /// `None` if the library would be as fast on the whole file.
    pub fn new(coding: &Coding<'_>, image: Size, coded_bytes: usize, wanted: &Wanted) -> Option<Self> {
        // With unusual sampling the library cannot crop, and so interpolates colour from beyond the excerpt's sides.
        let usual = [coding.components[0].blocks, (1, 1), (1, 1), coding.components[0].blocks];
        if coding.components.iter().zip(usual).any(|(component, usual)| component.blocks != usual) {
            return None;
        }
        let Size { width: unit_width, height: unit_height } = coding.unit;
        // Subsampled colour is interpolated from the rows above and below.
        let margin = u32::from(unit_height > 8);
        let (left, right) = (wanted.columns.start / unit_width, wanted.columns.end.min(image.width));
        let top = wanted.rows.start.saturating_sub(margin) / unit_height;
        let bottom = (wanted.rows.end + margin).next_multiple_of(unit_height).min(image.height);
        let origin = (left * unit_width, top * unit_height);
        let mut excerpt = Self {
            columns: left as usize..right.div_ceil(unit_width) as usize,
            rows: top as usize..bottom.div_ceil(unit_height) as usize,
            origin,
            size: Size { width: right - origin.0, height: bottom - origin.1 },
            kept: (0..coding.components.len()).map(|component| kept(coding, component, wanted)).collect(),
        };
        // The library interpolates the colour of a very narrow image in another way.
        if excerpt.size.width < 2 * unit_width {
            return None;
        }
        let is_small =
            ((excerpt.columns.len() * excerpt.rows.len()) as f64) < MOST_SHARE * excerpt.units_to_end(coding) as f64;
        let least_bits = excerpt.kept[0] * if is_small { BITS_TO_REPAY_COPYING } else { BITS_TO_REPAY_FINDING };
        if excerpt.kept[0] > MOST_KEPT || 8 * coded_bytes < least_bits * coding.blocks() {
            excerpt.kept.fill(COEFFICIENTS);
        }
        let has_long_stretches = coding.restart_interval.is_none_or(|units| units >= LEAST_RESTART_INTERVAL);
        Some(excerpt).filter(|excerpt| has_long_stretches && (is_small || excerpt.cuts_blocks()))
    }

    pub fn cuts_blocks(&self) -> bool {
        self.kept.iter().any(|&kept| kept < COEFFICIENTS)
    }

    /// The units that a decoder must read when it starts at the top.
    pub fn units_to_end(&self, coding: &Coding<'_>) -> usize {
        self.rows.end * coding.grid.width as usize
    }

    /// Its units, in stretches that follow each other in the file with no restart marker between.
    pub fn stretches(&self, coding: &Coding<'_>) -> Vec<Range<usize>> {
        let (mut stretches, interval) = (Vec::new(), coding.restart_interval.unwrap_or(coding.grid.pixels()));
        for first in self.rows.clone().map(|row| row * coding.grid.width as usize) {
            let (mut start, end) = (first + self.columns.start, first + self.columns.end);
            while start < end {
                let stop = (start + 1).next_multiple_of(interval).min(end);
                stretches.push(std::mem::replace(&mut start, stop)..stop);
            }
        }
        stretches
    }
}

/// Up to the finest frequency that the output can show. The resize would only filter the finer ones away.
fn kept(coding: &Coding<'_>, component: usize, wanted: &Wanted) -> usize {
    if coding.ac_table(component).code_of(END_OF_BLOCK).is_none() {
        return COEFFICIENTS;
    }
    let (across, down) = coding.components[component].blocks;
    let (block_width, block_height) = (coding.unit.width / across, coding.unit.height / down);
    if block_width.min(block_height) <= wanted.divisor {
        // The library makes one pixel of such a block, from its first coefficient.
        return 1;
    }
    // The `n`th coefficient has `n` half waves to a block, and also stands for the frequencies around that.
    let finest = |pixels: u32, reduction: f64| f64::from(pixels) / reduction + 0.5;
    let (finest_across, finest_down) =
        (finest(block_width, wanted.reduction.0), finest(block_height, wanted.reduction.1));
    let is_shown = |&(across, down): &(usize, usize)| {
        (across as f64 / finest_across).powi(2) + (down as f64 / finest_down).powi(2) <= 1.0
    };
    let shown = (0..COEFFICIENTS).map(|at| (at % 8, at / 8)).filter(is_shown);
    1 + shown.map(|(across, down)| zigzag(across, down)).fold(0, usize::max)
}

/// Where a coefficient comes in its block. The order runs up and down the diagonals in turn.
pub(super) fn zigzag(across: usize, down: usize) -> usize {
    match across + down {
        diagonal @ ..8 => diagonal * (diagonal + 1) / 2 + if diagonal.is_multiple_of(2) { across } else { down },
        _ => COEFFICIENTS - 1 - zigzag(7 - across, 7 - down),
    }
}
