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

/// The size and the channels of an array that is an image.
pub(super) fn shape_of(header: &Header) -> Option<(Size, usize)> {
    let (height, width, channels) = match header.shape[..] {
        _ if header.element != Element::U8 || header.is_fortran_order => return None,
        [height, width] => (height, width, 1),
        [height, width, channels @ (1 | 3 | 4)] => (height, width, channels),
        _ => return None,
    };
    let side = |length: usize| u32::try_from(length).unwrap_or(u32::MAX);
    Some((Size { width: side(width), height: side(height) }, channels))
}

impl PixelRows {
    pub fn choose(header: &Header, options: &ImageOptions, framing: Framing) -> Result<Self> {
        let is_mask = options.mode == Mode::Index;
        let Some((whole, channels)) = shape_of(header).filter(|&(_, channels)| channels == 1 || !is_mask) else {
            let wanted = if is_mask { "" } else { ", with 1, 3 or 4 channels last" };
            return Err(DecodeError::new(format!(
                "a .npy image must be uint8 in C order, of height by width{wanted}; this is '{}' of shape {:?}, which \
                 fs.Array() can load",
                header.element.code(),
                header.shape
            )));
        };
        let plan = Plan::new(whole, Orientation::NoTransforms, options, framing)?;
        let (_, rows) = plan.stored_region.support(whole, plan.stored_output, options.reach());
        Ok(Self {
            region: plan.stored_region.relative_to(0, rows.start),
            size: Size { height: rows.end - rows.start, ..whole },
            start: header.data_offset + rows.start as usize * whole.width as usize * channels,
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
