//! Images that were decoded once and stored as `.npy` arrays. A crop needs only its own rows of one.

use std::ops::Range;

use image::metadata::Orientation;

use super::framing::{Framing, Plan};
use super::raster::View;
use super::{ImageOptions, Mode, Region, Size};
use crate::npy::{Element, Header};
use crate::{DecodeError, Result};

/// The crop of an array, chosen from its header alone.
pub struct PixelRows {
    pub(super) plan: Plan,
    /// Where the crop lies within the rows.
    pub(super) region: Region,
    size: Size,
    channels: usize,
    start: usize,
}

impl PixelRows {
    pub fn choose(header: &Header, options: &ImageOptions, framing: Framing) -> Result<Self> {
        let (height, width, channels) = match (&header.shape[..], header.element, header.is_fortran_order) {
            (&[height, width] | &[height, width, 1], Element::U8, false) => (height, width, 1),
            (&[height, width, channels @ (3 | 4)], Element::U8, false) if options.mode != Mode::Index => {
                (height, width, channels)
            }
            (shape, element, _) => {
                let wanted = if options.mode == Mode::Index { "" } else { ", with 1, 3 or 4 channels last" };
                return Err(DecodeError::new(format!(
                    "a .npy image must be uint8 in C order, of height by width{wanted}; this is '{}' of shape \
                     {shape:?}, which fs.Array() can load",
                    element.code()
                )));
            }
        };
        let side = |length: usize| u32::try_from(length).unwrap_or(u32::MAX);
        let whole = Size { width: side(width), height: side(height) };
        let plan = Plan::new(whole, Orientation::NoTransforms, options, framing)?;
        let (_, rows) = plan.stored_region.support(whole, plan.stored_output, options.reach());
        Ok(Self {
            region: plan.stored_region.relative_to(0, rows.start),
            size: Size { height: rows.end - rows.start, ..whole },
            start: header.data_offset + rows.start as usize * width * channels,
            channels,
            plan,
        })
    }

    /// Where the rows lie in the blob.
    pub fn bytes(&self) -> Range<usize> {
        self.start..self.start + self.size.pixels() * self.channels
    }

    pub(super) fn view<'a>(&self, pixels: &'a [u8]) -> View<'a> {
        assert_eq!(pixels.len(), self.bytes().len());
        View { size: self.size, channels: self.channels, pixels }
    }
}
