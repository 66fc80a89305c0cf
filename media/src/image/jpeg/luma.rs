//! A JPEG's brightness alone, which spares the library all work on colour but the entropy decoding.

use super::Jpeg;
use super::turbo::{Format, Turbo};
use crate::Result;
use crate::image::raster::Raster;

impl Jpeg<'_> {
    /// Whether [`Self::decode_luma`] takes it.
    pub fn has_luma(&self) -> bool {
        matches!(self.components, 1 | 3) && self.bits == 8 && !self.is_lossless
    }

    /// Decodes the whole image, with each side divided by 1, 2, 4 or 8.
    pub fn decode_luma(&self, divisor: u32, raster: &mut Raster) -> Result<()> {
        let mut turbo = Turbo::open(&self.stream, self.size)?;
        let size = turbo.shrink(divisor)?;
        turbo.decompress(Format::Gray, self.bits, raster.reshape(size, 1))
    }
}
