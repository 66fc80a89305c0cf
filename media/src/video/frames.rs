//! Decoding the wanted frames of a plan.

use std::ops::Range;

use super::packets::Plan;
use crate::ffmpeg::{Decoder, Demuxer, Frame, Packet};
use crate::{DecodeError, Result};

/// Takes a frame, and its places in the clip.
type Emit<'a> = &'a mut dyn FnMut(Range<usize>, &Frame) -> Result<()>;

fn damaged() -> DecodeError {
    DecodeError::new("the video is damaged")
}

/// Decodes from the key frame before each wanted frame, and leaves out the frames that none depends on.
///
/// It fails on anything unusual, such as key frames that do not refresh the whole picture.
pub(super) fn sparingly(demuxer: &Demuxer<'_>, plan: &Plan, emit: Emit<'_>) -> Result<()> {
    let Plan { packets, shown, wanted } = plan;
    if !packets.iter().all(Packet::is_timed) {
        return Err(DecodeError::new("its frames have no times"));
    }
    let times: Vec<i64> = wanted.iter().map(|&at| packets[shown[at]].time()).collect();
    let (mut decoder, can_skip, mut done) = (demuxer.decoder()?, demuxer.can_skip_frames(), 0);
    for run in runs(plan) {
        let start = packets[run.start].time();
        for packet in packets[run].iter().map(Some).chain([None]) {
            let is_wanted = packet.is_none_or(|packet| times.binary_search(&packet.time()).is_ok());
            decoder.skip_unreferenced(can_skip && !is_wanted)?;
            // Frames that are shown before their key frame may refer to others that were not decoded.
            let is_leading = packet.is_some_and(|packet| packet.time() < start);
            decoder.send(packet).or_else(|error| if is_leading { Ok(()) } else { Err(error) })?;
            while let Some(frame) = decoder.receive()? {
                if frame.time() >= start && frame.is_damaged() {
                    return Err(damaged());
                }
                let places = done..done + times[done..].iter().take_while(|&&time| time == frame.time()).count();
                if !places.is_empty() {
                    done = places.end;
                    emit(places, &frame)?;
                }
            }
        }
        decoder.reset();
    }
    if done == times.len() { Ok(()) } else { Err(damaged()) }
}

/// The stretches of packets that must be decoded, each from a key frame.
fn runs(Plan { packets, shown, wanted }: &Plan) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for at in wanted.iter().map(|&at| shown[at]) {
        let is_start = |packet: &Packet| packet.is_key() && packet.time() <= packets[at].time();
        let start = packets[..=at].iter().rposition(is_start).unwrap_or(0);
        match runs.last_mut() {
            Some(run) if start < run.end => run.end = run.end.max(at + 1),
            _ => runs.push(start..at + 1),
        }
    }
    runs
}

/// Decodes every frame up to the last that is wanted. A packet that gives no frame leaves the one before on screen.
pub(super) fn from_the_start(demuxer: &Demuxer<'_>, plan: &Plan, emit: Emit<'_>) -> Result<()> {
    let Plan { packets, shown, wanted } = plan;
    let (mut decoder, is_timed) = (demuxer.decoder()?, packets.iter().all(Packet::is_timed));
    let (mut on_screen, mut done, mut count) = (None::<Frame>, 0, 0);
    let key = packets.iter().position(Packet::is_key).unwrap_or(0);
    for packet in packets[key..].iter().map(Some).chain([None]) {
        decoder.send(packet)?;
        while let Some(frame) = intact(&mut decoder)? {
            let is_earlier =
                |&&at: &&usize| if is_timed { packets[shown[at]].time() < frame.time() } else { at < count };
            let places = done..done + wanted[done..].iter().take_while(is_earlier).count();
            if !places.is_empty() {
                done = places.end;
                emit(places, on_screen.as_ref().unwrap_or(&frame))?;
            }
            if done == wanted.len() {
                return Ok(());
            }
            (on_screen, count) = (Some(frame), count + 1);
        }
    }
    emit(done..wanted.len(), &on_screen.ok_or_else(damaged)?)
}

fn intact(decoder: &mut Decoder) -> Result<Option<Frame>> {
    let frame = decoder.receive()?;
    if frame.as_ref().is_some_and(Frame::is_damaged) { Err(damaged()) } else { Ok(frame) }
}
