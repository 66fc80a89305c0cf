use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3, U8x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

use super::raster::{Raster, View};
use super::{Filter, ImageOptions, Region, Size};

pub(super) fn resize(
    resizer: &mut Resizer,
    source: View<'_>,
    region: Region,
    output: Size,
    options: &ImageOptions,
    target: &mut Raster,
) {
    let resize = match source.channels {
        1 => resize_as::<U8>,
        3 => resize_as::<U8x3>,
        _ => resize_as::<U8x4>,
    };
    resize(resizer, source, region, output, options, target.reshape(output, source.channels));
}

fn resize_as<P: PixelTrait>(
    resizer: &mut Resizer,
    source: View<'_>,
    region: Region,
    output: Size,
    options: &ImageOptions,
    target: &mut [u8],
) {
    const SIZED: &str = "a raster's buffer and its support fit its size";
    let (columns, rows) = region.support(source.size, output, options.reach());
    let (width, height) = (columns.end - columns.start, rows.end - rows.start);
    let whole = TypedImageRef::<P>::from_buffer(source.size.width, source.size.height, source.pixels).expect(SIZED);
    let view = TypedCroppedImage::new(whole, columns.start, rows.start, width, height).expect(SIZED);
    let mut target = TypedImage::<P>::from_buffer(output.width, output.height, target).expect(SIZED);

    let algorithm = match options.filter {
        Filter::Nearest => ResizeAlg::Nearest,
        Filter::Bilinear => ResizeAlg::Convolution(FilterType::Bilinear),
        Filter::Bicubic => ResizeAlg::Convolution(FilterType::CatmullRom),
    };
    let region = region.relative_to(columns.start, rows.start);
    let (region_width, region_height) = (fit(region.left, region.width, width), fit(region.top, region.height, height));
    let settings = ResizeOptions::new().resize_alg(algorithm).use_alpha(false).crop(
        region.left,
        region.top,
        region_width,
        region_height,
    );
    resizer.resize_typed(&view, &mut target, &settings).expect(SIZED);
}

/// Rounding can leave a region's far edge a hair outside the image, which the resizer refuses.
fn fit(start: f64, length: f64, limit: u32) -> f64 {
    if start + length <= f64::from(limit) { length } else { (f64::from(limit) - start) * (1.0 - 1e-9) }
}
