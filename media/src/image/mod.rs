//! From an encoded image to a tensor: decode only the crop, resize, turn upright, and store.

mod geometry;
mod gif;
mod jpeg;
mod options;
mod other;
mod png;
mod raster;
mod resize;
mod store;
mod tiff;

use image::metadata::Orientation;

pub use self::geometry::{Region, Size};
use self::geometry::{Turn, choose_region};
pub use self::options::{Crop, Filter, ImageOptions, Layout, Mode, Normalize};
use self::raster::Raster;
pub use self::store::Picture;
use crate::{DecodeError, Random, Result};

/// About 16,000 by 16,000. An image that declares more is refused before anything is allocated for it.
pub const MAX_PIXELS: u64 = 1 << 28;

/// Holds the buffers that one thread reuses from image to image.
#[derive(Default)]
pub struct ImageDecoder {
    decoded: Raster,
    resized: Raster,
    turned: Raster,
    bytes_before_scaling: Vec<u8>,
    plain_png: png::PlainPng,
    resizer: fast_image_resize::Resizer,
}

/// What to make of one image, once its header has been read.
struct Plan {
    /// In upright pixels.
    region: Region,
    turn: Turn,
    /// The region and the output size, as the file stores the image.
    stored_region: Region,
    stored_output: Size,
}

impl Plan {
    fn new(stored: Size, orientation: Orientation, options: &ImageOptions, random: &mut Random) -> Result<Self> {
        let Size { width, height } = stored.within_limit()?;
        if width == 0 || height == 0 {
            return Err(DecodeError::new("the image has no pixels"));
        }
        let turn = Turn::from(orientation);
        let upright = turn.size(stored);
        let region = choose_region(upright, options, random);
        let stored_output = turn.size(options.size.unwrap_or(upright));
        Ok(Self { region, turn, stored_region: turn.stored_region(region, upright), stored_output })
    }
}

impl ImageDecoder {
    /// Goes by the content, never by a name. `random` alone decides the crop and the flip.
    pub fn decode<'a>(
        &'a mut self,
        bytes: &[u8],
        options: &'a ImageOptions,
        mut random: Random,
    ) -> Result<Picture<'a>> {
        let flipped = random.bits() & 1 == 1 && options.flip;
        let mut plan = |size, orientation| Plan::new(size, orientation, options, &mut random);
        let (plan, region) = if bytes.starts_with(&[0xff, 0xd8]) {
            let file = jpeg::Jpeg::parse(bytes)?;
            let plan = plan(file.size, file.orientation)?;
            let region = file.decode(plan.stored_region, plan.stored_output, options, &mut self.decoded)?;
            (plan, region)
        } else {
            let decode = match bytes.first_chunk() {
                Some(b"\x89PNG") => png::decode,
                Some(b"GIF8") => gif::decode,
                Some(b"II*\0" | b"MM\0*") => tiff::decode,
                _ => other::decode,
            };
            let orientation = match self.plain_png.decode(bytes, &mut self.decoded) {
                Some(()) => Orientation::NoTransforms,
                None => decode(bytes, &mut self.decoded)?,
            };
            let plan = plan(self.decoded.size, orientation)?;
            let region = plan.stored_region;
            (plan, region)
        };

        let mut raster = &self.decoded;
        if raster.size != plan.stored_output || region != Region::whole(raster.size) {
            resize::resize(&mut self.resizer, raster, region, plan.stored_output, options, &mut self.resized);
            raster = &self.resized;
        }
        let mut turn = plan.turn;
        turn.mirror_x ^= flipped;
        if turn.transpose {
            raster.transpose_into(&mut self.turned);
            raster = &self.turned;
        }
        Ok(Picture { raster, turn, options, scratch: &mut self.bytes_before_scaling, region: plan.region, flipped })
    }
}
