//! The numbers by which images are curated. They all come from one decoding of the luma.

mod luma;
mod phash;
mod sharpness;

use image::metadata::Orientation;

use self::luma::{Luma, Reducer};
use super::geometry::Turn;
use super::jpeg::{Jpeg, LumaReader};
use super::raster::Raster;
use super::{ImageDecoder, ImageOptions, Mode, Size};
use crate::{Random, Result};

/// With fewer pixels on a side, the means of a JPEG's blocks are too coarse to hash.
const LEAST_SIDE_FOR_BLOCKS: u32 = 160;
/// What the longer side must still exceed once a JPEG is reduced by 8, 4 or 2, so that its sharpness changes by about a
/// tenth at most. The means of pixels, which the library gives and a block's first coefficient is, blur the most.
const LEAST_SIDES_FROM_MEANS: [u32; 3] = [2 * sharpness::SIDE; 3];
const LEAST_SIDES_FROM_COEFFICIENTS: [u32; 3] = [2 * sharpness::SIDE, 3 * sharpness::SIDE / 2, sharpness::SIDE];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signals {
    /// The bits of `imagehash.phash`, with the first one highest.
    pub phash: u64,
    /// The mean luma, from 0 to 1.
    pub brightness: f64,
    /// The variance of the Laplacian of the luma, once no side exceeds 224. It costs more, so it may be left out.
    pub sharpness: Option<f64>,
}

/// Holds the buffers that one thread reuses from image to image.
#[derive(Default)]
pub struct SignalMeter {
    decoder: ImageDecoder,
    reader: LumaReader,
    coarse: Raster,
    fine: Raster,
    reducer: Reducer,
}

impl SignalMeter {
    /// Fails exactly where [`ImageDecoder::decode`] fails on the whole image. `with_sharpness` changes no other signal.
    pub fn measure(&mut self, bytes: &[u8], with_sharpness: bool) -> Result<Signals> {
        let jpeg = bytes.starts_with(&[0xff, 0xd8]).then(|| Jpeg::parse(bytes)).transpose()?;
        let Some(file) = jpeg.filter(|file| file.size.within_limit().is_ok() && file.has_luma()) else {
            let options = ImageOptions { mode: Mode::Gray, ..ImageOptions::default() };
            let picture = self.decoder.decode(bytes, &options, Random::new(0))?;
            let size = picture.size();
            picture.store(self.fine.reshape(size, 1));
            let luma = Luma { raster: &self.fine, size, divisor: 1 };
            return Ok(signals(luma, with_sharpness.then_some(luma), Orientation::NoTransforms, &mut self.reducer));
        };
        let (size, mut divisor) = (file.size, largest_divisor(file.size, LEAST_SIDES_FROM_COEFFICIENTS));
        let fine = (with_sharpness && divisor < 8).then_some((divisor, &mut self.fine));
        let has_blocks = size.width.min(size.height) >= LEAST_SIDE_FOR_BLOCKS
            && file.read_luma(&mut self.reader, &mut self.coarse, fine);
        if !has_blocks {
            divisor = largest_divisor(size, LEAST_SIDES_FROM_MEANS);
            file.decode_luma(divisor, &mut self.fine)?;
        }
        let fine = Luma { raster: if has_blocks && divisor == 8 { &self.coarse } else { &self.fine }, size, divisor };
        let coarse = if has_blocks { Luma { raster: &self.coarse, size, divisor: 8 } } else { fine };
        Ok(signals(coarse, with_sharpness.then_some(fine), file.orientation, &mut self.reducer))
    }
}

/// Only the hash depends on which way is up.
fn signals(coarse: Luma<'_>, fine: Option<Luma<'_>>, orientation: Orientation, reducer: &mut Reducer) -> Signals {
    let thumbnail = reducer.resize(coarse, phash::SIZE);
    let phash = phash::of(thumbnail, Turn::from(orientation));
    // A reduced raster's last column and row can stand for fewer pixels than the others.
    let brightness = mean(if coarse.divisor == 1 { coarse.raster.pixels() } else { thumbnail }) / 255.0;
    let sharpness = fine.map(|luma| {
        let seen = luma.size.fitted(sharpness::SIDE);
        sharpness::of(reducer.resize(luma, seen), seen)
    });
    Signals { phash, brightness, sharpness }
}

/// How far a JPEG may be reduced while it is decoded.
fn largest_divisor(Size { width, height }: Size, least_sides: [u32; 3]) -> u32 {
    let leaves_enough = |&(divisor, least): &(u32, u32)| {
        width.max(height) / divisor > least && width.min(height) / divisor >= phash::SIZE.width
    };
    [8, 4, 2].into_iter().zip(least_sides).find(leaves_enough).map_or(1, |(divisor, _)| divisor)
}

fn mean(pixels: &[u8]) -> f64 {
    let sum = |run: &[u8]| u64::from(run.iter().map(|&pixel| u32::from(pixel)).sum::<u32>());
    pixels.chunks(1 << 16).map(sum).sum::<u64>() as f64 / pixels.len() as f64
}
