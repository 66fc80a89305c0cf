//! One audio stream: its codec, and which of its samples are to be played.

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_OPUS};
use symphonia::core::formats::FormatReader;
use symphonia::core::meta::RawValue;
use symphonia::core::packet::Packet;

use super::format::Format;
use super::{AudioOptions, SAMPLE_RATES, aac, opus};
use crate::container::{Allowance, Input, Kind, matroska, no_stream, truncated};
use crate::{DecodeError, Result};

pub(super) struct Track<'a> {
    pub reader: Box<dyn FormatReader + 'a>,
    /// Packets that were read too early, with the next one last.
    pub held: Vec<Packet>,
    pub allowance: Allowance,
    pub id: u32,
    pub format: Format,
    pub name: &'static str,
    pub parameters: AudioCodecParameters,
    pub rate: u32,
    pub channels: usize,
    pub samples_per_tick: f64,
    /// The time of the first sample that is played, in samples.
    pub origin: i64,
    /// How many decoded samples come before that one.
    pub delay: u64,
    /// How many are played, if the file says so exactly, and else roughly.
    pub length: Option<u64>,
    pub estimate: Option<u64>,
    /// How many at the end are not played, where `length` does not tell.
    pub padding: u64,
}

impl<'a> Track<'a> {
    /// Reads the header alone.
    pub fn describe(input: &'a mut Input<'_>, wanted: Option<usize>) -> Result<Self> {
        Self::new(input, wanted, false)
    }

    pub fn open(input: &'a mut Input<'_>, wanted: Option<usize>) -> Result<Self> {
        Self::new(input, wanted, true)
    }

    fn new(input: &'a mut Input<'_>, wanted: Option<usize>, will_decode: bool) -> Result<Self> {
        let (format, start) = Format::of(input)?;
        let header = format.container().map(|container| container.header(input)).transpose()?;
        let stream = header.as_ref().map(|header| header.choose(Kind::Audio, wanted)).transpose()?.map(|found| found.1);
        let blocks = stream.filter(|stream| format == Format::Matroska && (will_decode || stream.seconds.is_none()));
        let blocks = blocks.and_then(|stream| matroska::blocks(input, stream.id)).unwrap_or_default();
        if will_decode && (blocks.is_truncated || header.as_ref().is_some_and(|header| header.is_truncated)) {
            return Err(truncated());
        }
        let allowance = Allowance::of(input);
        let mut reader = format.reader(input, start)?;
        let gapless = if format == Format::Mp4 { itunes_gapless(reader.as_mut()) } else { None };
        let mut tracks =
            reader.tracks().iter().filter_map(|track| Some((track, track.codec_params.as_ref()?.audio()?)));
        let (track, parameters) = match stream {
            Some(stream) => tracks.find(|(track, _)| track.id == stream.id).ok_or_else(super::codec::unsupported)?,
            None => tracks.nth(wanted.unwrap_or(0)).ok_or_else(|| no_stream(Kind::Audio, wanted))?,
        };
        let (mut parameters, stream) = (parameters.clone(), stream.unwrap_or_default());
        let mut rate = parameters.sample_rate.unwrap_or(0);
        let mut channels = parameters.channels.as_ref().map_or(stream.channels as usize, |channels| channels.count());
        let mut codec_delay = 0;
        if parameters.codec == CODEC_ID_OPUS {
            let head = opus::Head::parse(&parameters)?;
            (rate, channels, codec_delay) = (opus::RATE, head.channels.into(), head.delay.into());
        } else if let Some(config) = aac::Config::parse(&parameters).filter(|_| parameters.codec == CODEC_ID_AAC) {
            (rate, channels) = (config.rate, config.channels.unwrap_or(channels));
        }
        if !SAMPLE_RATES.contains(&rate) || channels == 0 {
            return Err(DecodeError::new(format!("it declares {channels} channels at {rate} Hz")));
        }
        parameters.sample_rate = Some(rate);

        let samples = |seconds: f64| (seconds * f64::from(rate)).round() as u64;
        let (stated, delay) = (stream.seconds.map(samples), stream.delay.map_or(codec_delay, samples));
        let (origin, delay, length) = match (format, gapless) {
            (Format::Mp4, Some((delay, length))) if stream.delay.is_none() => (delay, delay, Some(length)),
            (Format::Mp4, _) if stream.delay.is_none() => (delay, delay, stated.map(|all| all.saturating_sub(delay))),
            (Format::Mp4, _) => (delay, delay, stated),
            // A part that was cut out of a stream may keep its times.
            (Format::Matroska | Format::Adts, _) => (samples(blocks.start), delay, None),
            // Only the header that states the delay is sure to state the length.
            (Format::Mpeg, _) => (0, track.delay.unwrap_or(0).into(), track.delay.and(track.num_frames)),
            _ => {
                let origin = track.start_ts.get().max(0) as u64 + delay;
                (origin, delay, track.num_frames.map(|end| end.saturating_sub(origin)))
            }
        };
        if will_decode && format == Format::Ogg && length.is_none() {
            return Err(DecodeError::new("its last page cannot be reached: it is truncated or damaged"));
        }
        let name = match format {
            Format::Wav => "wav",
            Format::Aiff => "aiff",
            Format::Flac => "flac",
            Format::Ogg if parameters.codec == CODEC_ID_OPUS => "opus",
            Format::Ogg => "ogg",
            _ => header.map_or(reader.format_info().short_name, |header| header.format),
        };
        let tick = track.time_base.map(|base| f64::from(base.numer.get()) / f64::from(base.denom.get()));
        Ok(Self {
            held: Vec::new(),
            id: track.id,
            samples_per_tick: tick.map_or(1.0, |seconds| seconds * f64::from(rate)),
            origin: origin as i64,
            estimate: stated.or(track.num_frames),
            padding: samples(blocks.padding),
            reader,
            allowance,
            format,
            name,
            parameters,
            rate,
            channels,
            delay,
            length,
        })
    }

    pub fn channels_kept(&self, options: &AudioOptions) -> usize {
        if options.mono { 1 } else { self.channels }
    }
}

/// The delay and the length that Apple's encoder states in a tag, as its second and fourth hexadecimal numbers.
fn itunes_gapless(reader: &mut dyn FormatReader) -> Option<(u64, u64)> {
    let metadata = reader.metadata();
    let tag = metadata.current()?.media.tags.iter().find(|tag| tag.raw.key.ends_with("iTunSMPB"))?;
    let RawValue::String(text) = &tag.raw.value else { return None };
    let number = |at| u64::from_str_radix(text.split_whitespace().nth(at)?, 16).ok();
    number(1).zip(number(3)).filter(|&(_, length)| length > 0)
}
