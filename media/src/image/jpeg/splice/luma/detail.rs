//! Each block as `N` x `N` pixels: the inverse DCT of its `N` x `N` lowest coefficients.
//!
//! A block's codes must be read one after the other, so it takes one code of every block in a row at a time.

use std::array::from_fn;
use std::f32::consts::PI;

use super::super::bits::Bits;
use super::super::dc::plain_number;
use super::super::excerpt::zigzag;
use super::super::huffman::{Code, Huffman};
use super::super::steps::{COEFFICIENTS, coefficients_of};
use super::LumaBlock;
use crate::image::cpu::vectorised;
use crate::image::raster::Raster;

const LOOKUP_BITS: u32 = 10;
/// Blocks that are transformed together.
const LANES: usize = 8;

type Lanes = [f32; LANES];

#[derive(Default)]
pub(super) struct Detail {
    /// For each coefficient, its value in each block of the row. One more plane takes those that are not wanted.
    planes: Vec<i16>,
    unfinished: Vec<Cursor>,
    lines: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Cursor {
    bit: u32,
    block: u16,
    /// The last that has been read.
    coefficient: u16,
}

/// A code's length, which is zero if it is too long for the table, its plain bits, and the coefficients that it passes.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Entry(u8, u8, u8);

impl From<Code> for Entry {
    fn from(code: Code) -> Self {
        Self(code.length as u8, code.symbol & 15, coefficients_of(code) as u8)
    }
}

impl Detail {
    /// Fills `raster`, whose size cuts off the padding.
    pub fn draw<const N: usize>(
        &mut self,
        rows: std::slice::ChunksExact<'_, LumaBlock>,
        codes: &Huffman,
        bits: &Bits,
        steps: &[u16; COEFFICIENTS],
        raster: &mut Raster,
    ) {
        let mut lookup = [Entry::default(); 1 << LOOKUP_BITS];
        for &code in codes.codes().iter().take_while(|code| code.length <= LOOKUP_BITS) {
            lookup[(code.bits >> (64 - LOOKUP_BITS)) as usize..][..1 << (LOOKUP_BITS - code.length)].fill(code.into());
        }
        let width = raster.size.width as usize;
        let (last, stride) = (zigzag(N - 1, N - 1), width.div_ceil(N).next_multiple_of(LANES));
        let transform = Transform::<N>::new(steps);
        self.planes.resize((last + 2) * stride, 0);
        self.lines.resize(N * N * stride, 0);
        for (pixels, blocks) in raster.pixels_mut().chunks_mut(N * width).zip(rows) {
            vectorised(
                #[inline(always)]
                || {
                    self.read(&blocks[..width.div_ceil(N)], last, stride, &lookup, codes, bits);
                    transform.apply(&self.planes, stride, &mut self.lines);
                },
            );
            let lines = pixels.chunks_exact_mut(width).zip(self.lines.chunks_exact(N * stride));
            lines.for_each(|(pixels, line)| pixels.copy_from_slice(&line[..width]));
        }
    }

