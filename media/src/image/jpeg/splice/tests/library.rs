//! JPEGs of every kind that the library writes, and what it reads in them.

use std::ffi::{c_int, c_short};

use rand::prelude::*;
use turbojpeg_sys as sys;

use crate::image::Size;

/// Patches of flat colour, gradients and noise, so that blocks come in all lengths.
fn picture(random: &mut StdRng, Size { width, height }: Size) -> Vec<u8> {
    let side = random.random_range(5..200);
    let across = width.div_ceil(side);
    let patch =
        |_| (random.random::<[u8; 4]>(), *[0, 0, 3, 15, 63, 255].choose(random).unwrap(), random.random_range(0..3));
    let patches: Vec<([u8; 4], u8, u32)> = (0..across * height.div_ceil(side)).map(patch).collect();
    let mut noise = crate::Random::new(random.random());
    let mut pixel = |x: u32, y: u32| {
        let ((colour, strength, slope), noise) =
            (patches[(y / side * across + x / side) as usize], noise.bits().to_le_bytes());
        [0, 1, 2, 3].map(|channel| colour[channel].wrapping_add((slope * (x + y)) as u8) ^ (noise[channel] & strength))
    };
    (0..width * height).flat_map(|at| pixel(at % width, at / width)).collect()
}

pub fn any_jpeg(random: &mut StdRng, sides: std::ops::Range<u32>) -> (Size, Vec<u8>) {
    let size = Size { width: random.random_range(sides.clone()), height: random.random_range(sides) };
    let (subsampling, colours) = match random.random_range(0..12) {
        0 => (sys::TJSAMP_TJSAMP_444, Some(sys::TJCS_TJCS_RGB)),
        1 => (sys::TJSAMP_TJSAMP_444, Some(sys::TJCS_TJCS_CMYK)),
        2 => (sys::TJSAMP_TJSAMP_420, Some(sys::TJCS_TJCS_YCCK)),
        other => (other % 7, None),
    };
    let has_inks = matches!(colours, Some(sys::TJCS_TJCS_CMYK | sys::TJCS_TJCS_YCCK));
    let settings = [
        (sys::TJPARAM_TJPARAM_QUALITY, *[40, 75, 90, 100].choose(random).unwrap()),
        (sys::TJPARAM_TJPARAM_SUBSAMP, subsampling),
        (sys::TJPARAM_TJPARAM_OPTIMIZE, random.random_range(0..2)),
        (sys::TJPARAM_TJPARAM_RESTARTBLOCKS, if random.random_bool(0.3) { random.random_range(6..90) } else { 0 }),
    ];
    let (pixels, mut buffer, mut length) = (picture(random, size), std::ptr::null_mut(), 0);
    let format = if has_inks { sys::TJPF_TJPF_CMYK } else { sys::TJPF_TJPF_RGBX };
    let (width, height) = (size.width as c_int, size.height as c_int);
    // SAFETY: the pixels have the stated size, and the library's buffer is copied before it is freed.
    unsafe {
        let handle = sys::tj3Init(sys::TJINIT_TJINIT_COMPRESS as c_int);
        for (key, value) in
            settings.into_iter().chain(colours.map(|space| (sys::TJPARAM_TJPARAM_COLORSPACE, space as c_int)))
        {
            assert_eq!(sys::tj3Set(handle, key as c_int, value), 0);
        }
        assert_eq!(sys::tj3Compress8(handle, pixels.as_ptr(), width, 0, height, format, &mut buffer, &mut length), 0);
        let file = std::slice::from_raw_parts(buffer, length as usize).to_vec();
        sys::tj3Free(buffer.cast());
        sys::tj3Destroy(handle);
        (size, file)
    }
}

/// For each component, its rows of blocks.
pub type Coefficients = Vec<Vec<Vec<[i16; 64]>>>;

pub fn coefficients(file: &[u8]) -> Coefficients {
    unsafe extern "C" fn keep(
        row: *mut c_short,
        place: sys::tjregion,
        _: sys::tjregion,
        component: c_int,
        _: c_int,
        transform: *mut sys::tjtransform,
    ) -> c_int {
        // SAFETY: `data` is set below, and the library passes one row of blocks.
        let (all, row) = unsafe {
            (
                &mut *(*transform).data.cast::<Coefficients>(),
                std::slice::from_raw_parts(row.cast(), place.w as usize / 8),
            )
        };
        all.resize(component as usize + 1, Vec::new());
        all[component as usize].push(row.to_vec());
        0
    }
    let mut all = Coefficients::new();
    let transform = sys::tjtransform {
        r: sys::tjregion { x: 0, y: 0, w: 0, h: 0 },
        op: 0,
        options: sys::TJXOPT_NOOUTPUT as c_int,
        data: (&raw mut all).cast(),
        customFilter: Some(keep),
    };
    // SAFETY: the pointer and length are a slice's, and nothing is written to the null buffer.
    unsafe {
        let (handle, mut buffer) = (sys::tj3Init(sys::TJINIT_TJINIT_TRANSFORM as c_int), std::ptr::null_mut());
        assert_eq!(sys::tj3Transform(handle, file.as_ptr(), file.len() as _, 1, &mut buffer, &mut 0, &transform), 0);
        sys::tj3Destroy(handle);
    }
    all
}
