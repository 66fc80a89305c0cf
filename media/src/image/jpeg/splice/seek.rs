//! Places in a scan at which reading can start.

use xxhash_rust::xxh3::xxh3_64;

use super::bits::Bits;
use super::coding::Coding;
use super::dc::{DcCode, Point};
use super::lanes::Block;
use crate::image::cpu::vectorised;

/// A point for so much of the file. The table then takes a fortieth of the file's size.
const BYTES_A_POINT: usize = 480;

/// The point before every `interval`th unit.
#[derive(Default)]
pub(super) struct Points {
    interval: usize,
    points: Box<[Point]>,
}

impl Points {
    /// Restart markers are points that the encoder has left.
    pub fn of_restarts(coding: &Coding<'_>, interval: usize, bits: &Bits) -> Option<Self> {
        let starts = std::iter::once(0).chain(bits.restarts.iter().copied());
        let points: Box<[Point]> = starts.map(|bit| Point { bit, ..Point::default() }).collect();
        (points.len() == coding.grid.pixels().div_ceil(interval)).then_some(Self { interval, points })
    }

    /// `blocks` are the scan's first.
    pub fn of_blocks(blocks: &[Block], coding: &Coding<'_>, codes: &[DcCode], bits: &Bits) -> Self {
        let interval = (coding.grid.pixels() * BYTES_A_POINT).div_ceil(1 + bits.count() as usize / 8);
        let stretches = blocks.chunks(interval * coding.unit_blocks.len());
        let (mut points, mut point) = (Vec::with_capacity(stretches.len()), Point::default());
        vectorised(
            #[inline(always)]
            || {
                for stretch in stretches {
                    points.push(point);
                    point = point.after(stretch, coding, codes, bits);
                }
            },
        );
        Self { interval, points: points.into() }
    }

    /// The last unit that has a point and is not after `unit`.
    pub fn unit_before(&self, unit: usize) -> usize {
        unit - unit % self.interval
    }

    pub fn before(&self, unit: usize) -> Point {
        self.points[unit / self.interval]
    }

    pub fn after(&self, unit: usize) -> Option<&Point> {
        self.points.get(unit / self.interval + 1)
    }
}

/// What decoding a JPEG has shown of it, which makes the next crop of the same file cheaper.
///
/// It starts empty. It never changes a result, and with other bytes than those it came from it is replaced.
#[derive(Default)]
pub struct SeekTable {
    checksum: u64,
    /// How many have been found sound, from the first on.
    pub(super) units: usize,
    pub(super) points: Points,
}

impl SeekTable {
    /// Forgets all that it knows of any other file.
    pub(super) fn turned_to(&mut self, file: &[u8]) -> &mut Self {
        let checksum = xxh3_64(file);
        if checksum != self.checksum {
            *self = Self { checksum, ..Self::default() };
        }
        self
    }

    /// What it holds on the heap.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.points.points)
    }
}
