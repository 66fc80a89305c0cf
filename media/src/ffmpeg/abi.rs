//! The functions that are called in FFmpeg 8 or 9, and the leading fields of the structs that they allocate.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ops::RangeInclusive;

use libloading::Library;

/// Those of libavutil for which the layouts below hold.
pub(super) const MAJOR_VERSIONS: RangeInclusive<c_uint> = 60..=61;

pub(super) const AGAIN: c_int = -libc::EAGAIN;
pub(super) const END_OF_FILE: c_int = -c_int::from_le_bytes(*b"EOF ");
pub(super) const NO_TIME: i64 = i64::MIN;
pub(super) const MEDIA_TYPE_VIDEO: c_int = 0;
pub(super) const MEDIA_TYPE_AUDIO: c_int = 1;
pub(super) const DISCARD_DEFAULT: c_int = 0;
pub(super) const DISCARD_UNREFERENCED: c_int = 8;
pub(super) const DISCARD_ALL: c_int = 48;

pub(super) type Opaque = *mut c_void;
type Text = *const c_char;
pub(super) type ReadBytes = unsafe extern "C" fn(Opaque, *mut u8, c_int) -> c_int;
pub(super) type SeekBytes = unsafe extern "C" fn(Opaque, i64, c_int) -> i64;

#[repr(C)]
pub(super) struct IoContext {
    class: Opaque,
    pub buffer: Opaque,
}

#[repr(C)]
pub(super) struct FormatContext {
    class_formats_and_private: [Opaque; 4],
    pub io: *mut IoContext,
    flags: c_int,
    pub stream_count: c_uint,
    pub streams: *const *mut Stream,
}

#[repr(C)]
pub(super) struct Stream {
    class: Opaque,
    pub index: c_int,
    id: c_int,
    pub parameters: *const Parameters,
    private: Opaque,
    pub time_base: [c_int; 2],
    start_duration_and_frames: [i64; 3],
    pub disposition: c_int,
    pub discard: c_int,
}

#[repr(C)]
pub(super) struct IndexEntry {
    position: i64,
    pub time: i64,
}

#[repr(C)]
pub(super) struct Parameters {
    pub media_type: c_int,
    pub codec: c_int,
    tag: u32,
    pub extra: *mut u8,
    pub extra_size: c_int,
}

#[repr(C)]
pub(super) struct Codec {
    pub name: Text,
    long_name: Text,
    media_type: c_int,
    pub id: c_int,
}

#[repr(C)]
pub(super) struct Packet {
    buffer: Opaque,
    pub pts: i64,
    pub dts: i64,
    pub data: *mut u8,
    pub size: c_int,
    pub stream: c_int,
    pub flags: c_int,
    side_data: Opaque,
    side_data_count: c_int,
    duration: i64,
    pub position: i64,
}

#[repr(C)]
pub(super) struct Frame {
    pub data: [*const u8; 8],
    pub strides: [c_int; 8],
    pub planes: *const *const u8,
    pub width: c_int,
    pub height: c_int,
    pub samples: c_int,
    pub format: c_int,
    picture_type_and_aspect: [c_int; 3],
    pub pts: i64,
    dts: i64,
    time_base_and_quality: [c_int; 3],
    opaque: Opaque,
    repeat: c_int,
    pub sample_rate: c_int,
    buffers: [Opaque; 9],
    extended_buffer_count: c_int,
    side_data: Opaque,
    side_data_count: c_int,
    pub flags: c_int,
    color_range: c_int,
    pub primaries_and_transfer: [c_int; 2],
    pub color_space: c_int,
    chroma_location: c_int,
    guessed_pts: i64,
    metadata: Opaque,
    pub error_flags: c_int,
    hardware_crop_and_private: [usize; 7],
    channel_order: c_int,
    pub channels: c_int,
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(crate) struct Api {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            pub(super) fn find_in(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the signatures in FFmpeg's headers, and the library stays loaded.
                Ok(unsafe { Self { $($name: *library.get(stringify!($name))?,)* _library: library } })
            }
        }
    };
}

functions! {
    fn avutil_version() -> c_uint;
    fn av_log_set_level(c_int);
    fn av_strerror(c_int, *mut c_char, usize) -> c_int;
    fn av_mallocz(usize) -> Opaque;
    fn av_free(Opaque);
    fn av_opt_set(Opaque, Text, Text, c_int) -> c_int;
    fn av_opt_set_int(Opaque, Text, i64, c_int) -> c_int;
    fn av_frame_alloc() -> *mut Frame;
    fn av_frame_copy_props(*mut Frame, *const Frame) -> c_int;
    fn av_frame_unref(*mut Frame);
    fn av_frame_free(*mut *mut Frame);

    fn av_packet_alloc() -> *mut Packet;
    fn av_new_packet(*mut Packet, c_int) -> c_int;
    fn av_packet_free(*mut *mut Packet);
    fn avcodec_parameters_alloc() -> *mut Parameters;
    fn avcodec_parameters_free(*mut *mut Parameters);
    fn avcodec_parameters_to_context(Opaque, *const Parameters) -> c_int;
    fn avcodec_get_name(c_int) -> Text;
    fn avcodec_find_decoder(c_int) -> *const Codec;
    fn avcodec_find_decoder_by_name(Text) -> *const Codec;
    fn avcodec_alloc_context3(*const Codec) -> Opaque;
    fn avcodec_open2(Opaque, *const Codec, Opaque) -> c_int;
    fn avcodec_send_packet(Opaque, *const Packet) -> c_int;
    fn avcodec_receive_frame(Opaque, *mut Frame) -> c_int;
    fn avcodec_flush_buffers(Opaque);
    fn avcodec_free_context(*mut Opaque);

    fn avio_alloc_context(Opaque, c_int, c_int, Opaque, ReadBytes, Opaque, SeekBytes) -> *mut IoContext;
    fn avio_context_free(*mut *mut IoContext);
    fn av_find_input_format(Text) -> Opaque;
    fn avformat_alloc_context() -> *mut FormatContext;
    fn avformat_open_input(*mut *mut FormatContext, Text, Opaque, Opaque) -> c_int;
    fn avformat_close_input(*mut *mut FormatContext);
    fn avformat_index_get_entry_from_timestamp(*mut Stream, i64, c_int) -> *const IndexEntry;
    fn av_read_frame(*mut FormatContext, *mut Packet) -> c_int;
    fn av_seek_frame(*mut FormatContext, c_int, i64, c_int) -> c_int;

    fn sws_alloc_context() -> Opaque;
    fn sws_scale_frame(Opaque, *mut Frame, *const Frame) -> c_int;
    fn sws_free_context(*mut Opaque);
}
