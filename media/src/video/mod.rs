//! From an encoded video to evenly spaced frames. FFmpeg decodes only what those frames depend on.

mod frames;
mod info;
mod packets;

use std::io::{Read, Seek};

use image::metadata::Orientation;

pub use self::info::{VideoInfo, info};
use self::packets::Plan;
use crate::container::{Container, Input, Kind, matroska, truncated};
use crate::ffmpeg::{Demuxer, Frame, RgbConverter};
use crate::image::{ImageDecoder, ImageOptions, MAX_PIXELS, Picture, Size, Turn};
use crate::{DecodeError, Ffmpeg, Random, Result, Window};

/// Of all the frames of one clip.
pub const MAX_CLIP_PIXELS: u64 = 1 << 30;
/// Up to this size, reading every packet costs less than finding out which are needed.
const SMALL_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct VideoOptions {
    pub frames: usize,
    /// What becomes of each frame. All have the same crop and flip.
    pub image: ImageOptions,
    /// The time that the frames span, if not the whole video.
    pub seconds: Option<f64>,
    pub window: Window,
    /// Its position among the video streams.
    pub stream: Option<usize>,
    pub ffmpeg: Ffmpeg,
}

/// Calls `store` with each frame and its place in the clip, at least once. All have one size.
pub fn decode(
    mut reader: impl Read + Seek,
    options: &VideoOptions,
    random: Random,
    images: &mut ImageDecoder,
    mut store: impl FnMut(usize, Picture<'_>),
) -> Result<()> {
    let (api, mut input) = (options.ffmpeg.api("video")?, Input::new(&mut reader));
    let container =
        Container::of(&mut input).ok_or_else(|| DecodeError::new("it is not an MP4, MOV, WebM, MKV or AVI video"))?;
    let header = container.header(&mut input)?;
    let (position, stream) = header.choose(Kind::Video, options.stream)?;
    let is_live = container == Container::Matroska && stream.seconds.is_none();
    if header.is_truncated || is_live && matroska::blocks(&mut input, stream.id).is_some_and(|all| all.is_truncated) {
        return Err(truncated());
    }
    within(stream.size, 1, MAX_PIXELS)?;

    let (mut converter, mut image) = (RgbConverter::new(api)?, options.image.clone());
    let orientation = stream.orientation.unwrap_or(Orientation::NoTransforms);
    let mut emit = |places: std::ops::Range<usize>, frame: &Frame| {
        // A stream can change its size midway.
        let size = *image.size.get_or_insert(Turn::from(orientation).size(frame.size()));
        within(size, options.frames, MAX_CLIP_PIXELS)?;
        let pixels = converter.convert(frame)?;
        for place in places {
            store(place, images.frame_rgb(pixels, frame.size(), orientation, &image, random.into())?);
        }
        Ok(())
    };

    if input.length > SMALL_FILE_BYTES {
        let mut demuxer = Demuxer::open(api, &mut input, container, position)?;
        if let Ok(Some(plan)) = Plan::by_seeking(&mut demuxer, options, random)
            && frames::sparingly(&demuxer, &plan, &mut emit).is_ok()
        {
            return Ok(());
        }
    }
    let mut demuxer = Demuxer::open(api, &mut input, container, position)?;
    let plan = Plan::by_reading_all(&mut demuxer, options, random)?;
    frames::sparingly(&demuxer, &plan, &mut emit).or_else(|_| frames::from_the_start(&demuxer, &plan, &mut emit))
}

fn within(size: Size, frames: usize, limit: u64) -> Result<()> {
    if (size.pixels() as u64).saturating_mul(frames as u64) <= limit {
        return Ok(());
    }
    let (Size { width, height }, times) = (size, if frames > 1 { format!("{frames} x ") } else { String::new() });
    Err(DecodeError::new(format!("{times}{width} x {height} is over the limit of {limit} pixels")))
}
