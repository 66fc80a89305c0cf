//! From interleaved pixels to a file.

use std::ffi::{CStr, c_int};

use png::{ColorType, Compression, Encoder};
use turbojpeg_sys as sys;

use super::{Mode, Size};
use crate::{DecodeError, Result};

const JPEG_QUALITY: c_int = 90;

/// Takes grey or RGB.
pub(super) fn jpeg(pixels: &[u8], size: Size, mode: Mode) -> Result<Vec<u8>> {
    let (format, sampling, channels) = match mode {
        Mode::Gray => (sys::TJPF_TJPF_GRAY, sys::TJSAMP_TJSAMP_GRAY, 1),
        _ => (sys::TJPF_TJPF_RGB, sys::TJSAMP_TJSAMP_420, 3),
    };
    assert_eq!(pixels.len(), size.pixels() * channels);
    let (width, height, mut file, mut length) = (size.width as c_int, size.height as c_int, std::ptr::null_mut(), 0);
    // SAFETY: `pixels` holds the image. The library allocates `file`, which is copied before it is freed.
    unsafe {
        let handle = sys::tj3Init(sys::TJINIT_TJINIT_COMPRESS as c_int);
        assert!(!handle.is_null(), "out of memory");
        sys::tj3Set(handle, sys::TJPARAM_TJPARAM_QUALITY as c_int, JPEG_QUALITY);
        sys::tj3Set(handle, sys::TJPARAM_TJPARAM_SUBSAMP as c_int, sampling as c_int);
        let outcome =
            match sys::tj3Compress8(handle, pixels.as_ptr(), width, 0, height, format as c_int, &mut file, &mut length)
            {
                0 => Ok(std::slice::from_raw_parts(file, length as usize).to_vec()),
                _ => Err(DecodeError::new(CStr::from_ptr(sys::tj3GetErrorStr(handle)).to_string_lossy())),
            };
        sys::tj3Free(file.cast());
        sys::tj3Destroy(handle);
        outcome
    }
}

pub(super) fn png(pixels: &[u8], size: Size, mode: Mode) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, size.width, size.height);
    encoder.set_color(match mode {
        Mode::Gray | Mode::Index => ColorType::Grayscale,
        Mode::Rgb => ColorType::Rgb,
        Mode::Rgba => ColorType::Rgba,
    });
    encoder.set_compression(Compression::Balanced);
    let mut writer = encoder.write_header().map_err(DecodeError::new)?;
    writer.write_image_data(pixels).and_then(|()| writer.finish()).map_err(DecodeError::new)?;
    Ok(file)
}
