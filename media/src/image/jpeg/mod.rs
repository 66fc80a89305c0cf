//! JPEG through libjpeg-turbo, which is asked for no more rows, columns or resolution than the output needs,
//! and is given no more codes.

mod luma;
mod segments;
mod splice;
mod turbo;

use std::borrow::Cow;

use image::metadata::Orientation;

pub use self::splice::SeekTable;
use self::splice::Wanted;
pub(super) use self::splice::{LumaReader, Splicer};
use self::turbo::{Format, Turbo};
use super::raster::Raster;
use super::{Filter, ImageOptions, Region, Size};
use crate::{DecodeError, Result};

pub(super) struct Jpeg<'a> {
    /// With no stray bytes between the header's segments, and with an end marker.
    stream: Cow<'a, [u8]>,
    pub size: Size,
    pub orientation: Orientation,
    components: u8,
    /// The blocks across and down in the unit that the decoder can skip. More than one means subsampled colour.
    unit: (u32, u32),
    bits: u32,
    is_lossless: bool,
    /// Only decoding it all can tell whether more than the end marker was cut off.
    lacked_end: bool,
}

impl Jpeg<'_> {
    /// Decodes at least `region`, and returns where that now lies in `raster`.
    pub fn decode(
        &self,
        region: Region,
        output: Size,
        options: &ImageOptions,
        splicer: &mut Splicer,
        table: Option<&mut SeekTable>,
        raster: &mut Raster,
    ) -> Result<Region> {
        let format = match self.components {
            1 => Format::Gray,
            // Four bytes a pixel resize as fast as three, and are split into planes faster.
            3 => Format::Rgba,
            4 => Format::Cmyk,
            count => return Err(DecodeError::new(format!("a JPEG with {count} channels is not supported"))),
        };
        let is_plain = self.bits == 8 && !self.is_lossless;
        let (can_crop, is_filtered) = (is_plain && !self.lacked_end, options.filter != Filter::Nearest);
        let divisor = if is_plain && is_filtered { self.divisor(region, output) } else { 1 };
        let reduction = if is_filtered {
            (region.width / f64::from(output.width), region.height / f64::from(output.height))
        } else {
            (1.0, 1.0)
        };
        let mut region = region.shrunk(divisor);

        let (mut stream, mut size) = (&*self.stream, self.size);
        let scaled = Size { width: size.width.div_ceil(divisor), height: size.height.div_ceil(divisor) };
        let (columns, rows) = region.support(scaled, output, options.reach());
        let [columns, rows] = [columns, rows].map(|range| range.start * divisor..range.end * divisor);
        if can_crop
            && let Some(spliced) = splicer.splice(stream, size, &Wanted { columns, rows, divisor, reduction }, table)
        {
            (stream, size) = (spliced.file, spliced.size);
            region = region.relative_to(spliced.origin.0 / divisor, spliced.origin.1 / divisor);
        }

        let mut turbo = Turbo::open(stream, size)?;
        let scaled = turbo.shrink(divisor)?;
        if can_crop {
            let (columns, rows) = region.support(scaled, output, options.reach());
            let left = columns.start - columns.start % (8 * self.unit.0 / divisor);
            if turbo.crop(left..columns.end, rows.clone()) {
                region = region.relative_to(left, rows.start);
            }
        }
        let pixels = raster.reshape(turbo.output_size(), format.channels());
        turbo.decompress(format, self.bits, pixels)?;
        if format == Format::Cmyk {
            pixels.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = rgba_of_inks(*pixel));
        }
        Ok(region)
    }

    /// How far the inverse DCT may reduce the image.
    ///
    /// Its filter lets more fine detail through than an antialiased resize does, so the more detail a photo has, going
    /// by its bits per pixel, the more of the reduction is left to the resize. The figures are fitted to keep every
    /// image's mean difference from Pillow under 5.
    fn divisor(&self, region: Region, output: Size) -> u32 {
        let (across, down) = (region.width / f64::from(output.width), region.height / f64::from(output.height));
        // With less colour, the same detail takes fewer bits.
        let weight = if self.unit == (1, 1) && self.components > 1 { 1.0 } else { 1.5 };
        let bits_per_pixel = weight * 8.0 * self.stream.len() as f64 / self.size.pixels() as f64;
        // Colour that is subsampled one way only is reduced as far as the rest, on top of that.
        let least = if self.unit.0 == self.unit.1 { 1.0 } else { 1.5 };
        let leaves_enough = |&divisor: &u32| {
            let divisor = f64::from(divisor);
            let wanted = (0.82 + 0.05 * bits_per_pixel + 0.04 * divisor).clamp(least, 1.5);
            across.min(down) / divisor >= 0.9 && (across * down).sqrt() / divisor >= wanted
        };
        [8, 4, 2].into_iter().find(leaves_enough).unwrap_or(1)
    }
}

/// JPEG files store inks inverted, as Adobe began to.
fn rgba_of_inks([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 4] {
    let darken = |ink: u8| ((u32::from(ink) * u32::from(black) + 127) / 255) as u8;
    [darken(cyan), darken(magenta), darken(yellow), 255]
}
