//! FFmpeg, loaded at run time from wherever the user has it. All unsafe calls to it are in this folder.

mod abi;
mod decoder;
mod demuxer;
mod rgb;

use std::error::Error;
use std::ffi::{CStr, c_int};
use std::path::PathBuf;
use std::sync::OnceLock;

pub(crate) use self::abi::Api;
pub(crate) use self::decoder::{Decoder, Frame, Packet};
pub(crate) use self::demuxer::Demuxer;
pub(crate) use self::rgb::RgbConverter;
use crate::{DecodeError, Result};

const LOG_NOTHING: c_int = -8;
const ADVICE: &str = "pip install 'ferrosql[video]'";

/// A shared library that is linked to FFmpeg's, if one is installed. The first that is loaded serves the process.
#[derive(Clone, Debug, Default)]
pub struct Ffmpeg(pub Option<PathBuf>);

impl Ffmpeg {
    /// Fails, saying what to install, unless FFmpeg can be used.
    pub fn check(&self) -> Result<()> {
        self.api("video").map(drop)
    }

    pub(crate) fn api(&self, purpose: &str) -> Result<&'static Api> {
        static API: OnceLock<Api> = OnceLock::new();
        let needed = |detail: &str| DecodeError::new(format!("{purpose} needs FFmpeg{detail}: {ADVICE}"));
        let path = self.0.as_ref().ok_or_else(|| needed(""))?;
        if let Some(api) = API.get() {
            return Ok(api);
        }
        // SAFETY: the library is the user's own installation of FFmpeg.
        let api = unsafe { libloading::Library::new(path) }.and_then(Api::find_in).map_err(|error| {
            needed(&format!(", which failed to load ({})", error.source().unwrap_or(&error as &dyn Error)))
        })?;
        // SAFETY: it takes nothing.
        let version = unsafe { (api.avutil_version)() } >> 16;
        if !abi::MAJOR_VERSIONS.contains(&version) {
            return Err(needed(&format!(" 8 or 9, and the av package has one with libavutil {version}")));
        }
        // SAFETY: any level is valid.
        unsafe { (api.av_log_set_level)(LOG_NOTHING) };
        Ok(API.get_or_init(|| api))
    }
}

impl Api {
    fn check(&self, status: c_int) -> Result<()> {
        if status >= 0 {
            return Ok(());
        }
        let mut text = [0u8; 128];
        // SAFETY: the buffer has that length.
        unsafe { (self.av_strerror)(status, text.as_mut_ptr().cast(), text.len()) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        Err(DecodeError::new(format!("FFmpeg cannot read it: {text}")))
    }

    /// # Safety
    /// `object` must be a live context that has this option.
    unsafe fn set(&self, object: abi::Opaque, option: &CStr, value: i64) -> Result<()> {
        // SAFETY: as the caller promises.
        self.check(unsafe { (self.av_opt_set_int)(object, option.as_ptr(), value, 0) })
    }
}

fn allocated<T>(pointer: *mut T) -> Result<*mut T> {
    if pointer.is_null() { Err(DecodeError::new("FFmpeg could not allocate memory for it")) } else { Ok(pointer) }
}

/// Something that FFmpeg allocated, with the function that frees it.
struct Owned<T> {
    pointer: *mut T,
    free: unsafe extern "C" fn(*mut *mut T),
}

impl<T> Owned<T> {
    fn new(pointer: *mut T, free: unsafe extern "C" fn(*mut *mut T)) -> Result<Self> {
        Ok(Self { pointer: allocated(pointer)?, free })
    }
}

impl<T> std::ops::Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: it is alive until it is dropped.
        unsafe { &*self.pointer }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: nothing else frees it.
        unsafe { (self.free)(&raw mut self.pointer) }
    }
}
