//! AAC's `AudioSpecificConfig`, as far as it decides the rate and the decoder.

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::io::{BitReaderLtr, ReadBitsLtr};

const RATES: [u32; 13] = [96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350];
const LOW_COMPLEXITY: u32 = 2;
/// HE-AAC doubles the rate of its core, and version 2 also makes stereo of mono.
const HIGH_EFFICIENCY: u32 = 5;
const HIGH_EFFICIENCY_2: u32 = 29;
const EXTENSION_MARK: u32 = 0x2b7;

pub(super) struct Config {
    pub rate: u32,
    pub channels: Option<usize>,
    /// Whether Symphonia decodes it.
    pub is_plain: bool,
}

fn rate(bits: &mut BitReaderLtr<'_>) -> Option<u32> {
    match bits.read_bits_leq32(4).ok()? {
        15 => bits.read_bits_leq32(24).ok(),
        index => RATES.get(index as usize).copied(),
    }
}

impl Config {
    pub fn parse(parameters: &AudioCodecParameters) -> Option<Self> {
        let bits = &mut BitReaderLtr::new(parameters.extra_data.as_ref()?);
        let (profile, core_rate) = (bits.read_bits_leq32(5).ok().filter(|&profile| profile < 31)?, rate(bits)?);
        let layout = bits.read_bits_leq32(4).ok()? as usize;
        let channels = [None, Some(1), Some(2), Some(3), Some(4), Some(5), Some(6), Some(8)].get(layout).copied()?;
        if profile == HIGH_EFFICIENCY || profile == HIGH_EFFICIENCY_2 {
            let channels = if profile == HIGH_EFFICIENCY { channels } else { Some(2) };
            return Some(Self { rate: rate(bits)?, channels, is_plain: false });
        }
        let is_plain = profile == LOW_COMPLEXITY && channels.is_some() && bits.read_bits_leq32(3).ok()? == 0;
        // The other way to declare HE-AAC, which old decoders overlook.
        let is_extended = bits.read_bits_leq32(17).ok() == Some(EXTENSION_MARK << 6 | HIGH_EFFICIENCY << 1 | 1);
        let rate = if is_plain && is_extended { rate(bits)? } else { core_rate };
        Some(Self { rate, channels, is_plain: is_plain && !is_extended })
    }
}

/// An ADTS file has none, so there it is made up.
pub(super) fn config_bytes(parameters: &AudioCodecParameters, channels: usize) -> Vec<u8> {
    parameters.extra_data.as_ref().map_or_else(
        || {
            let rate = RATES.iter().position(|&rate| Some(rate) == parameters.sample_rate).unwrap_or(0);
            (((LOW_COMPLEXITY as usize) << 11 | rate << 7 | channels.min(7) << 3) as u16).to_be_bytes().into()
        },
        |bytes| bytes.to_vec(),
    )
}
