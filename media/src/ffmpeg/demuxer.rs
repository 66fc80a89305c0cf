//! The packets of one video stream. FFmpeg is given the file's bytes and can open nothing else.

use std::ffi::{CStr, c_int};
use std::io::SeekFrom;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use super::{Api, Decoder, Owned, Packet, abi, allocated};
use crate::Result;
use crate::container::{Allowance, Container, Input, Kind, no_stream, truncated};

const BUFFER_BYTES: c_int = 32 << 10;
const SEEK_BACKWARD: c_int = 1;
const SEEK_SIZE: c_int = 0x1_0000;
const COVER_PICTURE: c_int = 1 << 10;

unsafe extern "C" fn read(input: abi::Opaque, buffer: *mut u8, size: c_int) -> c_int {
    // SAFETY: FFmpeg passes back the input that a demuxer borrows, and a buffer of that size.
    let (input, buffer) =
        unsafe { (&mut *input.cast::<Input<'_>>(), std::slice::from_raw_parts_mut(buffer, size as usize)) };
    match catch_unwind(AssertUnwindSafe(|| input.reader.read(buffer))) {
        Ok(Ok(0)) => abi::END_OF_FILE,
        Ok(Ok(count)) => count as c_int,
        _ => -libc::EIO,
    }
}

unsafe extern "C" fn seek(input: abi::Opaque, offset: i64, whence: c_int) -> i64 {
    // SAFETY: as above.
    let input = unsafe { &mut *input.cast::<Input<'_>>() };
    match (whence, u64::try_from(offset)) {
        (SEEK_SIZE, _) => input.length as i64,
        (libc::SEEK_SET, Ok(at)) if input.reader.seek(SeekFrom::Start(at)).is_ok() => offset,
        _ => (-libc::EINVAL).into(),
    }
}

/// Frees the buffer too, which FFmpeg may have replaced.
struct Io(&'static Api, Owned<abi::IoContext>);

impl Drop for Io {
    fn drop(&mut self) {
        // SAFETY: the context is freed next, and does not free its buffer.
        unsafe { (self.0.av_free)(self.1.buffer) }
    }
}

pub(crate) struct Demuxer<'a> {
    api: &'static Api,
    /// Closed before `_io`, which it reads from.
    context: Owned<abi::FormatContext>,
    _io: Io,
    stream: *mut abi::Stream,
    allowance: Allowance,
    input: PhantomData<&'a mut ()>,
}

impl<'a> Demuxer<'a> {
    /// `stream` counts video streams.
    pub fn open(api: &'static Api, input: &'a mut Input<'_>, container: Container, stream: usize) -> Result<Self> {
        // Naming the format keeps FFmpeg from taking the bytes for a playlist or a script.
        let format = match container {
            Container::Mp4 => c"mov",
            Container::Matroska => c"matroska",
            Container::Avi => c"avi",
        };
        let allowance = Allowance::of(input);
        input.reader.rewind().map_err(crate::DecodeError::new)?;
        // SAFETY: the input outlives the contexts, and each pointer is checked before it is used.
        unsafe {
            let (buffer, input) = (allocated((api.av_mallocz)(BUFFER_BYTES as usize))?, &raw mut *input);
            let io = (api.avio_alloc_context)(buffer, BUFFER_BYTES, 0, input.cast(), read, null_mut(), seek);
            let io = Io(api, Owned::new(io, api.avio_context_free)?);
            let mut context = Owned::new((api.avformat_alloc_context)(), api.avformat_close_input)?;
            (*context.pointer).io = io.1.pointer;
            // No protocol has that name, so no reference to another file can be followed. Times are left as stored.
            for (option, value) in [(c"protocol_whitelist", c"none"), (c"fflags", c"noparse+nofillin")] {
                api.check((api.av_opt_set)(context.pointer.cast(), option.as_ptr(), value.as_ptr(), 0))?;
            }
            let format = allocated((api.av_find_input_format)(format.as_ptr()))?;
            api.check((api.avformat_open_input)(&raw mut context.pointer, c"".as_ptr(), format, null_mut()))?;

            let streams = || (0..context.stream_count as usize).map(|at| context.streams.add(at).read());
            streams().for_each(|stream| (*stream).discard = abi::DISCARD_ALL);
            let is_video = |&stream: &*mut abi::Stream| {
                (*(*stream).parameters).media_type == abi::MEDIA_TYPE_VIDEO
                    && (*stream).disposition & COVER_PICTURE == 0
            };
            let stream = streams().filter(is_video).nth(stream).ok_or_else(|| no_stream(Kind::Video, None))?;
            (*stream).discard = abi::DISCARD_DEFAULT;
            Ok(Self { api, context, _io: io, stream, allowance, input: PhantomData })
        }
    }

    fn stream(&self) -> &abi::Stream {
        // SAFETY: it lives as long as the context.
        unsafe { &*self.stream }
    }

    fn parameters(&self) -> &abi::Parameters {
        // SAFETY: they live as long as the stream.
        unsafe { &*self.stream().parameters }
    }

    pub fn ticks_per_second(&self) -> f64 {
        let [seconds, ticks] = self.stream().time_base;
        f64::from(ticks) / f64::from(seconds)
    }

    pub fn decoder(&self) -> Result<Decoder> {
        Decoder::new(self.api, self.parameters())
    }

    /// Whether the frames that the decoder takes for unreferenced surely are. In HEVC with temporal layers they are not.
    pub fn can_skip_frames(&self) -> bool {
        const LAYERS_AT: usize = 21;
        let parameters = self.parameters();
        // SAFETY: every codec has a name, and the byte that is read lies within the configuration.
        unsafe {
            match CStr::from_ptr((self.api.avcodec_get_name)(parameters.codec)).to_bytes() {
                b"h264" => true,
                b"hevc" => {
                    parameters.extra_size > LAYERS_AT as c_int && (parameters.extra.add(LAYERS_AT).read() >> 3) & 7 == 1
                }
                _ => false,
            }
        }
    }

    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            let packet = Packet::empty(self.api)?;
            // SAFETY: both are alive.
            match unsafe { (self.api.av_read_frame)(self.context.pointer, packet.0.pointer) } {
                abi::END_OF_FILE => return Ok(None),
                status => self.api.check(status)?,
            }
            self.allowance.spend(packet.0.size as usize)?;
            if packet.0.stream == self.stream().index && packet.0.size > 0 {
                return if packet.is_incomplete() { Err(truncated()) } else { Ok(Some(packet)) };
            }
        }
    }

    /// The time of the last key frame up to `time`, as far as the index is known.
    pub fn key_before(&self, time: i64) -> Option<i64> {
        // SAFETY: the entry is read at once.
        unsafe { (self.api.avformat_index_get_entry_from_timestamp)(self.stream, time, SEEK_BACKWARD).as_ref() }
            .map(|entry| entry.time)
    }

    /// Goes to the last key frame up to `time`.
    pub fn seek(&mut self, time: i64) -> Result<()> {
        // SAFETY: it is alive.
        self.api
            .check(unsafe { (self.api.av_seek_frame)(self.context.pointer, self.stream().index, time, SEEK_BACKWARD) })
    }
}
