use super::Size;

/// A buffer that grew past this for one large image is let go when a smaller one comes.
const KEPT_BYTES: usize = 64 << 20;

/// Interleaved 8-bit pixels: grey, RGB or RGBA.
#[derive(Default)]
pub(super) struct Raster {
    pub size: Size,
    pub channels: usize,
    buffer: Vec<u8>,
}

/// The same, borrowed.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub size: Size,
    pub channels: usize,
    pub pixels: &'a [u8],
}

impl Raster {
    pub fn view(&self) -> View<'_> {
        View { size: self.size, channels: self.channels, pixels: self.pixels() }
    }

    /// Takes a new shape, and lends the pixels for the caller to fill. They hold old content until then.
    pub fn reshape(&mut self, size: Size, channels: usize) -> &mut [u8] {
        let length = size.pixels() * channels;
        if self.buffer.len() < length || self.buffer.len() > KEPT_BYTES.max(2 * length) {
            self.buffer = vec![0; length];
        }
        (self.size, self.channels) = (size, channels);
        &mut self.buffer[..length]
    }

    pub fn pixels(&self) -> &[u8] {
        &self.buffer[..self.size.pixels() * self.channels]
    }

    pub fn pixels_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.size.pixels() * self.channels]
    }

    pub fn transpose_into(&self, target: &mut Self) {
        let turned = target.reshape(Size { width: self.size.height, height: self.size.width }, self.channels);
        match self.channels {
            1 => transpose::<1>(self.pixels(), self.size, turned),
            3 => transpose::<3>(self.pixels(), self.size, turned),
            _ => transpose::<4>(self.pixels(), self.size, turned),
        }
    }
}

fn transpose<const CHANNELS: usize>(source: &[u8], size: Size, target: &mut [u8]) {
    let (source, target) = (source.as_chunks::<CHANNELS>().0, target.as_chunks_mut::<CHANNELS>().0);
    for (x, row) in target.chunks_exact_mut(size.height as usize).enumerate() {
        row.iter_mut().zip(source[x..].iter().step_by(size.width as usize)).for_each(|(to, from)| *to = *from);
    }
}

/// A sample of `bits` bits, scaled to the full range of a byte.
pub(super) fn to_byte(sample: u16, bits: u32) -> u8 {
    let max = (1u32 << bits) - 1;
    ((u32::from(sample).min(max) * 255 + max / 2) / max) as u8
}
