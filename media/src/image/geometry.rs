//! Which part of an image becomes the output. The rules are torchvision's, down to its rounding.

use std::ops::Range;

use image::metadata::Orientation;

use super::{Crop, ImageOptions, MAX_PIXELS};
use crate::{DecodeError, Random, Result};

/// Resizing takes room for each pixel of a side, however thin the image is.
const MAX_SIDE: u32 = 1 << 18;

const RANDOM_CROP_TRIES: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn pixels(self) -> usize {
        self.width as usize * self.height as usize
    }

    pub(super) fn within_limit(self) -> Result<Self> {
        let Self { width, height } = self;
        if self.pixels() as u64 > MAX_PIXELS {
            return Err(DecodeError::new(format!("{width} x {height} is over the limit of {MAX_PIXELS} pixels")));
        }
        if width.max(height) > MAX_SIDE {
            return Err(DecodeError::new(format!("{width} x {height} is over the limit of {MAX_SIDE} pixels a side")));
        }
        Ok(self)
    }
}

/// A box in pixels. It stays fractional, because rounding it after a scaled decode would shift the picture.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Region {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Region {
    pub(super) fn whole(size: Size) -> Self {
        Self { left: 0.0, top: 0.0, width: size.width.into(), height: size.height.into() }
    }

    pub(super) fn shrunk(self, divisor: u32) -> Self {
        let by = f64::from(divisor);
        Self { left: self.left / by, top: self.top / by, width: self.width / by, height: self.height / by }
    }

    pub(super) fn relative_to(self, left: u32, top: u32) -> Self {
        Self { left: self.left - f64::from(left), top: self.top - f64::from(top), ..self }
    }

    /// The columns and rows of an image of `size` that resizing this region to `output` reads.
    pub(super) fn support(self, size: Size, output: Size, reach: f64) -> (Range<u32>, Range<u32>) {
        let along = |start: f64, length: f64, output: u32, limit: u32| {
            let margin = reach * (length / f64::from(output)).max(1.0);
            let first = ((start - margin).floor() as u32).min(limit - 1);
            first..((start + length + margin).ceil() as u32).clamp(first + 1, limit)
        };
        (
            along(self.left, self.width, output.width, size.width),
            along(self.top, self.height, output.height, size.height),
        )
    }
}

/// How stored pixels become upright: transpose, and then mirror.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub transpose: bool,
    pub mirror_x: bool,
    pub mirror_y: bool,
}

impl From<Orientation> for Turn {
    fn from(orientation: Orientation) -> Self {
        let exif = orientation.to_exif();
        Self { transpose: exif >= 5, mirror_x: matches!(exif, 2 | 3 | 6 | 7), mirror_y: matches!(exif, 3 | 4 | 7 | 8) }
    }
}

impl Turn {
    /// From stored to upright, or back.
    pub fn size(self, size: Size) -> Size {
        if self.transpose { Size { width: size.height, height: size.width } } else { size }
    }

    pub fn stored_region(self, region: Region, upright: Size) -> Region {
        let Region { mut left, mut top, width, height } = region;
        if self.mirror_x {
            left = (f64::from(upright.width) - left - width).max(0.0);
        }
        if self.mirror_y {
            top = (f64::from(upright.height) - top - height).max(0.0);
        }
        if self.transpose {
            Region { left: top, top: left, width: height, height: width }
        } else {
            Region { left, top, width, height }
        }
    }
}

pub(super) fn choose_region(image: Size, options: &ImageOptions, random: &mut Random) -> Region {
    match (options.crop, options.size) {
        (Crop::Center { short_side }, Some(output)) => center(image, output, short_side),
        (Crop::Random { scale, ratio }, Some(_)) => random_region(image, scale, ratio, random),
        _ => Region::whole(image),
    }
}

fn center(image: Size, output: Size, short_side: Option<u32>) -> Region {
    let (width, height) = (u64::from(image.width), u64::from(image.height));
    let (output_width, output_height) = (u64::from(output.width), u64::from(output.height));
    let (times, over) = match short_side {
        Some(side) => (u64::from(side), width.min(height)),
        None if output_width * height >= output_height * width => (output_width, width),
        None => (output_height, height),
    };
    let along = |length: u64, output: u64| {
        let resized = (length * times / over).max(output) as f64;
        let step = length as f64 / resized;
        (((resized - output as f64) / 2.0).round_ties_even() * step, output as f64 * step)
    };
    let ((left, width), (top, height)) = (along(width, output_width), along(height, output_height));
    Region { left, top, width, height }
}

fn random_region(image: Size, scale: (f64, f64), ratio: (f64, f64), random: &mut Random) -> Region {
    let whole = Region::whole(image);
    for _ in 0..RANDOM_CROP_TRIES {
        let area = whole.width * whole.height * random.between(scale.0, scale.1);
        let aspect = random.between(ratio.0.ln(), ratio.1.ln()).exp();
        let (width, height) = ((area * aspect).sqrt().round_ties_even(), (area / aspect).sqrt().round_ties_even());
        if (1.0..=whole.width).contains(&width) && (1.0..=whole.height).contains(&height) {
            let top = random.below((whole.height - height) as u64 + 1) as f64;
            let left = random.below((whole.width - width) as u64 + 1) as f64;
            return Region { left, top, width, height };
        }
    }
    let width = (whole.height * ratio.1).round_ties_even().clamp(1.0, whole.width);
    let height = (whole.width / ratio.0).round_ties_even().clamp(1.0, whole.height);
    Region { left: ((whole.width - width) / 2.0).floor(), top: ((whole.height - height) / 2.0).floor(), width, height }
}
