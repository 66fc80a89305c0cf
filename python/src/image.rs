use ferrosql_loader::ImageColumn;
use ferrosql_media::image::{Crop, Filter, ImageOptions, Layout, Mode, Normalize, Size};
use pyo3::prelude::*;

/// The attributes of a `ferrosql.Image`, which has checked and normalised them.
#[derive(FromPyObject)]
pub struct Image {
    size: Option<(u32, u32)>,
    crop: Option<String>,
    flip: bool,
    mode: String,
    mean: Option<Vec<f32>>,
    std: Option<Vec<f32>>,
    layout: String,
    resize: Option<u32>,
    scale: (f64, f64),
    ratio: (f64, f64),
    interpolation: String,
    like: Option<String>,
    return_box: bool,
}

impl Image {
    pub fn into_column(self) -> ImageColumn {
        let options = ImageOptions {
            size: self.size.map(|(height, width)| Size { width, height }),
            crop: match self.crop.as_deref() {
                Some("center") => Crop::Center { short_side: self.resize },
                Some("random") => Crop::Random { scale: self.scale, ratio: self.ratio },
                _ => Crop::Whole,
            },
            flip: self.flip,
            mode: match self.mode.as_str() {
                "L" => Mode::Gray,
                "RGBA" => Mode::Rgba,
                "index" => Mode::Index,
                _ => Mode::Rgb,
            },
            layout: if self.layout == "hwc" { Layout::ChannelsLast } else { Layout::ChannelsFirst },
            filter: match self.interpolation.as_str() {
                "nearest" => Filter::Nearest,
                "bicubic" => Filter::Bicubic,
                _ => Filter::Bilinear,
            },
            normalize: self.mean.zip(self.std).map(|(mean, std)| Normalize { mean, std }),
        };
        ImageColumn { options, like: self.like, return_box: self.return_box }
    }
}
