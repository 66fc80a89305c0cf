//! Pixels that another decoder made, such as a video's frames.

use image::metadata::Orientation;

use super::framing::Plan;
use super::raster::View;
use super::{Framing, ImageDecoder, ImageOptions, Picture, Size};
use crate::Result;

impl ImageDecoder {
    /// Crops, resizes and turns interleaved RGB, as if it had been an image.
    pub(crate) fn frame_rgb<'a>(
        &'a mut self,
        pixels: &[u8],
        size: Size,
        orientation: Orientation,
        options: &'a ImageOptions,
        framing: Framing,
    ) -> Result<Picture<'a>> {
        let plan = Plan::new(size, orientation, options, framing)?;
        Ok(self.finish(Some(View { size, channels: 3, pixels }), &plan, plan.stored_region, options))
    }
}
