//! From an encoded image to a tensor: decode only the crop, resize, turn upright, and store.

mod cpu;
mod encode;
mod framing;
mod geometry;
mod gif;
mod given;
mod index;
mod info;
mod jpeg;
mod options;
mod other;
mod pixels;
mod png;
mod raster;
mod reduce;
mod resize;
mod signals;
mod store;
mod tiff;

use std::panic::{AssertUnwindSafe, catch_unwind};

use image::metadata::Orientation;

use self::framing::Plan;
pub use self::framing::{Frame, Framing};
pub(crate) use self::geometry::Turn;
pub use self::geometry::{Region, Size};
pub use self::info::{ImageInfo, info};
pub use self::jpeg::SeekTable;
pub use self::options::{Crop, Filter, ImageOptions, Layout, Mode, Normalize};
pub use self::pixels::PixelRows;
use self::raster::{Raster, View};
pub use self::signals::{SignalMeter, Signals};
pub use self::store::Picture;
use crate::{DecodeError, Result, npy};

/// About 16,000 by 16,000. An image that declares more is refused before anything is allocated for it.
pub const MAX_PIXELS: u64 = 1 << 28;

/// The libraries panic on some damage.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(DecodeError::new("the image is damaged")))
}

/// Holds the buffers that one thread reuses from image to image.
#[derive(Default)]
pub struct ImageDecoder {
    decoded: Raster,
    resized: Raster,
    turned: Raster,
    unconverted: Vec<u8>,
    plain_png: png::PlainPng,
    splicer: jpeg::Splicer,
    resizer: fast_image_resize::Resizer,
}

impl ImageDecoder {
    /// Goes by the content, never by a name. `framing` alone decides the crop and the flip.
    pub fn decode<'a>(
        &'a mut self,
        bytes: &[u8],
        options: &'a ImageOptions,
        framing: impl Into<Framing>,
    ) -> Result<Picture<'a>> {
        self.decode_with(bytes, options, framing.into(), None)
    }

    /// The same pixels, for an image that will be decoded again with the same `table`.
    pub fn decode_with<'a>(
        &'a mut self,
        bytes: &[u8],
        options: &'a ImageOptions,
        framing: Framing,
        table: Option<&mut SeekTable>,
    ) -> Result<Picture<'a>> {
        let is_mask = options.mode == Mode::Index;
        if bytes.starts_with(npy::MAGIC) {
            let rows = PixelRows::choose(&npy::Header::parse(bytes)?.0, options, framing)?;
            return Ok(self.decode_rows(&rows, &bytes[rows.bytes()], options));
        }
        if bytes.starts_with(&[0xff, 0xd8]) {
            let file = jpeg::Jpeg::parse(bytes)?;
            let plan = Plan::new(file.size, file.orientation, options, framing)?;
            let region = file.decode(
                plan.stored_region,
                plan.stored_output,
                options,
                &mut self.splicer,
                table,
                &mut self.decoded,
            )?;
            if is_mask && self.decoded.channels > 1 {
                return Err(DecodeError::new("mode=\"index\" needs a palette or grey image, not a colour JPEG"));
            }
            return Ok(self.finish(None, &plan, region, options));
        }
        let decode = match bytes.first_chunk() {
            _ if is_mask => index::decode,
            Some(b"\x89PNG") => png::decode,
            Some(b"GIF8") => gif::decode,
            Some(b"II*\0" | b"MM\0*") => tiff::decode,
            _ => other::decode,
        };
        let is_plain = !is_mask && self.plain_png.decode(bytes, &mut self.decoded).is_some();
        let orientation =
            if is_plain { Orientation::NoTransforms } else { guarded(|| decode(bytes, &mut self.decoded))? };
        let plan = Plan::new(self.decoded.size, orientation, options, framing)?;
        Ok(self.finish(None, &plan, plan.stored_region, options))
    }

    /// Crops and resizes stored pixels. `bytes` are those at [`PixelRows::bytes`].
    pub fn decode_rows<'a>(&'a mut self, rows: &PixelRows, bytes: &[u8], options: &'a ImageOptions) -> Picture<'a> {
        self.finish(Some(rows.view(bytes)), &rows.plan, rows.region, options)
    }

    /// Resizes `region` of the given pixels, or else of those just decoded, and turns it upright.
    fn finish<'a>(
        &'a mut self,
        given: Option<View<'_>>,
        plan: &Plan,
        region: Region,
        options: &'a ImageOptions,
    ) -> Picture<'a> {
        let source = given.unwrap_or(self.decoded.view());
        let mut raster = &self.decoded;
        if source.size != plan.stored_output || region != Region::whole(source.size) {
            resize::resize(&mut self.resizer, source, region, plan.stored_output, options, &mut self.resized);
            raster = &self.resized;
        } else if given.is_some() {
            self.resized.reshape(source.size, source.channels).copy_from_slice(source.pixels);
            raster = &self.resized;
        }
        let mut turn = plan.turn;
        turn.mirror_x ^= plan.frame.flipped;
        if turn.transpose {
            raster.transpose_into(&mut self.turned);
            raster = &self.turned;
        }
        Picture { raster, turn, options, scratch: &mut self.unconverted, frame: plan.frame }
    }
}
