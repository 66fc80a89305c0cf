use std::io::{Read, Seek};

use super::guarded;
use super::track::Track;
use crate::container::Input;

/// A file up to this size that states no length has its packets counted. A larger one's is estimated, if it can be.
const COUNTED_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AudioInfo {
    /// `wav`, `aiff`, `flac`, `mp3`, `ogg`, `opus`, `aac` or `m4a`, or that of a video with sound.
    pub format: &'static str,
    pub sample_rate: u32,
    pub channels: u32,
    /// Without the encoder's delay and padding.
    pub seconds: Option<f64>,
}

/// Describes the stream that would be decoded, from the header. `None` if the file has no sound.
pub fn info(mut reader: impl Read + Seek) -> Option<AudioInfo> {
    let mut input = Input::new(&mut reader);
    let is_small = input.length <= COUNTED_BYTES;
    let described = guarded(|| {
        let track = Track::describe(&mut input, None)?;
        let (format, sample_rate, channels) = (track.name, track.rate, track.channels as u32);
        let length = match (track.length, track.estimate) {
            (Some(length), _) => Some(length),
            (None, Some(estimate)) if !is_small || track.format.container().is_some() => Some(estimate),
            (None, estimate) => track.measure().ok().or(estimate),
        };
        let seconds = length.map(|length| length as f64 / f64::from(sample_rate));
        Ok(AudioInfo { format, sample_rate, channels, seconds })
    });
    described.ok()
}
