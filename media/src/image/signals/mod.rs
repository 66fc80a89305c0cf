//! The numbers by which images are curated. They all come from one decoding of the luma.

mod phash;
mod sharpness;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;

use super::geometry::Turn;
use super::jpeg::Jpeg;
use super::raster::Raster;
use super::{ImageDecoder, ImageOptions, Mode, Size};
use crate::{Random, Result};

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
    luma: Raster,
    reduced: Raster,
    resizer: Resizer,
}

impl SignalMeter {
    /// Fails exactly where [`ImageDecoder::decode`] fails on the whole image.
    pub fn measure(&mut self, bytes: &[u8], with_sharpness: bool) -> Result<Signals> {
        let (size, divisor, orientation) = self.decode(bytes)?;
        let extent = [size.width, size.height].map(|side| f64::from(side) / f64::from(divisor));
        let thumbnail = resize(&mut self.resizer, &self.luma, extent, phash::SIZE, &mut self.reduced);
        let phash = phash::of(thumbnail, Turn::from(orientation));
        let seen = size.fitted(sharpness::SIDE);
        let pixels = resize(&mut self.resizer, &self.luma, extent, seen, &mut self.reduced);
        Ok(Signals {
            phash,
            brightness: mean(pixels) / 255.0,
            sharpness: with_sharpness.then(|| sharpness::of(pixels, seen)),
        })
    }

    /// Fills `luma`. Gives the image's stored size, by how much that was divided, and the turn that is still to do.
    fn decode(&mut self, bytes: &[u8]) -> Result<(Size, u32, Orientation)> {
        if bytes.starts_with(&[0xff, 0xd8])
            && let Ok(file) = Jpeg::parse(bytes)
            && file.has_luma()
            && file.size.within_limit()?.pixels() > 0
        {
            let divisor = divisor(file.size);
            file.decode_luma(divisor, &mut self.luma)?;
            return Ok((file.size, divisor, file.orientation));
        }
        let options = ImageOptions { mode: Mode::Gray, ..ImageOptions::default() };
        let picture = self.decoder.decode(bytes, &options, Random::new(0))?;
        let size = picture.size();
        picture.store(self.luma.reshape(size, 1));
        Ok((size, 1, Orientation::NoTransforms))
    }
}

/// How far a JPEG may be reduced while it is decoded.
fn divisor(Size { width, height }: Size) -> u32 {
    let leaves_enough = |divisor: &u32| {
        width.max(height) / divisor >= sharpness::SIDE && width.min(height) / divisor >= phash::SIZE.width
    };
    [8, 4, 2].into_iter().find(leaves_enough).unwrap_or(1)
}

/// `extent` is the picture's width and height in `luma`, whose last column and row may be only partly covered.
fn resize<'a>(resizer: &mut Resizer, luma: &Raster, extent: [f64; 2], size: Size, target: &'a mut Raster) -> &'a [u8] {
    const SIZED: &str = "a raster's buffer fits its size";
    let source = TypedImageRef::<U8>::from_buffer(luma.size.width, luma.size.height, luma.pixels()).expect(SIZED);
    let mut output = TypedImage::<U8>::from_buffer(size.width, size.height, target.reshape(size, 1)).expect(SIZED);
    let lanczos = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Lanczos3));
    resizer.resize_typed(&source, &mut output, &lanczos.crop(0.0, 0.0, extent[0], extent[1])).expect(SIZED);
    target.pixels()
}

fn mean(pixels: &[u8]) -> f64 {
    let sum = |run: &[u8]| u64::from(run.iter().map(|&pixel| u32::from(pixel)).sum::<u32>());
    pixels.chunks(1 << 16).map(sum).sum::<u64>() as f64 / pixels.len() as f64
}
