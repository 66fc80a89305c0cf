//! From packets to frames, on the calling thread alone.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut};

use super::{Api, Owned, abi, allocated};
use crate::image::{MAX_PIXELS, Size};
use crate::{DecodeError, Result};

/// FFmpeg's readers run a little past the end of their input.
const PADDING: usize = 64;
const PLANAR_FLOATS: c_int = 8;

pub(crate) struct Packet(pub(super) Owned<abi::Packet>);

impl Packet {
    pub(super) fn empty(api: &Api) -> Result<Self> {
        // SAFETY: it takes nothing.
        Owned::new(unsafe { (api.av_packet_alloc)() }, api.av_packet_free).map(Self)
    }

    pub fn of(api: &Api, bytes: &[u8]) -> Result<Self> {
        let (packet, size) = (Self::empty(api)?, bytes.len().try_into().map_err(DecodeError::new)?);
        // SAFETY: the packet is given room for the bytes.
        unsafe {
            api.check((api.av_new_packet)(packet.0.pointer, size))?;
            packet.0.data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        Ok(packet)
    }

    /// When it is shown, or where the file does not say, when it is decoded.
    pub fn time(&self) -> i64 {
        if self.is_timed() { self.0.pts } else { self.0.dts }
    }

    pub fn is_timed(&self) -> bool {
        self.0.pts != abi::NO_TIME
    }

    /// In the file.
    pub fn position(&self) -> i64 {
        self.0.position
    }

    pub fn is_key(&self) -> bool {
        self.0.flags & 1 != 0
    }

    pub(super) fn is_incomplete(&self) -> bool {
        self.0.flags & 2 != 0
    }

    /// Frames that were edited out are there only for others to refer to.
    pub fn is_shown(&self) -> bool {
        self.0.flags & 4 == 0
    }
}

pub(crate) struct Frame(pub(super) Owned<abi::Frame>);

impl Frame {
    pub(super) fn empty(api: &Api) -> Result<Self> {
        // SAFETY: it takes nothing.
        Owned::new(unsafe { (api.av_frame_alloc)() }, api.av_frame_free).map(Self)
    }

    pub fn time(&self) -> i64 {
        self.0.pts
    }

    pub fn size(&self) -> Size {
        Size { width: self.0.width as u32, height: self.0.height as u32 }
    }

    /// Whether the decoder had to guess at part of it.
    pub fn is_damaged(&self) -> bool {
        self.0.flags & 1 != 0 || self.0.error_flags != 0
    }

    pub fn sample_rate(&self) -> u32 {
        self.0.sample_rate as u32
    }

    pub fn channels(&self) -> Result<impl Iterator<Item = &[f32]>> {
        if self.0.format != PLANAR_FLOATS {
            return Err(DecodeError::new("its samples are of an unsupported type"));
        }
        // SAFETY: a frame of planar floats has a plane of that many for each channel.
        let plane =
            |at| unsafe { std::slice::from_raw_parts(self.0.planes.add(at).read().cast(), self.0.samples as usize) };
        Ok((0..self.0.channels as usize).map(plane))
    }
}

pub(crate) struct Decoder {
    pub api: &'static Api,
    context: Owned<c_void>,
}

impl Decoder {
    pub(super) fn new(api: &'static Api, parameters: &abi::Parameters) -> Result<Self> {
        // SAFETY: the parameters are FFmpeg's own, and each pointer is checked before it is used.
        unsafe {
            let codec = (api.avcodec_find_decoder)(parameters.codec);
            if codec.is_null() {
                let name = CStr::from_ptr((api.avcodec_get_name)(parameters.codec)).to_string_lossy();
                return Err(DecodeError::new(format!("FFmpeg has no decoder for its codec ({name})")));
            }
            let context = Owned::new((api.avcodec_alloc_context3)(codec), api.avcodec_free_context)?;
            api.check((api.avcodec_parameters_to_context)(context.pointer, parameters))?;
            api.set(context.pointer, c"threads", 1)?;
            api.set(context.pointer, c"max_pixels", MAX_PIXELS as i64)?;
            if CStr::from_ptr((*codec).name) == c"h264" {
                // Else it guesses how far frames are reordered, and drops those that prove it wrong.
                api.set(context.pointer, c"strict", 1)?;
            }
            api.check((api.avcodec_open2)(context.pointer, codec, null_mut()))?;
            Ok(Self { api, context })
        }
    }

    /// `extra` is the codec's own configuration.
    pub fn for_audio(api: &'static Api, codec: &CStr, extra: &[u8]) -> Result<Self> {
        // SAFETY: each pointer is checked before it is used, and the parameters free their own copy of `extra`.
        unsafe {
            let codec = (api.avcodec_find_decoder_by_name)(codec.as_ptr()).as_ref();
            let parameters = Owned::new((api.avcodec_parameters_alloc)(), api.avcodec_parameters_free)?;
            let fields = &mut *parameters.pointer;
            (fields.media_type, fields.codec) = (abi::MEDIA_TYPE_AUDIO, codec.map_or(0, |codec| codec.id));
            fields.extra = allocated((api.av_mallocz)(extra.len() + PADDING))?.cast();
            fields.extra.copy_from_nonoverlapping(extra.as_ptr(), extra.len());
            fields.extra_size = extra.len() as c_int;
            Self::new(api, &parameters)
        }
    }

    /// From now on, whether a frame that no other refers to is left out.
    pub fn skip_unreferenced(&mut self, skips: bool) -> Result<()> {
        let level = if skips { abi::DISCARD_UNREFERENCED } else { abi::DISCARD_DEFAULT };
        // SAFETY: every decoder has this option.
        unsafe { self.api.set(self.context.pointer, c"skip_frame", level.into()) }
    }

    /// `None` asks for the frames that are held back, and must be followed by [`Self::reset`].
    pub fn send(&mut self, packet: Option<&Packet>) -> Result<()> {
        let packet = packet.map_or(null(), |packet| packet.0.pointer);
        // SAFETY: both are alive.
        self.api.check(unsafe { (self.api.avcodec_send_packet)(self.context.pointer, packet) })
    }

    pub fn receive(&mut self) -> Result<Option<Frame>> {
        let frame = Frame::empty(self.api)?;
        // SAFETY: both are alive.
        match unsafe { (self.api.avcodec_receive_frame)(self.context.pointer, frame.0.pointer) } {
            abi::AGAIN | abi::END_OF_FILE => Ok(None),
            status => self.api.check(status).map(|()| Some(frame)),
        }
    }

    pub fn reset(&mut self) {
        // SAFETY: it is alive.
        unsafe { (self.api.avcodec_flush_buffers)(self.context.pointer) }
    }
}
