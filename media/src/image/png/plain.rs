//! The commonest PNGs, inflated in one call by libdeflate, which is faster than the streaming decoder.
//!
//! Anything unusual or damaged gives `None`, and goes to the `png` crate, which also words the errors.

use libdeflater::Decompressor;

use crate::image::Size;
use crate::image::raster::Raster;

/// Above this, holding the filtered rows beside the pixels costs too much memory.
const MAX_PIXELS: usize = 1 << 22;

#[derive(Default)]
pub(in crate::image) struct PlainPng {
    inflater: Decompressor,
    compressed: Vec<u8>,
    filtered: Vec<u8>,
}

/// Splits off the next chunk's type and data, if its checksum holds.
fn next_chunk<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8; 4], &'a [u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (covered, rest) = rest.split_at_checked(4 + u32::from_be_bytes(*length) as usize)?;
    let (checksum, rest) = rest.split_first_chunk()?;
    *bytes = rest;
    (crc32fast::hash(covered) == u32::from_be_bytes(*checksum)).then(|| covered.split_first_chunk())?
}

impl PlainPng {
    /// Takes 8-bit grey, RGB and RGBA that is not interlaced, animated, keyed or turned.
    pub fn decode(&mut self, bytes: &[u8], raster: &mut Raster) -> Option<()> {
        let mut bytes = bytes.strip_prefix(b"\x89PNG\r\n\x1a\n")?;
        let (b"IHDR", &[w0, w1, w2, w3, h0, h1, h2, h3, 8, color, 0, 0, 0]) = next_chunk(&mut bytes)? else {
            return None;
        };
        let size = Size { width: u32::from_be_bytes([w0, w1, w2, w3]), height: u32::from_be_bytes([h0, h1, h2, h3]) };
        let (channels, unfilter) = match color {
            0 => (1, unfilter::<1> as fn(&[u8], usize, &mut [u8]) -> Option<()>),
            2 => (3, unfilter::<3> as _),
            6 => (4, unfilter::<4> as _),
            _ => return None,
        };
        if !(1..=MAX_PIXELS).contains(&size.pixels()) {
            return None;
        }
        self.compressed.clear();
        loop {
            match next_chunk(&mut bytes)? {
                (b"IDAT", data) => self.compressed.extend_from_slice(data),
                (b"IEND", _) => break,
                (b"tRNS" | b"acTL" | b"eXIf" | [b'A'..=b'Z', ..], _) => return None,
                _ => {}
            }
        }
        let row_bytes = size.width as usize * channels;
        let filtered_bytes = (1 + row_bytes) * size.height as usize;
        // With room to spare at both ends, libdeflate stays in its fast loop to the last byte.
        self.compressed.extend([0; 32]);
        self.filtered.resize(filtered_bytes + 512, 0);
        let inflated = self.inflater.zlib_decompress(&self.compressed, &mut self.filtered).ok()?;
        (inflated == filtered_bytes).then(|| unfilter(&self.filtered, row_bytes, raster.reshape(size, channels)))?
    }
}

fn unfilter<const CHANNELS: usize>(filtered: &[u8], row_bytes: usize, pixels: &mut [u8]) -> Option<()> {
    let zeros = vec![0; row_bytes];
    let mut above = zeros.as_slice();
    for (stored, row) in filtered.chunks_exact(1 + row_bytes).zip(pixels.chunks_exact_mut(row_bytes)) {
        let (filter, stored) = stored.split_first()?;
        match filter {
            0 => row.copy_from_slice(stored),
            1 => predict::<CHANNELS>(stored, above, row, |left, _, _| left),
            2 => row.iter_mut().zip(stored.iter().zip(above)).for_each(|(to, (from, up))| *to = from.wrapping_add(*up)),
            3 => predict::<CHANNELS>(stored, above, row, |left, up, _| (left + up) >> 1),
            4 => predict::<CHANNELS>(stored, above, row, paeth),
            _ => return None,
        }
        above = row;
    }
    Some(())
}

/// Adds to each sample a guess made from its neighbours to the left, above, and above to the left.
#[inline(always)]
fn predict<const CHANNELS: usize>(stored: &[u8], above: &[u8], row: &mut [u8], guess: impl Fn(i32, i32, i32) -> i32) {
    let (mut left, mut corner) = ([0; CHANNELS], [0; CHANNELS]);
    let inputs = stored.as_chunks::<CHANNELS>().0.iter().zip(above.as_chunks::<CHANNELS>().0);
    for (pixel, (stored, above)) in row.as_chunks_mut::<CHANNELS>().0.iter_mut().zip(inputs) {
        for channel in 0..CHANNELS {
            let up = i32::from(above[channel]);
            pixel[channel] = stored[channel].wrapping_add(guess(left[channel], up, corner[channel]) as u8);
            (left[channel], corner[channel]) = (pixel[channel].into(), up);
        }
    }
}

/// The neighbour nearest to `left + up - corner`, in a form with no branch and no absolute values.
#[inline(always)]
fn paeth(left: i32, up: i32, corner: i32) -> i32 {
    let (threshold, low, high) = (3 * corner - up - left, left.min(up), left.max(up));
    let unless_high = std::hint::select_unpredictable(high <= threshold, low, corner);
    std::hint::select_unpredictable(threshold <= low, high, unless_high)
}

#[cfg(test)]
mod tests {
    use png::{BitDepth, ColorType, Encoder, Filter};
    use rand::prelude::*;

    use super::*;

    #[test]
    fn paeth_is_the_predictor_of_the_specification() {
        for (left, up, corner) in (0..1 << 24).step_by(7).map(|bits: i32| (bits & 255, bits >> 8 & 255, bits >> 16)) {
            let nearest = [left, up, corner].into_iter().min_by_key(|value| (left + up - corner - value).abs());
            assert_eq!(Some(paeth(left, up, corner)), nearest);
        }
    }

    #[test]
    fn it_gives_back_what_was_encoded_or_declines() {
        let (mut random, mut decoder, mut raster) = (StdRng::seed_from_u64(1), PlainPng::default(), Raster::default());
        for _ in 0..300 {
            let color = *[ColorType::Grayscale, ColorType::Rgb, ColorType::Rgba].choose(&mut random).unwrap();
            let filters = [Filter::NoFilter, Filter::Sub, Filter::Up, Filter::Avg, Filter::Paeth, Filter::Adaptive];
            let (width, height) = (random.random_range(1..40), random.random_range(1..40));
            let pixels: Vec<u8> = (0..width * height * color.samples()).map(|_| random.random()).collect();
            let mut file = Vec::new();
            let mut encoder = Encoder::new(&mut file, width as u32, height as u32);
            encoder.set_color(color);
            encoder.set_depth(BitDepth::Eight);
            encoder.set_filter(*filters.choose(&mut random).unwrap());
            encoder.write_header().unwrap().write_image_data(&pixels).unwrap();

            assert_eq!(decoder.decode(&file, &mut raster), Some(()));
            assert_eq!(raster.pixels(), pixels);
            let damaged = random.random_range(0..file.len());
            assert_eq!(decoder.decode(&file[..damaged], &mut raster), None);
            file[damaged] ^= 1 << random.random_range(0..8);
            assert_eq!(decoder.decode(&file, &mut raster), None);
        }
    }
}
