use std::ffi::c_int;
use std::ptr::null_mut;

use super::{Api, Frame, abi};
use crate::{DecodeError, Result};

const RGB24: c_int = 2;
const BILINEAR: c_int = 2;
const FULL_RANGE: c_int = 2;
const UNCHANGED: c_int = 1 << 16;
/// The vector code writes whole blocks of pixels.
const BLOCK: usize = 16;

/// Turns frames into 8-bit RGB by the matrix and the range that each states.
pub(crate) struct RgbConverter {
    api: &'static Api,
    context: abi::Opaque,
    /// The size, format and colours that the context is for.
    source: [c_int; 5],
    pixels: Vec<u8>,
}

impl RgbConverter {
    pub fn new(api: &'static Api) -> Self {
        Self { api, context: null_mut(), source: [0; 5], pixels: Vec::new() }
    }

    pub fn convert(&mut self, frame: &Frame) -> Result<&[u8]> {
        let (api, abi::Frame { width, height, format, color_space, color_range, .. }) = (self.api, &*frame.0);
        let source = [*width, *height, *format, *color_space, *color_range];
        let (row, rows, none) = (3 * *width as usize, *height as usize, null_mut());
        let stride = row.next_multiple_of(3 * BLOCK);
        self.pixels.resize(stride * (rows + 1) + 4 * BLOCK, 0);
        // SAFETY: the context is made for this frame, and the buffer holds its rows with room to spare.
        unsafe {
            if self.context.is_null() || source != self.source {
                self.context = (api.sws_getCachedContext)(
                    self.context,
                    *width,
                    *height,
                    *format,
                    *width,
                    *height,
                    RGB24,
                    BILINEAR,
                    none,
                    none,
                    none,
                );
                if self.context.is_null() {
                    return Err(DecodeError::new("FFmpeg cannot turn its pixels into RGB"));
                }
                let (matrix, is_full) = ((api.sws_getCoefficients)(*color_space), *color_range == FULL_RANGE);
                (api.sws_setColorspaceDetails)(
                    self.context,
                    matrix,
                    is_full.into(),
                    matrix,
                    1,
                    0,
                    UNCHANGED,
                    UNCHANGED,
                );
                self.source = source;
            }
            let (from, from_strides) = (frame.0.data.as_ptr(), frame.0.strides.as_ptr());
            let (to, to_strides) =
                ([self.pixels.as_mut_ptr(), none.cast(), none.cast(), none.cast()], [stride as c_int, 0, 0, 0]);
            api.check((api.sws_scale)(self.context, from, from_strides, 0, *height, to.as_ptr(), to_strides.as_ptr()))?;
        }
        if stride > row {
            (1..rows).for_each(|y| self.pixels.copy_within(y * stride..y * stride + row, y * row));
        }
        Ok(&self.pixels[..row * rows])
    }
}

impl Drop for RgbConverter {
    fn drop(&mut self) {
        // SAFETY: it is alive or null.
        unsafe { (self.api.sws_freeContext)(self.context) }
    }
}
