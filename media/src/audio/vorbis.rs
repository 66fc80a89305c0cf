//! Vorbis with more than two channels, whose coupling Symphonia 0.6 undoes in the wrong order.

use lewton::audio::{PreviousWindowRight, read_audio_packet_generic};
use lewton::header::{IdentHeader, SetupHeader, read_header_ident, read_header_setup};

use super::damaged;
use crate::Result;

const IDENTIFICATION_BYTES: usize = 30;

/// Where each of WAV's channels stands in Vorbis's order, which Opus has too.
pub(super) fn wav_order(channels: usize) -> Vec<usize> {
    match channels {
        3 => vec![0, 2, 1],
        5 => vec![0, 2, 1, 3, 4],
        6 => vec![0, 2, 1, 5, 3, 4],
        7 => vec![0, 2, 1, 6, 5, 3, 4],
        8 => vec![0, 2, 1, 7, 5, 6, 3, 4],
        _ => (0..channels).collect(),
    }
}

pub(super) struct Decoder {
    identification: IdentHeader,
    setup: SetupHeader,
    overlap: PreviousWindowRight,
}

impl Decoder {
    /// `headers` holds the identification header and then the setup header.
    pub fn new(headers: &[u8]) -> Result<Self> {
        let (first, rest) = headers.split_at_checked(IDENTIFICATION_BYTES).ok_or_else(damaged)?;
        let identification = read_header_ident(first).map_err(|_| damaged())?;
        let blocks = (identification.blocksize_0, identification.blocksize_1);
        let setup = read_header_setup(rest, identification.audio_channels, blocks).map_err(|_| damaged())?;
        Ok(Self { identification, setup, overlap: PreviousWindowRight::new() })
    }

    pub fn decode(&mut self, packet: &[u8]) -> Result<Vec<Vec<f32>>> {
        let mut channels: Vec<Vec<f32>> =
            read_audio_packet_generic(&self.identification, &self.setup, packet, &mut self.overlap)
                .map_err(|_| damaged())?;
        Ok(wav_order(channels.len()).into_iter().map(|at| std::mem::take(&mut channels[at])).collect())
    }
}
