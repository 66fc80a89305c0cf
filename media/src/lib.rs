//! Pure functions from encoded media to samples. No I/O, engines or threads.

pub mod audio;
mod container;
mod ffmpeg;
pub mod functions;
pub mod image;
pub mod npy;
mod random;
pub mod search;
pub mod video;
mod window;

pub use ffmpeg::Ffmpeg;
pub use random::Random;
pub use window::Window;

/// Why some bytes are not the media that they were asked to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeError(String);

impl DecodeError {
    pub(crate) fn new(reason: impl ToString) -> Self {
        Self(reason.to_string())
    }
}

impl std::fmt::Display for DecodeError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for DecodeError {}

pub type Result<T> = std::result::Result<T, DecodeError>;
