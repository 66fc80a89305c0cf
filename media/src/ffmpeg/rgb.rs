use std::ffi::{c_int, c_void};

use super::{Api, Frame, Owned};
use crate::Result;

const RGB24: c_int = 2;
const BILINEAR: i64 = 2;
const UNSPECIFIED: c_int = 2;
const RESERVED: c_int = 3;

/// Turns frames into 8-bit RGB by the matrix, the range and the chroma siting that each states.
pub(crate) struct RgbConverter {
    api: &'static Api,
    context: Owned<c_void>,
    converted: Frame,
    packed: Vec<u8>,
}

impl RgbConverter {
    pub fn new(api: &'static Api) -> Result<Self> {
        // SAFETY: the context is checked before it is used, and has this option.
        unsafe {
            let context = Owned::new((api.sws_alloc_context)(), api.sws_free_context)?;
            api.set(context.pointer, c"sws_flags", BILINEAR)?;
            Ok(Self { api, context, converted: Frame::empty(api)?, packed: Vec::new() })
        }
    }

    /// Interleaved, with no gaps between the rows.
    pub fn convert(&mut self, frame: &Frame) -> Result<&[u8]> {
        let (api, from, to) = (self.api, frame.0.pointer, self.converted.0.pointer);
        let (row, rows) = (3 * frame.size().width as usize, frame.size().height as usize);
        // SAFETY: the frames are alive and not borrowed, and a conversion that succeeds has allocated the rows.
        let (pixels, stride) = unsafe {
            // These would ask for a conversion of the gamut, and are refused if FFmpeg does not know them.
            (*from).primaries_and_transfer = [UNSPECIFIED; 2];
            if (*from).color_space == RESERVED {
                (*from).color_space = UNSPECIFIED;
            }
            (api.av_frame_unref)(to);
            api.check((api.av_frame_copy_props)(to, from))?;
            ((*to).width, (*to).height, (*to).format) = ((*from).width, (*from).height, RGB24);
            api.check((api.sws_scale_frame)(self.context.pointer, to, from))?;
            let stride = (*to).strides[0] as usize;
            (std::slice::from_raw_parts((*to).data[0], stride * (rows - 1) + row), stride)
        };
        if stride == row {
            return Ok(pixels);
        }
        self.packed.clear();
        pixels.chunks(stride).for_each(|pixels| self.packed.extend_from_slice(&pixels[..row]));
        Ok(&self.packed)
    }
}
