//! From encoded sound to samples: decode only the window, mix down, and resample.

mod aac;
mod codec;
mod fork;
mod format;
mod info;
mod opus;
mod packets;
mod resample;
mod samples;
mod track;
mod vorbis;
mod wav;

use std::io::{Read, Seek};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use self::info::{AudioInfo, info};
use self::resample::{Ratio, Resamplers};
use self::samples::Samples;
use self::track::Track;
use crate::container::{Input, truncated};
use crate::{DecodeError, Ffmpeg, Random, Result, Window};

/// Of all channels together, before or after resampling: 100 minutes of mono at 44.1 kHz.
pub const MAX_SAMPLES: u64 = 1 << 28;
pub const SAMPLE_RATES: RangeInclusive<u32> = 100..=768_000;

#[derive(Clone, Debug, Default)]
pub struct AudioOptions {
    /// `None` keeps each file's own.
    pub sample_rate: Option<u32>,
    pub seconds: Option<f64>,
    pub window: Window,
    /// Takes the mean of the channels.
    pub mono: bool,
    /// Its position among the audio streams.
    pub stream: Option<usize>,
    /// For the few codecs that are not built in.
    pub ffmpeg: Ffmpeg,
}

impl AudioOptions {
    /// How many samples `seconds` are at this rate.
    pub fn window_length(&self, sample_rate: u32) -> Option<u64> {
        self.seconds.map(|seconds| ((seconds * f64::from(sample_rate)).round() as u64).max(1))
    }
}

#[derive(Debug)]
pub struct Sound {
    pub sample_rate: u32,
    /// At least one, all of one length, in WAV's order.
    pub channels: Vec<Vec<f32>>,
}

/// Holds the filters that one thread reuses from file to file.
#[derive(Default)]
pub struct AudioDecoder {
    resamplers: Resamplers,
}

impl AudioDecoder {
    /// Goes by the content, never by a name. `random` alone decides a random window.
    pub fn decode(&mut self, mut reader: impl Read + Seek, options: &AudioOptions, random: Random) -> Result<Sound> {
        guarded(|| self.decode_input(&mut Input::new(&mut reader), options, random))
    }

    fn decode_input(&mut self, input: &mut Input<'_>, options: &AudioOptions, random: Random) -> Result<Sound> {
        let mut track = Track::open(input, options.stream)?;
        let (sample_rate, channels) = (options.sample_rate.unwrap_or(track.rate), track.channels_kept(options));
        let (ratio, count) = (Ratio::new(track.rate, sample_rate), options.window_length(sample_rate));
        let mut start = 0;
        if let Some(count) = count {
            within_limit(count, channels)?;
            if options.window != Window::Start {
                let length = match track.length {
                    Some(length) => length,
                    None => {
                        let length = track.measure()?;
                        track = Track::open(input, options.stream)?;
                        length
                    }
                };
                start = options.window.offset(ratio.output_length(length).saturating_sub(count), random);
            }
        }
        let needed = ratio.input_for(start..count.map_or(u64::MAX, |count| start.saturating_add(count)));
        if let Some(length) = track.length {
            let declared = length.min(needed.end).saturating_sub(needed.start);
            within_limit(declared.max(ratio.output_length(declared)), channels)?;
        }
        let mut samples = Samples::new(needed.clone(), options.mono);
        samples.read(track, &options.ffmpeg)?;
        let mut channels = samples.channels;
        let available = ratio.output_length(needed.start + channels[0].len() as u64).saturating_sub(start);
        if available == 0 && needed.start > 0 {
            return Err(truncated());
        }
        let length = available.min(count.unwrap_or(u64::MAX));
        within_limit(length, channels.len())?;
        if !ratio.is_one() {
            let resampler = self.resamplers.get(ratio);
            for channel in &mut channels {
                *channel = resampler.resample(channel, needed.start, start..start + length);
            }
        }
        Ok(Sound { sample_rate, channels })
    }
}

fn within_limit(length: u64, channels: usize) -> Result<()> {
    match length.saturating_mul(channels as u64) {
        ..=MAX_SAMPLES => Ok(()),
        samples => Err(DecodeError::new(format!(
            "{samples} samples are over the limit of {MAX_SAMPLES}; take a part of it with seconds="
        ))),
    }
}

/// Symphonia asserts some things that a damaged file can break.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    fork::held_off(|| catch_unwind(AssertUnwindSafe(work))).unwrap_or_else(|_| Err(damaged()))
}

fn damaged() -> DecodeError {
    DecodeError::new("the audio is damaged")
}

impl From<symphonia::core::errors::Error> for DecodeError {
    fn from(error: symphonia::core::errors::Error) -> Self {
        use symphonia::core::errors::Error;
        match error {
            Error::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => truncated(),
            Error::ResetRequired => Self::new("it is several Ogg files joined together"),
            other => Self::new(other),
        }
    }
}
