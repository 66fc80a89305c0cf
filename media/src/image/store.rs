//! The last pass: mirroring, colour mode and layout together, straight into the caller's tensor.

use super::cpu::vectorised;
use super::geometry::Turn;
use super::raster::Raster;
use super::{Frame, ImageOptions, Layout, Mode, Normalize, Size};

/// A decoded image, ready to be stored.
pub struct Picture<'a> {
    pub(super) raster: &'a Raster,
    /// The mirroring that is still to do.
    pub(super) turn: Turn,
    pub(super) options: &'a ImageOptions,
    pub(super) scratch: &'a mut Vec<u8>,
    pub frame: Frame,
}

impl Picture<'_> {
    pub fn size(&self) -> Size {
        self.raster.size
    }

    /// Fills all of `tensor`, which has [`ImageOptions::bytes`] bytes and is aligned for its element type.
    pub fn store(self, tensor: &mut [u8]) {
        assert_eq!(tensor.len(), self.options.bytes(self.size()));
        if self.options.mode == Mode::Index {
            let rows = Rows { raster: self.raster, turn: self.turn, layout: Layout::ChannelsLast };
            return match self.raster.channels {
                1 => rows.store(tensor, |[number]| i64::from(number).to_ne_bytes()),
                _ => rows.store(tensor, |number| i64::from(u32::from_le_bytes(number)).to_ne_bytes()),
            };
        }
        let Some(normalize) = &self.options.normalize else {
            return vectorised(
                #[inline(always)]
                || store_bytes(self.raster, self.turn, self.options, tensor),
            );
        };
        let floats: &mut [f32] = bytemuck::cast_slice_mut(tensor);
        self.scratch.resize(floats.len(), 0);
        vectorised(
            #[inline(always)]
            || {
                store_bytes(self.raster, self.turn, self.options, self.scratch);
                scale(self.scratch, normalize, self.options.layout, floats);
            },
        );
    }
}

#[inline(always)]
fn store_bytes(raster: &Raster, turn: Turn, options: &ImageOptions, tensor: &mut [u8]) {
    // ITU-R 601 weights, in Pillow's fixed point.
    let luma = |r: u8, g: u8, b: u8| {
        [((19595 * u32::from(r) + 38470 * u32::from(g) + 7471 * u32::from(b) + 0x8000) >> 16) as u8]
    };
    let rows = Rows { raster, turn, layout: options.layout };
    match (raster.channels, options.mode.channels()) {
        (1, 1) => rows.store(tensor, |[gray]| [gray]),
        (1, 3) => rows.store(tensor, |[gray]| [gray; 3]),
        (1, _) => rows.store(tensor, |[gray]| [gray, gray, gray, 255]),
        (3, 1) => rows.store(tensor, |[r, g, b]| luma(r, g, b)),
        (3, 3) => rows.store(tensor, |[r, g, b]| [r, g, b]),
        (3, _) => rows.store(tensor, |[r, g, b]| [r, g, b, 255]),
        (_, 1) => rows.store(tensor, |[r, g, b, _]| luma(r, g, b)),
        (_, 3) => rows.store(tensor, |[r, g, b, _]| [r, g, b]),
        (_, _) => rows.store(tensor, |[r, g, b, a]| [r, g, b, a]),
    }
}

struct Rows<'a> {
    raster: &'a Raster,
    turn: Turn,
    layout: Layout,
}

impl Rows<'_> {
    #[inline(always)]
    fn store<const FROM: usize, const TO: usize>(&self, tensor: &mut [u8], convert: impl Fn([u8; FROM]) -> [u8; TO]) {
        let (width, height) = (self.raster.size.width as usize, self.raster.size.height as usize);
        for (y, row) in self.raster.pixels().as_chunks::<FROM>().0.chunks_exact(width).enumerate() {
            let y = if self.turn.mirror_y { height - 1 - y } else { y };
            if self.layout == Layout::ChannelsLast {
                let target = &mut tensor.as_chunks_mut::<TO>().0[y * width..][..width];
                target.iter_mut().zip(row).for_each(|(to, &from)| *to = convert(from));
                if self.turn.mirror_x {
                    target.reverse();
                }
                continue;
            }
            let mut planes = tensor.chunks_exact_mut(width * height);
            let mut targets: [&mut [u8]; TO] =
                std::array::from_fn(|_| &mut planes.next().expect("a plane per channel")[y * width..][..width]);
            split(row, &mut targets, &convert);
            if self.turn.mirror_x {
                targets.iter_mut().for_each(|target| target.reverse());
            }
        }
    }
}

#[inline(always)]
fn split<const FROM: usize, const TO: usize>(
    row: &[[u8; FROM]],
    planes: &mut [&mut [u8]; TO],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) {
    // Blocks of a fixed size become shuffles, with no check of bounds or overlap.
    const LANES: usize = 32;
    let (blocks, rest) = row.as_chunks::<LANES>();
    for (at, block) in blocks.iter().enumerate() {
        let mut lanes = [[0; LANES]; TO];
        for (lane, &pixel) in block.iter().enumerate() {
            lanes.iter_mut().zip(convert(pixel)).for_each(|(channel, value)| channel[lane] = value);
        }
        planes.iter_mut().zip(&lanes).for_each(|(plane, lanes)| plane[at * LANES..][..LANES].copy_from_slice(lanes));
    }
    for (x, &pixel) in (blocks.len() * LANES..).zip(rest) {
        planes.iter_mut().zip(convert(pixel)).for_each(|(plane, value)| plane[x] = value);
    }
}

#[inline(always)]
fn scale(bytes: &[u8], normalize: &Normalize, layout: Layout, floats: &mut [f32]) {
    // A multiple of every channel count and of the vector width, so that one pattern serves each block.
    const PERIOD: usize = 24;
    let channels = normalize.mean.len();
    let run = if layout == Layout::ChannelsFirst { bytes.len() / channels } else { bytes.len() };
    for (plane, (bytes, floats)) in bytes.chunks(run).zip(floats.chunks_mut(run)).enumerate() {
        let channel = |lane: usize| if layout == Layout::ChannelsFirst { plane } else { lane % channels };
        let gains: [f32; PERIOD] = std::array::from_fn(|lane| 1.0 / (255.0 * normalize.std[channel(lane)]));
        let biases: [f32; PERIOD] =
            std::array::from_fn(|lane| -normalize.mean[channel(lane)] / normalize.std[channel(lane)]);
        let apply = |bytes: &[u8], floats: &mut [f32]| {
            for (((float, &byte), gain), bias) in floats.iter_mut().zip(bytes).zip(gains).zip(biases) {
                *float = f32::from(byte) * gain + bias;
            }
        };
        let ((byte_blocks, byte_rest), (float_blocks, float_rest)) =
            (bytes.as_chunks::<PERIOD>(), floats.as_chunks_mut::<PERIOD>());
        byte_blocks.iter().zip(float_blocks).for_each(|(bytes, floats)| apply(bytes, floats));
        apply(byte_rest, float_rest);
    }
}
