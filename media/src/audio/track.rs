//! One audio stream: its packets, and which of their samples are to be played.

use std::io::ErrorKind::UnexpectedEof;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_OPUS};
use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, SeekMode, SeekTo};
use symphonia::core::meta::RawValue;
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use super::format::Format;
use super::{AudioOptions, SAMPLE_RATES, aac, opus};
use crate::container::{Input, Kind, matroska, no_stream, truncated};
use crate::{DecodeError, Result};

/// A lossy decoder needs some packets before its output is what it would have been without the seek.
const WARM_UP_SECONDS: f64 = 0.5;

pub(super) struct Track<'a> {
    reader: Box<dyn FormatReader + 'a>,
    /// Packets that were read too early, with the next one last.
    held: Vec<Packet>,
    id: u32,
    pub format: Format,
    pub name: &'static str,
    pub parameters: AudioCodecParameters,
    pub rate: u32,
    pub channels: usize,
    samples_per_tick: f64,
    /// The time of the first sample that is played, in samples.
    origin: i64,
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
        let blocks = stream.filter(|_| will_decode && format == Format::Matroska);
        let blocks = blocks.and_then(|stream| matroska::blocks(input, stream.id)).unwrap_or_default();
        if will_decode && (blocks.is_truncated || header.as_ref().is_some_and(|header| header.is_truncated)) {
            return Err(truncated());
        }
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
            (Format::Matroska | Format::Adts, _) => (0, delay, None),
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

    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        if let Some(packet) = self.held.pop() {
            return Ok(Some(packet));
        }
        loop {
            match self.reader.next_packet() {
                Ok(Some(packet)) if packet.track_id != self.id => {}
                // A live recording just stops. That it does so after a whole block has been checked.
                Err(Error::IoError(error)) if error.kind() == UnexpectedEof && self.format == Format::Matroska => {
                    return Ok(None);
                }
                packet => return Ok(packet?),
            }
        }
    }

    /// Which sample is played at this time.
    pub fn position(&self, time: Timestamp) -> i64 {
        ((time.get() as f64 * self.samples_per_tick).round() as i64).saturating_sub(self.origin)
    }

    /// The same for a packet of `length` samples. Matroska rounds its times, which packets of one length allow to undo.
    pub fn exact_position(&self, time: Timestamp, length: usize) -> i64 {
        let (stated, length, delay) = (self.position(time), length as f64, self.delay as f64);
        let in_step = (((stated as f64 + delay) / length).round() * length - delay) as i64;
        let is_rounded = self.format == Format::Matroska && stated.abs_diff(in_step) as f64 <= self.samples_per_tick;
        if is_rounded { in_step } else { stated }
    }

    /// The length, by going through the packets without decoding them.
    pub fn measure(mut self) -> Result<u64> {
        let (mut last, mut end) = (None, 0);
        while let Some(packet) = self.next_packet()? {
            let gap = last.replace(packet.pts).map_or(Duration::ZERO, |last| packet.pts.abs_delta(last));
            let is_whole = !packet.dur.is_zero() && self.padding == 0;
            end = self.position(packet.pts.saturating_add(if is_whole { packet.block_dur() } else { gap }));
        }
        // A short last block of a Matroska file can pass for a full one.
        let most = self.estimate.filter(|_| self.format == Format::Matroska).unwrap_or(u64::MAX);
        Ok((end.max(0) as u64).saturating_sub(self.padding).min(most))
    }

    /// Goes to a packet early enough for `sample`, and tells whether that may have left any out.
    pub fn seek(&mut self, sample: u64) -> Result<bool> {
        let is_lossless = matches!(self.format, Format::Wav | Format::Aiff | Format::Flac);
        let target = sample as f64 - if is_lossless { 0.0 } else { WARM_UP_SECONDS * f64::from(self.rate) };
        if target <= 0.0 {
            return Ok(false);
        }
        let ts = Timestamp::new(((target + self.origin as f64) / self.samples_per_tick) as i64);
        if self.reader_can_seek((target + self.origin as f64) / f64::from(self.rate)) {
            self.reader.seek(SeekMode::Accurate, SeekTo::Timestamp { ts, track_id: self.id })?;
            return Ok(true);
        }
        let mut last_due = None;
        while let Some(packet) = self.next_packet()? {
            if self.position(packet.pts) as f64 > target {
                self.held.push(packet);
                break;
            }
            last_due = Some(packet);
        }
        self.held.extend(last_due);
        Ok(true)
    }

    /// Symphonia seeks wrongly in ADPCM and Matroska, for ever among Ogg streams, and not past the end of any in an MP4.
    fn reader_can_seek(&self, seconds: f64) -> bool {
        let mut others = self.reader.tracks().iter().filter(|track| track.id != self.id);
        match self.format {
            Format::Matroska => false,
            Format::Ogg => others.next().is_none(),
            Format::Mp4 => others.all(|track| {
                let length = track.time_base.zip(track.duration).and_then(|(base, ticks)| base.calc_duration(ticks));
                length.is_some_and(|length| length.as_secs_f64() > seconds + WARM_UP_SECONDS)
            }),
            _ => self.parameters.frames_per_block.is_none_or(|frames| frames == 1),
        }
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