    /// Fills the planes up to the coefficient `last`.
    #[inline(always)]
    fn read(
        &mut self,
        blocks: &[LumaBlock],
        last: usize,
        stride: usize,
        lookup: &[Entry; 1 << LOOKUP_BITS],
        codes: &Huffman,
        bits: &Bits,
    ) {
        let planes = &mut self.planes[..];
        planes.fill(0);
        planes.iter_mut().zip(blocks).for_each(|(dc, block)| *dc = block.dc);
        self.unfinished.clear();
        let start =
            |(number, block): (usize, &LumaBlock)| Cursor { bit: block.rest, block: number as u16, coefficient: 0 };
        self.unfinished.extend(blocks.iter().enumerate().map(start));
        let mut cursors = &mut self.unfinished[..];
        while !cursors.is_empty() {
            let mut kept = 0;
            for at in 0..cursors.len() {
                let Cursor { bit, block, coefficient } = cursors[at];
                let window = bits.window(bit);
                let Entry(length, size, passed) = match lookup[(window >> (64 - LOOKUP_BITS)) as usize] {
                    Entry(0, ..) => long_entry(codes, window),
                    short => short,
                };
                let coefficient = usize::from(coefficient) + usize::from(passed);
                planes[coefficient.min(last + 1) * stride + usize::from(block)] = plain_number(window << length, size);
                cursors[kept] = Cursor { bit: bit + u32::from(length + size), block, coefficient: coefficient as u16 };
                kept += usize::from(coefficient < last);
            }
            cursors = &mut cursors[..kept];
        }
    }
}

#[cold]
fn long_entry(codes: &Huffman, window: u64) -> Entry {
    codes.find(window).map_or(Entry(1, 0, COEFFICIENTS as u8), Entry::from)
}

struct Transform<const N: usize> {
    /// By pixel, and then frequency.
    cosines: [[f32; N]; N],
    /// Each coefficient's plane and step, by its frequencies down and across.
    sources: [[(usize, f32); N]; N],
}

impl<const N: usize> Transform<N> {
    fn new(steps: &[u16; COEFFICIENTS]) -> Self {
        let cosine = |pixel: usize, frequency: usize| match frequency {
            0 => 0.125f32.sqrt(),
            _ => 0.5 * (PI * frequency as f32 * (pixel as f32 + 0.5) / N as f32).cos(),
        };
        let source = |plane: usize| (plane, f32::from(steps[plane]));
        Self {
            cosines: from_fn(|pixel| from_fn(|frequency| cosine(pixel, frequency))),
            sources: from_fn(|down| from_fn(|across| source(zigzag(across, down)))),
        }
    }

    /// Writes `N` lines of `N * stride` pixels.
    #[inline(always)]
    fn apply(&self, planes: &[i16], stride: usize, lines: &mut [u8]) {
        for first in (0..stride).step_by(LANES) {
            let mut rows = [[[0.0; LANES]; N]; N];
            for (row, sources) in rows.iter_mut().zip(&self.sources) {
                let mut coefficients = [[0.0; LANES]; N];
                for (values, &(plane, step)) in coefficients.iter_mut().zip(sources) {
                    let stored = &planes[plane * stride + first..][..LANES];
                    (0..LANES).for_each(|lane| values[lane] = f32::from(stored[lane]) * step);
                }
                (0..N).for_each(|x| row[x] = weighted(&self.cosines[x], |across| &coefficients[across]));
            }
            for y in 0..N {
                // A block's pixels of this line, four to a word.
                let mut words = [[0u32; LANES]; 2];
                for x in 0..N {
                    let values = weighted(&self.cosines[y], |down| &rows[down][x]);
                    (0..LANES).for_each(|lane| words[x / 4][lane] |= to_sample(values[lane]) << (8 * (x % 4)));
                }
                let line = lines[N * (y * stride + first)..][..N * LANES].as_chunks_mut::<N>().0;
                for (lane, pixels) in line.iter_mut().enumerate() {
                    let both = u64::from(words[0][lane]) | u64::from(words[1][lane]) << 32;
                    pixels.copy_from_slice(&both.to_le_bytes()[..N]);
                }
            }
        }
    }
}

#[inline(always)]
fn weighted<'a, const N: usize>(weights: &[f32; N], values: impl Fn(usize) -> &'a Lanes) -> Lanes {
    let mut sums = [0.0; LANES];
    for (at, weight) in weights.iter().enumerate() {
        sums.iter_mut().zip(values(at)).for_each(|(sum, value)| *sum += weight * value);
    }
    sums
}

/// Adding 2^23 leaves the rounded number in a float's low bits. A cast would not vectorise.
#[inline(always)]
fn to_sample(value: f32) -> u32 {
    (value.clamp(-128.0, 127.0) + (128.0 + 8_388_608.0)).to_bits() & 255
}
