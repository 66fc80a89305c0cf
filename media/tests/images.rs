//! Properties of the image pipeline, on pictures whose every pixel is known.

use std::ffi::c_int;

use ferrosql_media::Random;
use ferrosql_media::image::{Crop, Filter, ImageDecoder, ImageOptions, Layout, Mode, Size};
use rand::prelude::*;
use turbojpeg_sys as sys;

/// Red counts from left to right and green from top to bottom, so a pixel tells where it came from.
fn ramp(Size { width, height }: Size) -> Vec<u8> {
    let level = |at: u32, length: u32| ((f64::from(at) + 0.5) * 255.0 / f64::from(length)).round() as u8;
    (0..height).flat_map(|y| (0..width).flat_map(move |x| [level(x, width), level(y, height), 90])).collect()
}

fn jpeg(size: Size, subsampling: c_int, progressive: bool) -> Vec<u8> {
    let (pixels, mut buffer, mut length) = (ramp(size), std::ptr::null_mut(), 0);
    let (width, height) = (size.width as c_int, size.height as c_int);
    // SAFETY: the pixels have the stated size, and the library's buffer is copied before it is freed.
    unsafe {
        let handle = sys::tj3Init(sys::TJINIT_TJINIT_COMPRESS as c_int);
        sys::tj3Set(handle, sys::TJPARAM_TJPARAM_QUALITY as c_int, 97);
        sys::tj3Set(handle, sys::TJPARAM_TJPARAM_SUBSAMP as c_int, subsampling);
        sys::tj3Set(handle, sys::TJPARAM_TJPARAM_PROGRESSIVE as c_int, progressive.into());
        assert_eq!(
            sys::tj3Compress8(handle, pixels.as_ptr(), width, 0, height, sys::TJPF_TJPF_RGB, &mut buffer, &mut length),
            0
        );
        let file = std::slice::from_raw_parts(buffer, length as usize).to_vec();
        sys::tj3Free(buffer.cast());
        sys::tj3Destroy(handle);
        file
    }
}

fn any_jpeg(random: &mut StdRng, sides: std::ops::Range<u32>) -> (Size, Vec<u8>) {
    let size = Size { width: random.random_range(sides.clone()), height: random.random_range(sides) };
    // 4:4:4, 4:2:2, 4:2:0 and 4:4:0.
    (size, jpeg(size, *[0, 1, 2, 4].choose(random).unwrap(), random.random_bool(0.3)))
}

fn any_options(random: &mut StdRng) -> ImageOptions {
    let size = Size { width: random.random_range(1..70), height: random.random_range(1..70) };
    let crops = [
        Crop::Whole,
        Crop::Center { short_side: None },
        Crop::Center { short_side: Some(80) },
        Crop::Random { scale: (0.01, 1.0), ratio: (0.2, 5.0) },
    ];
    ImageOptions {
        size: Some(size),
        crop: *crops.choose(random).unwrap(),
        flip: true,
        mode: *[Mode::Rgb, Mode::Rgba].choose(random).unwrap(),
        layout: *[Layout::ChannelsFirst, Layout::ChannelsLast].choose(random).unwrap(),
        filter: *[Filter::Nearest, Filter::Bilinear, Filter::Bicubic].choose(random).unwrap(),
        normalize: None,
    }
}

#[test]
fn each_output_pixel_comes_from_its_place_in_the_reported_region() {
    let (mut random, mut decoder) = (StdRng::seed_from_u64(1), ImageDecoder::default());
    for case in 0..250 {
        let ((size, file), options) = (any_jpeg(&mut random, 200..500), any_options(&mut random));
        let picture = decoder.decode(&file, &options, Random::new(case)).unwrap();
        let (region, flipped, output) = (picture.frame.region, picture.frame.flipped, picture.size());
        let mut tensor = vec![0; options.bytes(output)];
        picture.store(&mut tensor);

        let mut error = 0.0;
        for (x, y) in (0..output.height).flat_map(|y| (0..output.width).map(move |x| (x, y))) {
            let pixel = (y * output.width + if flipped { output.width - 1 - x } else { x }) as usize;
            let sample = |channel: usize| match options.layout {
                Layout::ChannelsFirst => f64::from(tensor[channel * output.pixels() + pixel]),
                Layout::ChannelsLast => f64::from(tensor[pixel * options.mode.channels() + channel]),
            };
            let across = region.left + (f64::from(x) + 0.5) * region.width / f64::from(output.width);
            let down = region.top + (f64::from(y) + 0.5) * region.height / f64::from(output.height);
            error += (sample(0) - across * 255.0 / f64::from(size.width)).abs();
            error += (sample(1) - down * 255.0 / f64::from(size.height)).abs();
        }
        // In a tiny output most pixels are at an edge, where the filter is lopsided.
        let allowed = 1.5 + 24.0 / f64::from(output.width.min(output.height)).powi(2);
        let mean = error / 2.0 / output.pixels() as f64;
        assert!(mean < allowed, "case {case}: off by {mean} for {size:?} with {options:?}");
    }
}

#[test]
fn a_truncated_jpeg_is_refused_whatever_the_crop() {
    let (mut random, mut decoder) = (StdRng::seed_from_u64(2), ImageDecoder::default());
    for case in 0..500 {
        let ((_, file), options) = (any_jpeg(&mut random, 1..120), any_options(&mut random));
        // Losing only the end marker and the padding before it loses no pixel.
        let kept = random.random_range(0..file.len() - 4);
        assert!(decoder.decode(&file[..kept], &options, Random::new(case)).is_err(), "case {case}");
    }
}

#[test]
fn a_damaged_jpeg_gives_a_tensor_or_an_error() {
    let (mut random, mut decoder, mut decoded) = (StdRng::seed_from_u64(3), ImageDecoder::default(), 0);
    for case in 0..3000 {
        let ((_, mut file), options) = (any_jpeg(&mut random, 1..50), any_options(&mut random));
        for _ in 0..random.random_range(0..4) {
            let position = random.random_range(2..file.len());
            file[position] = *[0, 1, 0x11, 0xff, random.random()].choose(&mut random).unwrap();
        }
        if let Ok(picture) = decoder.decode(&file, &options, Random::new(case)) {
            assert_eq!(Some(picture.size()), options.size);
            let mut tensor = vec![0; options.bytes(picture.size())];
            picture.store(&mut tensor);
            decoded += 1;
        }
    }
    assert!((750..2900).contains(&decoded), "{decoded}");
}
