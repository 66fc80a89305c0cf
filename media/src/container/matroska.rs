//! The streams of a Matroska or WebM file.

use super::{Header, Input, Kind, MAX_STREAMS, Stream, orientation, positive};

const EBML: u64 = 0x1a45_dfa3;
const DOC_TYPE: u64 = 0x4282;
const SEGMENT: u64 = 0x1853_8067;
const INFO: u64 = 0x1549_a966;
const TIMESTAMP_SCALE: u64 = 0x2a_d7b1;
const DURATION: u64 = 0x4489;
const TRACKS: u64 = 0x1654_ae6b;
const TRACK_ENTRY: u64 = 0xae;
const TRACK_NUMBER: u64 = 0xd7;
const TRACK_TYPE: u64 = 0x83;
const FLAG_DEFAULT: u64 = 0x88;
const DEFAULT_DURATION: u64 = 0x23_e383;
const CODEC_DELAY: u64 = 0x56aa;
const VIDEO: u64 = 0xe0;
const PIXEL_WIDTH: u64 = 0xb0;
const PIXEL_HEIGHT: u64 = 0xba;
const PROJECTION: u64 = 0x7670;
const POSE_YAW: u64 = 0x7673;
const POSE_ROLL: u64 = 0x7675;
const AUDIO: u64 = 0xe1;
const SAMPLING_FREQUENCY: u64 = 0xb5;
const CHANNELS: u64 = 0x9f;
const CLUSTER: u64 = 0x1f43_b675;
const TIMESTAMP: u64 = 0xe7;
const SIMPLE_BLOCK: u64 = 0xa3;
const BLOCK_GROUP: u64 = 0xa0;
const BLOCK: u64 = 0xa1;
const DISCARD_PADDING: u64 = 0x75a2;

const NANOSECOND: f64 = 1e-9;
const USUAL_TICK: f64 = 1e-3;

#[derive(Clone, Copy)]
struct Element {
    id: u64,
    /// Of its content. An element of unknown size, which live recordings have, ends where it starts.
    start: u64,
    end: u64,
}

/// A number whose first bits tell its width, with those bits, and the width.
fn marked_number(input: &mut Input<'_>, at: u64) -> Option<(u64, u64)> {
    let width = u64::from(input.bytes::<1>(at)?[0].leading_zeros()) + 1;
    Some((input.number(at, width)?, width))
}

impl Element {
    /// The element at `at`, which moves on to its first child if `is_entered`, and else past it.
    fn next(input: &mut Input<'_>, at: &mut u64, is_entered: impl Fn(u64) -> bool) -> Option<Self> {
        let (id, id_width) = marked_number(input, *at)?;
        let (size, size_width) = marked_number(input, *at + id_width)?;
        let (start, unknown) = (*at + id_width + size_width, (1 << (7 * size_width)) - 1);
        let end = if size & unknown == unknown { start } else { start + (size & unknown) };
        *at = if is_entered(id) { start } else { end };
        Some(Self { id, start, end })
    }

    fn number(self, input: &mut Input<'_>) -> Option<u64> {
        input.number(self.start, self.end - self.start)
    }

