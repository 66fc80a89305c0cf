//! A safe handle on TurboJPEG. The `turbojpeg` crate has no cropped decoding.

use std::ffi::{CStr, c_int};
use std::ops::Range;

use turbojpeg_sys as sys;

use crate::image::Size;
use crate::image::raster::to_byte;
use crate::{DecodeError, Result};

/// Far more than any encoder writes. Each scan costs a pass over the whole image.
const MAX_SCANS: c_int = 500;
/// Warnings about files whose pixels are all there.
const HARMLESS: [&str; 4] = [
    "extraneous bytes before marker",
    "unknown JFIF revision",
    "Invalid SOS parameters",
    "Unknown Adobe color transform",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Gray = sys::TJPF_TJPF_GRAY as isize,
    Rgba = sys::TJPF_TJPF_RGBA as isize,
    Cmyk = sys::TJPF_TJPF_CMYK as isize,
}

impl Format {
    pub fn channels(self) -> usize {
        if self == Self::Gray { 1 } else { 4 }
    }
}

/// Serves one image: a reused handle would lend the previous image's tables to a file that lacks its own.
pub(super) struct Turbo<'a> {
    handle: sys::tjhandle,
    stream: &'a [u8],
    /// Always what the library will write, which is what makes `decompress` safe.
    output: Size,
}

impl<'a> Turbo<'a> {
    pub fn open(stream: &'a [u8], size: Size) -> Result<Self> {
        // SAFETY: no arguments but a constant.
        let handle = unsafe { sys::tj3Init(sys::TJINIT_TJINIT_DECOMPRESS as c_int) };
        assert!(!handle.is_null(), "out of memory");
        let turbo = Self { handle, stream, output: size };
        // SAFETY: the handle is live, and the pointer and length are a slice's.
        let found = unsafe {
            sys::tj3Set(handle, sys::TJPARAM_TJPARAM_SCANLIMIT as c_int, MAX_SCANS);
            sys::tj3Set(handle, sys::TJPARAM_TJPARAM_SAVEMARKERS as c_int, 0);
            turbo.check(sys::tj3DecompressHeader(handle, stream.as_ptr(), stream.len() as _))?;
            [sys::TJPARAM_TJPARAM_JPEGWIDTH, sys::TJPARAM_TJPARAM_JPEGHEIGHT]
                .map(|key| sys::tj3Get(handle, key as c_int))
        };
        if found != [size.width as c_int, size.height as c_int] {
            return Err(DecodeError::new("the JPEG's header is damaged"));
        }
        Ok(turbo)
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the handle is live, and its message is a C string that lasts until the next call.
        let message = unsafe { CStr::from_ptr(sys::tj3GetErrorStr(self.handle)) }.to_string_lossy();
        // A fatal error replaces a warning's message, so a harmless message means that the call finished.
        if HARMLESS.iter().any(|harmless| message.contains(harmless)) {
            return Ok(());
        }
        Err(DecodeError::new(format!("the JPEG is damaged, truncated or unsupported: {message}")))
    }

    /// Whether the first component is luma, and the sampling is of a usual kind.
    pub fn has_luma(&self) -> bool {
        // SAFETY: the handle is live.
        let get = |key: sys::TJPARAM| unsafe { sys::tj3Get(self.handle, key as c_int) };
        [sys::TJCS_TJCS_YCbCr, sys::TJCS_TJCS_GRAY]
            .map(|space| space as c_int)
            .contains(&get(sys::TJPARAM_TJPARAM_COLORSPACE))
            && get(sys::TJPARAM_TJPARAM_SUBSAMP) >= 0
    }

    pub fn output_size(&self) -> Size {
        self.output
    }

    /// Divides the resolution inside the inverse DCT. Call it once, before `crop`.
    pub fn shrink(&mut self, divisor: u32) -> Result<Size> {
        // SAFETY: the handle is live.
        self.check(unsafe {
            sys::tj3SetScalingFactor(self.handle, sys::tjscalingfactor { num: 1, denom: divisor as c_int })
        })?;
        self.output = Size { width: self.output.width.div_ceil(divisor), height: self.output.height.div_ceil(divisor) };
        Ok(self.output)
    }

    /// Returns false, and changes nothing, where the library cannot crop this kind of file.
    pub fn crop(&mut self, columns: Range<u32>, rows: Range<u32>) -> bool {
        let size = Size { width: columns.end - columns.start, height: rows.end - rows.start };
        let [x, y, w, h] = [columns.start, rows.start, size.width, size.height].map(|pixels| pixels as c_int);
        // SAFETY: the handle is live.
        let accepted =
            size.pixels() > 0 && unsafe { sys::tj3SetCroppingRegion(self.handle, sys::tjregion { x, y, w, h }) } == 0;
        if accepted {
            self.output = size;
        }
        accepted
    }

    pub fn decompress(&mut self, format: Format, bits: u32, pixels: &mut [u8]) -> Result<()> {
        assert_eq!(pixels.len(), self.output.pixels() * format.channels());
        let (handle, stream, length) = (self.handle, self.stream.as_ptr(), self.stream.len() as _);
        let (pitch, format) = ((self.output.width as usize * format.channels()) as c_int, format as c_int);
        let mut deep = vec![0u16; if bits > 8 { pixels.len() } else { 0 }];
        // SAFETY: the handle is live, and each buffer holds one sample per channel of every output pixel.
        self.check(unsafe {
            match bits {
                ..=8 => sys::tj3Decompress8(handle, stream, length, pixels.as_mut_ptr(), pitch, format),
                9..=12 => sys::tj3Decompress12(handle, stream, length, deep.as_mut_ptr().cast(), pitch, format),
                _ => sys::tj3Decompress16(handle, stream, length, deep.as_mut_ptr(), pitch, format),
            }
        })?;
        match bits {
            8 => {}
            ..8 => pixels.iter_mut().for_each(|sample| *sample = to_byte((*sample).into(), bits)),
            _ => pixels.iter_mut().zip(deep).for_each(|(sample, deep)| *sample = to_byte(deep, bits)),
        }
        Ok(())
    }
}

impl Drop for Turbo<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { sys::tj3Destroy(self.handle) }
    }
}
