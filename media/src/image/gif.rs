//! A GIF's first frame. Around a frame that is smaller than the canvas, it has the colour that Pillow gives it.

use gif::{ColorOutput, DecodeOptions, MemoryLimit};
use image::metadata::Orientation;

use super::raster::Raster;
use super::{MAX_PIXELS, Size};
use crate::{DecodeError, Result};

pub(super) fn decode(bytes: &[u8], raster: &mut Raster) -> Result<Orientation> {
    decode_as(bytes, raster, |_, color| color)
}

/// `pick` makes a pixel of its place in the palette and its colour.
pub(super) fn decode_as<const CHANNELS: usize>(
    bytes: &[u8],
    raster: &mut Raster,
    pick: impl Fn(u8, [u8; 4]) -> [u8; CHANNELS],
) -> Result<Orientation> {
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::Indexed);
    options.set_memory_limit(MemoryLimit::Bytes(MAX_PIXELS.try_into().expect("the limit is not zero")));
    let mut decoder = options.read_info(bytes).map_err(DecodeError::new)?;
    let screen = Size { width: decoder.width().into(), height: decoder.height().into() }.within_limit()?;
    let global_palette = decoder.global_palette().unwrap_or_default().to_vec();
    let frame =
        decoder.read_next_frame().map_err(DecodeError::new)?.ok_or_else(|| DecodeError::new("the GIF has no frame"))?;

    let [left, top, width, height] = [frame.left, frame.top, frame.width, frame.height].map(u32::from);
    let size =
        Size { width: screen.width.max(left + width), height: screen.height.max(top + height) }.within_limit()?;
    let palette = frame.palette.as_ref().unwrap_or(&global_palette).as_chunks().0;
    let color = |index: u8| {
        let [red, green, blue] = palette.get(usize::from(index)).copied().unwrap_or_default();
        pick(index, [red, green, blue, if Some(index) == frame.transparent { 0 } else { 255 }])
    };
    let pixels = raster.reshape(size, CHANNELS).as_chunks_mut().0;
    pixels.fill(color(frame.transparent.unwrap_or(0)));
    for (y, indices) in (top..).zip(frame.buffer.chunks_exact(width.max(1) as usize)) {
        let row = &mut pixels[(y * size.width + left) as usize..];
        row.iter_mut().zip(indices).for_each(|(pixel, &index)| *pixel = color(index));
    }
    Ok(Orientation::NoTransforms)
}