    fn float(self, input: &mut Input<'_>) -> Option<f64> {
        let bits = self.number(input)?;
        Some(if self.end - self.start == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
    }

    fn seconds(self, input: &mut Input<'_>) -> Option<f64> {
        positive(self.number(input)? as f64 * NANOSECOND)
    }
}

pub(super) fn header(input: &mut Input<'_>) -> Option<Header> {
    let mut header = Header { format: "mkv", streams: Vec::new(), is_truncated: false };
    let (mut at, mut tick, mut ticks) = (0, USUAL_TICK, None);
    while let Some(element) = Element::next(input, &mut at, |id| matches!(id, EBML | SEGMENT | INFO | TRACKS)) {
        match element.id {
            DOC_TYPE if input.bytes(element.start) == Some(*b"webm") => header.format = "webm",
            SEGMENT => header.is_truncated = element.end > input.length,
            TIMESTAMP_SCALE => tick = element.seconds(input)?,
            DURATION => ticks = element.float(input),
            TRACK_ENTRY if header.streams.len() < MAX_STREAMS => header.streams.push(stream(input, element)?),
            CLUSTER if !header.streams.is_empty() => break,
            _ => {}
        }
    }
    for stream in &mut header.streams {
        stream.seconds = ticks.and_then(|ticks| positive(ticks * tick - stream.delay.unwrap_or(0.0)));
    }
    (!header.streams.is_empty()).then_some(header)
}

fn stream(input: &mut Input<'_>, entry: Element) -> Option<Stream> {
    let mut stream = Stream { is_default: true, ..Stream::default() };
    let (mut at, mut yaw, mut roll) = (entry.start, 0.0, 0.0);
    while at < entry.end {
        let element = Element::next(input, &mut at, |id| matches!(id, VIDEO | PROJECTION | AUDIO))?;
        match element.id {
            TRACK_NUMBER => stream.id = element.number(input)? as u32,
            TRACK_TYPE if element.number(input)? == 1 => stream.kind = Kind::Video,
            TRACK_TYPE if element.number(input)? == 2 => stream.kind = Kind::Audio,
            FLAG_DEFAULT => stream.is_default = element.number(input)? != 0,
            DEFAULT_DURATION => stream.fps = element.seconds(input).map(f64::recip),
            CODEC_DELAY => stream.delay = element.seconds(input),
            PIXEL_WIDTH => stream.size.width = element.number(input)?.try_into().ok()?,
            PIXEL_HEIGHT => stream.size.height = element.number(input)?.try_into().ok()?,
            POSE_YAW => yaw = element.float(input)?,
            POSE_ROLL => roll = element.float(input)?,
            SAMPLING_FREQUENCY => stream.sample_rate = element.float(input)? as u32,
            CHANNELS => stream.channels = element.number(input)? as u32,
            _ => {}
        }
    }
    stream.orientation = orientation(-roll, yaw.abs() == 180.0);
    Some(stream)
}

/// What only a walk over all the blocks of a stream tells.
#[derive(Default)]
pub(crate) struct Blocks {
    pub count: u64,
    /// When the earliest is due, and the seconds from it to the latest.
    pub start: f64,
    pub span: f64,
    /// The seconds at the end of the last that are not to be played.
    pub padding: f64,
    pub is_truncated: bool,
}

pub(crate) fn blocks(input: &mut Input<'_>, stream: u32) -> Option<Blocks> {
    let (mut blocks, mut at, mut tick, mut is_ours) = (Blocks::default(), 0, USUAL_TICK, false);
    let (mut cluster, mut earliest, mut latest) = (0.0, f64::INFINITY, f64::NEG_INFINITY);
    while let Some(element) = Element::next(input, &mut at, |id| matches!(id, SEGMENT | INFO | CLUSTER | BLOCK_GROUP)) {
        match element.id {
            SIMPLE_BLOCK | BLOCK if element.end > input.length => blocks.is_truncated = true,
            TIMESTAMP_SCALE => tick = element.seconds(input)?,
            TIMESTAMP => cluster = element.number(input)? as f64,
            SIMPLE_BLOCK | BLOCK => {
                let (track, width) = marked_number(input, element.start)?;
                is_ours = track ^ (1 << (7 * width)) == u64::from(stream);
                if is_ours {
                    let time = cluster + f64::from(input.number(element.start + width, 2)? as i16);
                    (earliest, latest) = (earliest.min(time), latest.max(time));
                    let (start, span) = (earliest * tick, (latest - earliest) * tick);
                    blocks = Blocks { count: blocks.count + 1, start, span, ..Blocks::default() };
                }
            }
            DISCARD_PADDING if is_ours && input.number(element.start, 1)? < 0x80 => {
                blocks.padding = element.seconds(input).unwrap_or(0.0);
            }
            _ => {}
        }
    }
    Some(blocks)
}
