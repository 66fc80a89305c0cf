//! An image within a given side: as pixels, or encoded again.

use std::borrow::Cow;
use std::io::Cursor;

use super::{Filter, ImageDecoder, ImageOptions, Layout, Mode, Size, encode, info};
use crate::{Random, Result};

impl Size {
    /// Keeps the aspect as nearly as whole pixels can, and never enlarges.
    pub fn fitted(self, max_side: u32) -> Self {
        let longer = u64::from(self.width.max(self.height));
        let scaled = |side: u32| ((u64::from(side) * longer.min(max_side.into()) + longer / 2) / longer).max(1) as u32;
        Self { width: scaled(self.width), height: scaled(self.height) }
    }

    /// The size that [`ImageDecoder::decode_fitted`] gives, if the image decodes.
    pub fn expected(image: &[u8], max_side: u32) -> Self {
        let declared = info(Cursor::new(image)).and_then(|info| info.size.within_limit().ok());
        declared.map_or(Self { width: 1, height: 1 }, |size| size.fitted(max_side))
    }
}

impl ImageDecoder {
    /// Upright pixels with the channels last, after what `prefix` gives for their size.
    pub fn decode_fitted(
        &mut self,
        image: &[u8],
        max_side: u32,
        (mode, filter): (Mode, Filter),
        prefix: impl Fn(Size) -> Vec<u8>,
    ) -> Result<(Vec<u8>, Size)> {
        // The decoder wants the output's size up front, to reduce a JPEG early. Only it knows the image's size for sure.
        let mut size = Size::expected(image, max_side);
        loop {
            let layout = Layout::ChannelsLast;
            let options = ImageOptions { size: Some(size), mode, filter, layout, ..ImageOptions::default() };
            let picture = self.decode(image, &options, Random::new(0))?;
            let right = picture.frame.image.fitted(max_side);
            if std::mem::replace(&mut size, right) == right {
                let mut bytes = prefix(size);
                let start = bytes.len();
                bytes.resize(start + options.bytes(size), 0);
                picture.store(&mut bytes[start..]);
                return Ok((bytes, size));
            }
        }
    }

    /// A JPEG for a lossy photo, and else a PNG. A JPEG, PNG or WebP that fits is only checked, so it loses nothing.
    pub fn reduce<'a>(&mut self, image: &'a [u8], max_side: u32) -> Result<Cow<'a, [u8]>> {
        let header = info(Cursor::new(image));
        let (format, channels) = header.map_or(("", 3), |info| (info.format, info.channels));
        let mode = match channels {
            1 => Mode::Gray,
            2 | 4 if format != "jpeg" => Mode::Rgba,
            _ => Mode::Rgb,
        };
        let (pixels, size) = self.decode_fitted(image, max_side, (mode, Filter::Bicubic), |_| Vec::new())?;
        Ok(match format {
            "jpeg" | "png" | "webp" if header.is_some_and(|info| info.size == size) => image.into(),
            "jpeg" | "webp" if mode != Mode::Rgba => encode::jpeg(&pixels, size, mode)?.into(),
            _ => encode::png(&pixels, size, mode)?.into(),
        })
    }
}
