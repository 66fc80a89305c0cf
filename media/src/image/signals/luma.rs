//! Resizing an image's luma, with the filter that Pillow calls `LANCZOS`.

use std::f64::consts::PI;
use std::sync::LazyLock;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8;
use fast_image_resize::{Filter, FilterType, ResizeAlg, ResizeOptions, Resizer};

use crate::image::Size;
use crate::image::raster::Raster;

const LOBES: usize = 3;
const STEPS_A_LOBE: usize = 256;

/// The resizer's own filter takes two sines for each weight, which for a small photo costs more than applying them.
static KERNEL: LazyLock<[f64; LOBES * STEPS_A_LOBE + 1]> = LazyLock::new(|| {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    std::array::from_fn(|step| step as f64 / STEPS_A_LOBE as f64).map(|x| sinc(x) * sinc(x / LOBES as f64))
});

fn lanczos(x: f64) -> f64 {
    let position = x.abs() * STEPS_A_LOBE as f64;
    let step = position as u32;
    match KERNEL.get(step as usize..) {
        Some(&[low, high, ..]) => low + (high - low) * (position - f64::from(step)),
        _ => 0.0,
    }
}

/// An image of `size`, with each side divided by `divisor` and rounded up.
#[derive(Clone, Copy)]
pub(super) struct Luma<'a> {
    pub raster: &'a Raster,
    pub size: Size,
    pub divisor: u32,
}

#[derive(Default)]
pub(super) struct Reducer {
    resizer: Resizer,
    result: Raster,
}

impl Reducer {
    pub fn resize(&mut self, Luma { raster, size, divisor }: Luma<'_>, output: Size) -> &[u8] {
        const SIZED: &str = "a raster's buffer fits its size";
        let source =
            TypedImageRef::<U8>::from_buffer(raster.size.width, raster.size.height, raster.pixels()).expect(SIZED);
        let pixels = self.result.reshape(output, 1);
        let mut target = TypedImage::<U8>::from_buffer(output.width, output.height, pixels).expect(SIZED);
        let filter = Filter::new("lanczos", lanczos, LOBES as f64).expect("its support is positive");
        let [width, height] = [size.width, size.height].map(|side| f64::from(side) / f64::from(divisor));
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Custom(filter)));
        self.resizer.resize_typed(&source, &mut target, &options.crop(0.0, 0.0, width, height)).expect(SIZED);
        self.result.pixels()
    }
}
