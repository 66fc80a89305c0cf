use super::Size;

#[derive(Clone, Debug, Default)]
pub struct ImageOptions {
    /// `None` keeps each image's own size.
    pub size: Option<Size>,
    pub crop: Crop,
    /// Mirrors half of the images.
    pub flip: bool,
    pub mode: Mode,
    pub layout: Layout,
    pub filter: Filter,
    /// With this the output is float32, and else uint8.
    pub normalize: Option<Normalize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Crop {
    #[default]
    Whole,
    /// Resizes the short side, by default just enough to cover the output, and takes the middle.
    Center { short_side: Option<u32> },
    /// Bounds on the share of the area, and on width over height.
    Random { scale: (f64, f64), ratio: (f64, f64) },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    Gray,
    #[default]
    Rgb,
    Rgba,
    /// A mask's class numbers, as int64 with no channel axis. It goes with `Filter::Nearest`.
    Index,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    ChannelsFirst,
    ChannelsLast,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    Nearest,
    #[default]
    Bilinear,
    Bicubic,
}

/// One entry per channel, for values from 0 to 1.
#[derive(Clone, Debug)]
pub struct Normalize {
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
}

impl Mode {
    pub fn channels(self) -> usize {
        match self {
            Self::Gray | Self::Index => 1,
            Self::Rgb => 3,
            Self::Rgba => 4,
        }
    }
}

impl ImageOptions {
    pub fn shape(&self, size: Size) -> Vec<usize> {
        let (channels, height, width) = (self.mode.channels(), size.height as usize, size.width as usize);
        match self.layout {
            _ if self.mode == Mode::Index => vec![height, width],
            Layout::ChannelsFirst => vec![channels, height, width],
            Layout::ChannelsLast => vec![height, width, channels],
        }
    }

    /// The size of one output tensor.
    pub fn bytes(&self, size: Size) -> usize {
        let element = match (self.mode, &self.normalize) {
            (Mode::Index, _) => size_of::<i64>(),
            (_, Some(_)) => size_of::<f32>(),
            (_, None) => 1,
        };
        size.pixels() * self.mode.channels() * element
    }

    /// How many output pixels beyond the region the filter reads. A centre crop is taken after resizing, so the filter
    /// sees past its edges; a random crop is taken before.
    pub(super) fn reach(&self) -> f64 {
        match (self.crop, self.filter) {
            (Crop::Center { .. }, Filter::Bilinear) => 1.0,
            (Crop::Center { .. }, Filter::Bicubic) => 2.0,
            _ => 0.0,
        }
    }
}
