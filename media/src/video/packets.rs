//! Which frames are wanted, and the packets that lead to them. Nothing is decoded here.

use super::VideoOptions;
use crate::ffmpeg::{Demuxer, Packet};
use crate::{DecodeError, Random, Result};

/// No codec stores more frames than this ahead of one that is shown before them.
const MOST_REORDERED: usize = 16;
/// Later than any frame, with room for the arithmetic of a seek.
const THE_END: i64 = 1 << 56;

pub(super) struct Plan {
    /// In the order of the file. Where some are left out, a key frame follows.
    pub packets: Vec<Packet>,
    /// The positions in `packets` of those that are shown, in the order of showing.
    pub shown: Vec<usize>,
    /// For each frame of the clip, a position in `shown`.
    pub wanted: Vec<usize>,
}

impl Plan {
    pub fn by_reading_all(demuxer: &mut Demuxer<'_>, options: &VideoOptions, random: Random) -> Result<Self> {
        let mut packets = Vec::new();
        read_past(demuxer, i64::MAX, &mut packets)?;
        let (first, last) = span(&packets).ok_or_else(|| DecodeError::new("the video has no frames"))?;
        Ok(Self::new(packets, &times(first, last, demuxer.ticks_per_second(), options, random)))
    }

    /// Reads only from the key frame before each wanted frame. `None` if the stream does not allow that.
    pub fn by_seeking(demuxer: &mut Demuxer<'_>, options: &VideoOptions, random: Random) -> Result<Option<Self>> {
        let (mut packets, mut ending) = (Vec::from_iter(demuxer.next_packet()?), Vec::new());
        let Some(start) = packets.first().filter(|packet| packet.is_timed()).map(Packet::time) else { return Ok(None) };
        read_past(demuxer, start.max(0), &mut packets)?;
        demuxer.seek(THE_END)?;
        read_past(demuxer, i64::MAX, &mut ending)?;
        let Some(((first, _), (_, last))) = span(&packets).zip(span(&ending)).filter(|(a, b)| a.0 <= b.1) else {
            return Ok(None);
        };
        let times = times(first, last, demuxer.ticks_per_second(), options, random);
        let mut is_in_place = false;
        for &time in &times {
            let ahead = packets.iter().rev().take(2 * MOST_REORDERED + 1).filter(|packet| packet.time() > time).count();
            if ahead > MOST_REORDERED {
                continue;
            }
            let reached = packets.last().map_or(start, Packet::time);
            if !is_in_place || demuxer.key_before(time).is_some_and(|key| key > reached) {
                if !jump(demuxer, time, &mut packets)? {
                    return Ok(None);
                }
                is_in_place = true;
            }
            read_past(demuxer, time, &mut packets)?;
        }
        Ok(Some(Self::new(packets, &times)))
    }

    fn new(packets: Vec<Packet>, times: &[i64]) -> Self {
        let mut shown: Vec<usize> = shown(&packets).collect();
        shown.sort_by_key(|&at| packets[at].time());
        let on_screen = |&time: &i64| shown.partition_point(|&at| packets[at].time() <= time).saturating_sub(1);
        Self { wanted: times.iter().map(on_screen).collect(), packets, shown }
    }
}

/// A stream that was cut out of another may begin with frames that cannot be decoded.
fn shown(packets: &[Packet]) -> impl Iterator<Item = usize> {
    let key = packets.iter().position(Packet::is_key).unwrap_or(0);
    (key..packets.len()).filter(move |&at| packets[at].is_shown() && packets[at].time() >= packets[key].time())
}

/// The times of the first frame and of the last.
fn span(packets: &[Packet]) -> Option<(i64, i64)> {
    let times = || shown(packets).map(|at| packets[at].time());
    times().min().zip(times().max())
}

/// Evenly spaced, with both ends. A single one lies in the middle.
fn times(first: i64, last: i64, ticks_per_second: f64, options: &VideoOptions, random: Random) -> Vec<i64> {
    let whole = last.abs_diff(first);
    let length = options.seconds.map_or(whole, |seconds| whole.min((seconds * ticks_per_second).round() as u64));
    // Fine ticks, such as Matroska's milliseconds, have been rounded. A frame that is due one later is the one meant.
    let rounding = u64::from(ticks_per_second >= 1000.0);
    let start = first.saturating_add_unsigned(options.window.offset(whole - length, random).saturating_add(rounding));
    let (steps, parts) = if options.frames == 1 { (1..2, 2) } else { (0..options.frames, options.frames - 1) };
    steps
        .map(|step| start.saturating_add_unsigned((u128::from(length) * step as u128 / parts as u128) as u64))
        .collect()
}

/// Reads until no packet that is due by `time` can follow.
fn read_past(demuxer: &mut Demuxer<'_>, time: i64, packets: &mut Vec<Packet>) -> Result<()> {
    let mut later = 0;
    while later <= MOST_REORDERED
        && let Some(packet) = demuxer.next_packet()?
    {
        later += usize::from(packet.time() > time);
        packets.push(packet);
    }
    Ok(())
}

/// Makes reading go on from a key frame that is due by `time`, or from the last packet if that lies further on.
fn jump(demuxer: &mut Demuxer<'_>, time: i64, packets: &mut Vec<Packet>) -> Result<bool> {
    let reached = packets.last().map_or(-1, Packet::position);
    // An index may list the times of decoding, so the key frame that it gives can be due too late.
    for aim in [Some(time), demuxer.key_before(time).map(|key| key.saturating_sub(1))].into_iter().flatten() {
        demuxer.seek(aim)?;
        let Some(mut packet) = demuxer.next_packet()?.filter(|packet| packet.is_key() && packet.time() <= time) else {
            continue;
        };
        if packet.position() > reached {
            packets.push(packet);
            return Ok(true);
        }
        while packet.position() < reached {
            let Some(next) = demuxer.next_packet()? else { return Ok(false) };
            packet = next;
        }
        return Ok(packet.position() == reached);
    }
    Ok(false)
}
