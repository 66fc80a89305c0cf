//! Going through a track's packets, and finding the one for a sample.

use std::io::ErrorKind::UnexpectedEof;

use symphonia::core::errors::Error;
use symphonia::core::formats::{SeekMode, SeekTo};
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use super::format::Format;
use super::track::Track;
use crate::Result;

/// A lossy decoder needs some packets before its output is what it would have been without the seek.
const WARM_UP_SECONDS: f64 = 0.5;

impl Track<'_> {
    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        if let Some(packet) = self.held.pop() {
            return Ok(Some(packet));
        }
        loop {
            match self.reader.next_packet() {
                Ok(Some(packet)) => {
                    self.allowance.spend(packet.data.len())?;
                    if packet.track_id == self.id {
                        return Ok(Some(packet));
                    }
                }
                // A live recording just stops. That it does so after a whole block has been checked.
                Err(Error::IoError(error)) if error.kind() == UnexpectedEof && self.format == Format::Matroska => {
                    return Ok(None);
                }
                end => return Ok(end?),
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
