//! What the headers of files with several streams say. It needs no FFmpeg, and has the facts that Symphonia leaves out.

mod avi;
mod boxes;
mod input;
pub(crate) mod matroska;
mod mp4;

use image::metadata::Orientation;

pub(crate) use self::input::Input;
use crate::image::Size;
use crate::{DecodeError, Result};

const MAX_STREAMS: usize = 1024;
const MOST_REREADS: u64 = 16;
const LEAST_PACKET_BYTES: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    /// Also QuickTime.
    Mp4,
    /// Also WebM.
    Matroska,
    Avi,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    Audio,
    Video,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stream {
    pub kind: Kind,
    pub id: u32,
    pub is_default: bool,
    /// As stored, before it is turned upright.
    pub size: Size,
    pub orientation: Option<Orientation>,
    pub fps: Option<f64>,
    pub channels: u32,
    pub sample_rate: u32,
    /// The seconds at the start that are not to be played.
    pub delay: Option<f64>,
    /// Without the delay.
    pub seconds: Option<f64>,
}

pub(crate) struct Header {
    pub format: &'static str,
    pub streams: Vec<Stream>,
    /// Whether the file is shorter than it declares.
    pub is_truncated: bool,
}

impl Container {
    pub fn of(input: &mut Input<'_>) -> Option<Self> {
        let start = input.bytes::<12>(0)?;
        match (&start[..4], &start[4..8], &start[8..]) {
            (b"\x1a\x45\xdf\xa3", ..) => Some(Self::Matroska),
            (b"RIFF", _, b"AVI ") => Some(Self::Avi),
            (_, b"ftyp" | b"moov" | b"mdat" | b"wide" | b"free" | b"skip", _) => Some(Self::Mp4),
            _ => None,
        }
    }

    pub fn header(self, input: &mut Input<'_>) -> Result<Header> {
        let header = match self {
            Self::Mp4 => mp4::header(input),
            Self::Matroska => matroska::header(input),
            Self::Avi => avi::header(input),
        };
        header.ok_or_else(|| DecodeError::new("its list of streams is missing: it is truncated or damaged"))
    }
}

impl Header {
    /// A stream, and its position among those of its kind. Unless one is `wanted`, the finest of the default ones.
    pub fn choose(&self, kind: Kind, wanted: Option<usize>) -> Result<(usize, Stream)> {
        let streams = || self.streams.iter().copied().filter(|stream| stream.kind == kind).enumerate();
        let rank = |(at, stream): &(usize, Stream)| {
            (stream.is_default, stream.size.pixels(), stream.sample_rate, std::cmp::Reverse(*at))
        };
        let found = wanted.map_or_else(|| streams().max_by_key(rank), |at| streams().nth(at));
        found.ok_or_else(|| no_stream(kind, wanted))
    }
}

/// How much more may be read from a file. An index can point at the same bytes again and again, and so make a small file
/// endless.
pub(crate) struct Allowance(u64);

impl Allowance {
    pub fn of(input: &Input<'_>) -> Self {
        Self(input.length.saturating_mul(MOST_REREADS))
    }

    pub fn spend(&mut self, packet_bytes: usize) -> Result<()> {
        let left = self.0.checked_sub((packet_bytes as u64).max(LEAST_PACKET_BYTES));
        self.0 = left.ok_or_else(|| DecodeError::new("its index lists far more than the file holds"))?;
        Ok(())
    }
}

pub(crate) fn no_stream(kind: Kind, wanted: Option<usize>) -> DecodeError {
    let kind = if kind == Kind::Audio { "audio" } else { "video" };
    DecodeError::new(format!("it has no {kind} stream{}", wanted.map(|at| format!(" {at}")).unwrap_or_default()))
}

pub(crate) fn truncated() -> DecodeError {
    DecodeError::new("the file is truncated")
}

fn positive(value: f64) -> Option<f64> {
    (value.is_finite() && value > 0.0).then_some(value)
}

/// Clockwise, after any mirroring from left to right. An angle that is no multiple of 90 is rounded to one.
fn orientation(degrees: f64, is_mirrored: bool) -> Option<Orientation> {
    let quarters = (degrees / 90.0).round().rem_euclid(4.0) as usize;
    Orientation::from_exif(if is_mirrored { [2, 7, 4, 5] } else { [1, 6, 3, 8] }[quarters % 4])
}
