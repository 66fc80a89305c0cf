//! From one packet to its samples.

use nanomp3_core::DecodeError::ReservoirUnavailable;
use nanomp3_core::MAX_SAMPLES_PER_FRAME;
use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_AAC, CODEC_ID_AC3, CODEC_ID_EAC3, CODEC_ID_MP1, CODEC_ID_MP2, CODEC_ID_MP3, CODEC_ID_OPUS,
    CODEC_ID_PCM_S16LE, CODEC_ID_VORBIS,
};
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::packet::Packet;
use symphonia::core::units::Duration;

use super::track::Track;
use super::{aac, opus, vorbis};
use crate::{DecodeError, Ffmpeg, Result, ffmpeg};

enum Engine {
    /// The commonest of all, in loops that vectorise.
    Pcm16 {
        channels: usize,
    },
    Symphonia(Box<dyn AudioDecoder>),
    /// It is faster than Symphonia's.
    Mpeg(Box<(nanomp3_core::Decoder, [f32; MAX_SAMPLES_PER_FRAME])>),
    Opus(opus::Decoder),
    SurroundVorbis(Box<vorbis::Decoder>),
    Ffmpeg(ffmpeg::Decoder),
}

pub(super) struct Codec {
    engine: Engine,
    rate: u32,
}

pub(super) fn unsupported() -> DecodeError {
    DecodeError::new("its audio codec is not supported")
}

impl Codec {
    pub fn new(track: &Track<'_>, ffmpeg: &Ffmpeg) -> Result<Self> {
        let parameters = &track.parameters;
        let by_ffmpeg = |purpose, codec, extra: &[u8]| {
            ffmpeg::Decoder::for_audio(ffmpeg.api(purpose)?, codec, extra).map(Engine::Ffmpeg)
        };
        let engine = match parameters.codec {
            CODEC_ID_PCM_S16LE => Engine::Pcm16 { channels: track.channels },
            CODEC_ID_MP1 | CODEC_ID_MP2 | CODEC_ID_MP3 => {
                Engine::Mpeg(Box::new((nanomp3_core::Decoder::new(), [0.0; MAX_SAMPLES_PER_FRAME])))
            }
            CODEC_ID_OPUS => Engine::Opus(opus::Decoder::new(&opus::Head::parse(parameters)?)?),
            CODEC_ID_VORBIS if track.channels > 2 => {
                Engine::SurroundVorbis(Box::new(vorbis::Decoder::new(parameters.extra_data.as_deref().unwrap_or(&[]))?))
            }
            CODEC_ID_AC3 => by_ffmpeg("AC-3", c"ac3", &[])?,
            CODEC_ID_EAC3 => by_ffmpeg("E-AC-3", c"eac3", &[])?,
            CODEC_ID_AAC if track.channels > 2 || aac::Config::parse(parameters).is_some_and(|aac| !aac.is_plain) => {
                by_ffmpeg(
                    "AAC other than mono or stereo AAC-LC",
                    c"aac",
                    &aac::config_bytes(parameters, track.channels),
                )?
            }
            codec => {
                let codecs = symphonia::default::get_codecs();
                codecs.get_audio_decoder(codec).ok_or_else(unsupported)?;
                Engine::Symphonia(codecs.make_audio_decoder(parameters, &AudioDecoderOptions::default())?)
            }
        };
        Ok(Self { engine, rate: track.rate })
    }

    /// Replaces `block` with the samples of each channel, delay and padding included.
    pub fn decode(&mut self, packet: &mut Packet, block: &mut Vec<Vec<f32>>) -> Result<()> {
        let check = |rate: u32| match rate == self.rate {
            true => Ok(()),
            false => Err(DecodeError::new(format!("it declares {} Hz and has samples at {rate} Hz", self.rate))),
        };
        match &mut self.engine {
            Engine::Pcm16 { channels } => {
                let sample = |bytes: [u8; 2]| f32::from(i16::from_le_bytes(bytes)) / 32768.0;
                deinterleave(packet.data.as_chunks().0, *channels, sample, block);
            }
            Engine::Symphonia(decoder) => {
                (packet.trim_start, packet.trim_end) = (Duration::ZERO, Duration::ZERO);
                let decoded = decoder.decode(packet)?;
                check(decoded.spec().rate())?;
                decoded.copy_to_vecs_planar(block);
            }
            Engine::Mpeg(state) => {
                let (decoder, samples) = &mut **state;
                let (frame, length) = match decoder.decode(&packet.data, samples).1 {
                    Ok(frame) => (frame, frame.samples_produced),
                    // After a seek or a cut, part of a frame lies in those before it.
                    Err(ReservoirUnavailable(frame)) => {
                        samples.fill(0.0);
                        (frame, if frame.sample_rate < 32000 { 576 } else { 1152 })
                    }
                    Err(cause) => return Err(DecodeError::new(cause)),
                };
                check(frame.sample_rate)?;
                let channels = usize::from(frame.channels.num());
                deinterleave(&samples[..length * channels], channels, |sample| sample, block);
            }
            Engine::Opus(decoder) => {
                let channels = decoder.channels;
                deinterleave(decoder.decode(&packet.data)?, channels, |sample| sample, block);
            }
            Engine::SurroundVorbis(decoder) => *block = decoder.decode(&packet.data)?,
            Engine::Ffmpeg(decoder) => {
                block.iter_mut().for_each(Vec::clear);
                decoder.send(Some(&ffmpeg::Packet::of(decoder.api, &packet.data)?))?;
                while let Some(frame) = decoder.receive()? {
                    check(frame.sample_rate())?;
                    if block.first().is_none_or(Vec::is_empty) {
                        block.resize_with(frame.channels()?.count(), Vec::new);
                    }
                    block.iter_mut().zip(frame.channels()?).for_each(|(all, more)| all.extend_from_slice(more));
                }
            }
        }
        Ok(())
    }
}

fn deinterleave<T: Copy>(samples: &[T], channels: usize, convert: impl Fn(T) -> f32, block: &mut Vec<Vec<f32>>) {
    block.resize_with(channels, Vec::new);
    for (at, channel) in block.iter_mut().enumerate() {
        channel.clear();
        match (channels, at) {
            (1, _) => channel.extend(samples.iter().map(|&sample| convert(sample))),
            (2, 0) => channel.extend(samples.as_chunks().0.iter().map(|&[left, _]| convert(left))),
            (2, _) => channel.extend(samples.as_chunks().0.iter().map(|&[_, right]| convert(right))),
            _ => channel.extend(samples.chunks_exact(channels).map(|frame| convert(frame[at]))),
        }
    }
}
