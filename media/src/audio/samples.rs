//! Decoding a run of a track's samples.

use std::ops::Range;

use super::codec::Codec;
use super::format::Format;
use super::track::Track;
use super::{damaged, within_limit};
use crate::container::truncated;
use crate::{DecodeError, Ffmpeg, Result};

/// Where a length is derived from times, it can promise part of a packet more than there is.
const SHORTFALL: u64 = 2048;
/// Times stray by a packet or two. Beyond that the recording has paused, as a call does while it is muted.
const MOST_JITTER: u64 = 8192;
/// An MP3 that runs on for longer than its padding can is several files joined, and its header describes the first.
const MOST_MP3_PADDING: u64 = 3 * 1152;

pub(super) struct Samples {
    wanted: Range<u64>,
    mono: bool,
    /// From the start of `wanted` to its end or the track's. After reading there is at least one.
    pub channels: Vec<Vec<f32>>,
}

impl Samples {
    pub fn new(wanted: Range<u64>, mono: bool) -> Self {
        Self { wanted, mono, channels: Vec::new() }
    }

    pub fn read(&mut self, mut track: Track<'_>, ffmpeg: &Ffmpeg) -> Result<()> {
        let (mut codec, mut block) = (Codec::new(&track, ffmpeg)?, Vec::new());
        let expected = track.length.map_or(0, |length| length.min(self.wanted.end).saturating_sub(self.wanted.start));
        self.channels.resize_with(if self.mono { 1 } else { track.channels }, || Vec::with_capacity(expected as usize));
        let has_sought = track.seek(self.wanted.start)?;
        // Of the next sample to be decoded. After a seek, the first packet that gives any tells it.
        let mut position = (!has_sought).then_some(-(track.delay.min(i64::MAX as u64) as i64));
        let (mut failure, stop) = (None::<DecodeError>, self.wanted.end.saturating_add(track.padding));
        let (mut reached, may_pause) = (0, track.format.container().is_some());
        while reached < stop
            && let Some(mut packet) = track.next_packet()?
        {
            match (codec.decode(&mut packet, &mut block), failure.take()) {
                // What follows the last good packet of an MP3 is often a tag.
                (Err(error), earlier) if track.format == Format::Mpeg => failure = earlier.or(Some(error)),
                (Err(error), _) | (_, Some(error)) => return Err(error),
                (Ok(()), None) if block.first().is_none_or(Vec::is_empty) => {}
                (Ok(()), None) => {
                    let stated = track.exact_position(packet.pts, block[0].len());
                    let mut start = position.unwrap_or(stated);
                    if may_pause && stated > start.saturating_add_unsigned(MOST_JITTER) {
                        start = stated;
                        self.add_silence_until(start)?;
                    }
                    // FLAC's reader drops a frame whose checksum is wrong.
                    if track.format == Format::Flac && start != stated {
                        return Err(damaged());
                    }
                    let end = start.saturating_add(block[0].len() as i64);
                    self.add(&block, start)?;
                    (position, reached) = (Some(end), end.max(0) as u64);
                }
            }
        }
        let shortfall = match track.format {
            Format::Mp4 => SHORTFALL + MOST_JITTER,
            Format::Ogg => SHORTFALL,
            _ => 0,
        };
        let end = match track.length {
            Some(length) if track.format == Format::Mpeg && reached > length + MOST_MP3_PADDING => reached,
            Some(length) if reached.saturating_add(shortfall) < length.min(self.wanted.end) => {
                return Err(failure.unwrap_or_else(truncated));
            }
            Some(length) => length,
            None if reached == 0 && failure.is_some() => return Err(damaged()),
            None => reached.saturating_sub(track.padding),
        };
        self.channels.iter_mut().for_each(|channel| channel.truncate(end.saturating_sub(self.wanted.start) as usize));
        Ok(())
    }

    fn add_silence_until(&mut self, end: i64) -> Result<()> {
        let length = (end.max(0) as u64).min(self.wanted.end).saturating_sub(self.wanted.start);
        within_limit(length, self.channels.len())?;
        self.channels.iter_mut().for_each(|channel| channel.resize(length as usize, 0.0));
        Ok(())
    }

    /// Keeps the wanted part of a block whose first sample is `start`.
    fn add(&mut self, block: &[Vec<f32>], start: i64) -> Result<()> {
        let kept = self.channels[0].len();
        let within = |sample: u64| (i128::from(sample) - i128::from(start)).clamp(0, block[0].len() as i128) as usize;
        let part = within(self.wanted.start)..within(self.wanted.end);
        if part.is_empty() {
            return Ok(());
        }
        if kept == 0 && start > 0 && start as u64 > self.wanted.start {
            return Err(damaged());
        }
        if !self.mono && block.len() != self.channels.len() {
            return Err(DecodeError::new("its number of channels is not the one that it declares"));
        }
        within_limit((kept + part.len()) as u64, self.channels.len())?;
        for (channel, decoded) in self.channels.iter_mut().zip(block) {
            channel.extend_from_slice(&decoded[part.clone()]);
        }
        if self.mono && block.len() > 1 {
            let (sums, share) = (&mut self.channels[0][kept..], (block.len() as f32).recip());
            for decoded in &block[1..] {
                sums.iter_mut().zip(&decoded[part.clone()]).for_each(|(sum, sample)| *sum += sample);
            }
            sums.iter_mut().for_each(|sum| *sum *= share);
        }
        Ok(())
    }
}
