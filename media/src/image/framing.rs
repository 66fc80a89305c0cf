//! Choosing an image's crop and flip, once its size is known.

use image::metadata::Orientation;

use super::geometry::{Turn, choose_region};
use super::{ImageOptions, Region, Size};
use crate::{DecodeError, Random, Result};

/// What was shown of an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    /// The whole upright image, and the part of it in the output.
    pub image: Size,
    pub region: Region,
    pub flipped: bool,
}

/// What decides the crop and the flip.
#[derive(Clone, Copy, Debug)]
pub enum Framing {
    Drawn(Random),
    /// The same part of the scene as in another image, which may have another resolution.
    Like(Frame),
}

impl From<Random> for Framing {
    fn from(random: Random) -> Self {
        Self::Drawn(random)
    }
}

impl Framing {
    fn frame(self, image: Size, options: &ImageOptions) -> Frame {
        match self {
            Self::Drawn(mut random) => {
                let flipped = random.bits() & 1 == 1 && options.flip;
                Frame { image, flipped, region: choose_region(image, options, &mut random) }
            }
            Self::Like(Frame { image: other, region, flipped }) => {
                let across = |length: f64| length * f64::from(image.width) / f64::from(other.width);
                let down = |length: f64| length * f64::from(image.height) / f64::from(other.height);
                let Region { left, top, width, height } = region;
                let region = Region { left: across(left), top: down(top), width: across(width), height: down(height) };
                Frame { image, region, flipped }
            }
        }
    }
}

/// What to make of one image.
pub(super) struct Plan {
    pub frame: Frame,
    pub turn: Turn,
    /// The region and the output size, as the file stores the image.
    pub stored_region: Region,
    pub stored_output: Size,
}

impl Plan {
    pub fn new(stored: Size, orientation: Orientation, options: &ImageOptions, framing: Framing) -> Result<Self> {
        let Size { width, height } = stored.within_limit()?;
        if width == 0 || height == 0 {
            return Err(DecodeError::new("the image has no pixels"));
        }
        let turn = Turn::from(orientation);
        let frame = framing.frame(turn.size(stored), options);
        let stored_output = turn.size(options.size.unwrap_or(frame.image));
        Ok(Self { frame, turn, stored_region: turn.stored_region(frame.region, frame.image), stored_output })
    }
}
