//! A JPEG's brightness alone, which spares the library all work on colour but the entropy decoding.

use super::turbo::{Format, Turbo};
use super::{Jpeg, LumaReader};
use crate::Result;
use crate::image::raster::Raster;

impl Jpeg<'_> {
    /// Whether the functions below take it.
    pub fn has_luma(&self) -> bool {
        self.bits == 8 && !self.is_lossless && Turbo::open(&self.stream, self.size).is_ok_and(|turbo| turbo.has_luma())
    }

    /// The quick way, for a plain and sound file: see [`LumaReader::read`].
    pub fn read_luma(&self, reader: &mut LumaReader, coarse: &mut Raster, fine: Option<(u32, &mut Raster)>) -> bool {
        reader.read(&self.stream, self.size, coarse, fine).is_some()
    }

    /// Decodes the whole image, with each side divided by 1, 2, 4 or 8.
    pub fn decode_luma(&self, divisor: u32, raster: &mut Raster) -> Result<()> {
        let mut turbo = Turbo::open(&self.stream, self.size)?;
        let size = turbo.shrink(divisor)?;
        turbo.decompress(Format::Gray, self.bits, raster.reshape(size, 1))
    }
}
