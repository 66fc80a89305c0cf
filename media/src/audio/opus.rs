//! Opus, by libopus. The header is that of RFC 7845.

use std::ffi::c_int;

use opusic_sys as sys;
use symphonia::core::codecs::audio::AudioCodecParameters;

use super::{damaged, vorbis};
use crate::Result;

pub(super) const RATE: u32 = 48_000;
/// 120 ms.
const LONGEST_PACKET: usize = 5760;

pub(super) struct Head {
    pub channels: u8,
    pub delay: u16,
    gain: i16,
    streams: u8,
    stereo_streams: u8,
    /// For each channel, the decoded one that it is.
    mapping: Vec<u8>,
}

impl Head {
    pub fn parse(parameters: &AudioCodecParameters) -> Result<Self> {
        let fields = parameters.extra_data.as_deref().and_then(|bytes| bytes.strip_prefix(b"OpusHead"));
        let Some(&[version, channels, d0, d1, _, _, _, _, g0, g1, family, ref table @ ..]) = fields else {
            return Err(damaged());
        };
        // MP4 has the same fields, as version 0 and big-endian.
        let number = if version == 0 { u16::from_be_bytes } else { u16::from_le_bytes };
        let (streams, stereo_streams, mut mapping) = match (family, table) {
            (0, _) if matches!(channels, 1 | 2) => (1, channels - 1, vec![0, 1]),
            (1 | 2 | 255, [streams, stereo, mapping @ ..]) if mapping.len() >= channels.into() => {
                (*streams, *stereo, mapping.to_vec())
            }
            _ => return Err(super::codec::unsupported()),
        };
        if family == 1 {
            mapping = vorbis::wav_order(channels.into()).into_iter().map(|at| mapping[at]).collect();
        }
        let (delay, gain) = (number([d0, d1]), number([g0, g1]).cast_signed());
        Ok(Self { channels, delay, gain, streams, stereo_streams, mapping })
    }
}

pub(super) struct Decoder {
    state: *mut sys::OpusMSDecoder,
    pub channels: usize,
    samples: Vec<f32>,
}

impl Decoder {
    pub fn new(head: &Head) -> Result<Self> {
        let [channels, streams, stereo_streams] = [head.channels, head.streams, head.stereo_streams].map(c_int::from);
        let (mapping, mut status) = (head.mapping.as_ptr(), 0);
        // SAFETY: the mapping has an entry for each channel, and libopus checks the rest.
        let state = unsafe {
            sys::opus_multistream_decoder_create(
                RATE as i32,
                channels,
                streams,
                stereo_streams,
                mapping,
                &raw mut status,
            )
        };
        if state.is_null() {
            return Err(damaged());
        }
        // SAFETY: this request takes one integer.
        unsafe { sys::opus_multistream_decoder_ctl(state, sys::OPUS_SET_GAIN_REQUEST, c_int::from(head.gain)) };
        Ok(Self { state, channels: channels as usize, samples: vec![0.0; LONGEST_PACKET * channels as usize] })
    }

    /// Interleaved.
    pub fn decode(&mut self, packet: &[u8]) -> Result<&[f32]> {
        let size = packet.len().try_into().ok().filter(|&size| size > 0).ok_or_else(damaged)?;
        let (samples, room) = (self.samples.as_mut_ptr(), LONGEST_PACKET as c_int);
        // SAFETY: the buffer has that much room for each channel.
        let count = unsafe { sys::opus_multistream_decode_float(self.state, packet.as_ptr(), size, samples, room, 0) };
        Ok(&self.samples[..usize::try_from(count).map_err(|_| damaged())? * self.channels])
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: nothing else frees it.
        unsafe { sys::opus_multistream_decoder_destroy(self.state) }
    }
}
