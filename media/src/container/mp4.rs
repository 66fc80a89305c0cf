//! The streams of an MP4 or QuickTime file.

use std::collections::HashMap;

use super::boxes::Mp4Box;
use super::{Header, Input, Kind, MAX_STREAMS, Stream, orientation, positive};
use crate::image::Size;

/// How many samples a track has, and how many ticks they last.
#[derive(Clone, Copy, Default)]
struct Totals {
    samples: f64,
    ticks: f64,
}

pub(super) fn header(input: &mut Input<'_>) -> Option<Header> {
    let (mut file, mut movie, mut is_truncated) = (Mp4Box::file(input), None, false);
    let (mut usual_ticks, mut fragments) = (HashMap::new(), HashMap::new());
    while let Some(child) = file.next_child(input) {
        match &child.name {
            // Cameras leave other data after the last box.
            b"mdat" | b"moof" if child.end > file.end => is_truncated = true,
            b"moov" if movie.is_none() && child.end <= file.end => {
                movie = Some(child);
                read_usual_ticks(input, child, &mut usual_ticks);
            }
            b"moof" => _ = add_fragment(input, child, &usual_ticks, &mut fragments),
            _ => {}
        }
    }
    let mut movie = movie?;
    let movie_rate = movie.find(input, &[b"mvhd"]).and_then(|header| after_times(input, header))?;
    let mut streams = Vec::new();
    while let Some(track) = movie.next_named(input, b"trak").filter(|_| streams.len() < MAX_STREAMS) {
        streams.push(stream(input, track, movie_rate as f64, &fragments).unwrap_or_default());
    }
    let format = match &input.bytes::<8>(4)? {
        b"ftypqt  " => "mov",
        start if !start.starts_with(b"ftyp") => "mov",
        _ if streams.iter().any(|stream| stream.kind == Kind::Video) => "mp4",
        _ => "m4a",
    };
    Some(Header { format, streams, is_truncated })
}

/// The word after the times of creation and change: a track's id, or else ticks per second.
fn after_times(input: &mut Input<'_>, header: Mp4Box) -> Option<u64> {
    let width = header.time_width(input)?;
    header.number(input, 4 + 2 * width, 4)
}

fn stream(input: &mut Input<'_>, track: Mp4Box, movie_rate: f64, fragments: &HashMap<u64, Totals>) -> Option<Stream> {
    let (header, media) = (track.find(input, &[b"tkhd"])?, track.find(input, &[b"mdia"])?);
    let (id, table) = (after_times(input, header)?, media.find(input, &[b"minf", b"stbl"])?);
    let descriptions = table.find(input, &[b"stsd"])?;
    let description = Mp4Box { start: descriptions.start + 8, ..descriptions }.next_child(input)?;
    let mut stream = Stream { id: id as u32, is_default: header.flags(input)? & 1 == 1, ..Stream::default() };
    let handler = media.find(input, &[b"hdlr"])?;
    let mut short = |offset| description.number(input, offset, 2).map(|number| number as u32);
    let (channels, first, second) = (short(16)?, short(24)?, short(26)?);
    match &input.bytes(handler.start + 8)? {
        b"soun" => (stream.kind, stream.channels, stream.sample_rate) = (Kind::Audio, channels, first),
        b"vide" => {
            (stream.kind, stream.size) = (Kind::Video, Size { width: first, height: second });
            let matrix = 28 + 3 * header.time_width(input)?;
            let [a, b, c, d] = [0, 4, 12, 16]
                .map(|offset| f64::from(header.number(input, matrix + offset, 4).unwrap_or_default() as i32));
            stream.orientation = orientation((-c).atan2(d).to_degrees(), a * d < b * c);
        }
        _ => return None,
    }
    let rate = media.find(input, &[b"mdhd"]).and_then(|header| after_times(input, header))? as f64;
    let mut totals = fragments.get(&id).copied().unwrap_or_default();
    for &[samples, ticks] in table.find(input, &[b"stts"])?.words(input, 8)?.as_chunks().0 {
        totals.samples += samples as f64;
        totals.ticks += (samples * ticks) as f64;
    }
    let (skipped, played) = edit(input, track).unzip();
    stream.fps = positive(totals.samples * rate / totals.ticks);
    stream.delay = skipped.and_then(|ticks| positive(ticks / rate));
    // A video's delay is mostly that of its reordered frames, which costs it no time.
    let stored = totals.ticks / rate - stream.delay.filter(|_| stream.kind == Kind::Audio).unwrap_or(0.0);
    // An edit is rounded to the movie's coarser ticks.
    let played = played.filter(|&ticks| ticks > 0.0 && ticks + 1.0 < stored * movie_rate);
    stream.seconds =
        positive(played.filter(|_| !fragments.contains_key(&id)).map_or(stored, |ticks| ticks / movie_rate));
    Some(stream)
}

/// Where playing begins, in the track's ticks, and how long it lasts, in the movie's.
fn edit(input: &mut Input<'_>, track: Mp4Box) -> Option<(f64, f64)> {
    let list = track.find(input, &[b"edts", b"elst"])?;
    let (width, mut found) = (list.time_width(input)?, None);
    for entry in (0..list.number(input, 4, 4)?).map(|entry| 8 + entry * (2 * width + 4)) {
        let (length, start) = (list.number(input, entry, width)?, list.number(input, entry + width, width)?);
        let is_pause = start >> (8 * width - 1) == 1;
        if !is_pause {
            found.get_or_insert((start as f64, 0.0)).1 += length as f64;
        }
    }
    found
}

/// By track, how long a sample lasts if its fragment does not say.
fn read_usual_ticks(input: &mut Input<'_>, movie: Mp4Box, ticks: &mut HashMap<u64, u64>) -> Option<()> {
    let mut defaults = movie.find(input, &[b"mvex"])?;
    while let Some(track) = defaults.next_named(input, b"trex") {
        ticks.insert(track.number(input, 4, 4)?, track.number(input, 12, 4)?);
    }
    Some(())
}

fn add_fragment(
    input: &mut Input<'_>,
    mut fragment: Mp4Box,
    usual_ticks: &HashMap<u64, u64>,
    totals: &mut HashMap<u64, Totals>,
) -> Option<()> {
    // Each flag stands for an optional field, in the order of the bits.
    let words_for = |flags: u64| u64::from(flags.count_ones());
    while let Some(mut track) = fragment.next_named(input, b"traf") {
        let header = track.find(input, &[b"tfhd"])?;
        let (flags, id) = (header.flags(input)?, header.number(input, 4, 4)?);
        let usual = match flags & 0x8 {
            0 => *usual_ticks.get(&id)?,
            _ => header.number(input, 8 + 8 * words_for(flags & 0x1) + 4 * words_for(flags & 0x2), 4)?,
        };
        let totals = totals.entry(id).or_default();
        while let Some(run) = track.next_named(input, b"trun") {
            let (flags, samples) = (run.flags(input)?, run.number(input, 4, 4)?);
            totals.samples += samples as f64;
            totals.ticks += match flags & 0x100 {
                0 => samples * usual,
                _ => {
                    let words = run.words(input, 8 + 4 * words_for(flags & 0x5))?;
                    words.iter().step_by(words_for(flags & 0xf00) as usize).sum()
                }
            } as f64;
        }
    }
    Some(())
}
