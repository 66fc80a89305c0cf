use std::io::{Read, Seek};

use crate::container::{Container, Input, Kind, matroska};
use crate::image::Turn;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VideoInfo {
    /// `mp4`, `mov`, `webm`, `mkv` or `avi`.
    pub format: &'static str,
    /// Upright.
    pub width: u32,
    pub height: u32,
    /// The mean, if it varies.
    pub fps: Option<f64>,
    pub seconds: Option<f64>,
}

/// Describes the stream that would be decoded, from the header. `None` if the file is no video.
pub fn info(mut reader: impl Read + Seek) -> Option<VideoInfo> {
    let mut input = Input::new(&mut reader);
    let container = Container::of(&mut input)?;
    let header = container.header(&mut input).ok()?;
    let (_, stream) = header.choose(Kind::Video, None).ok()?;
    let (mut fps, mut seconds) = (stream.fps, stream.seconds);
    // A browser's recording states neither.
    if container == Container::Matroska
        && fps.and(seconds).is_none()
        && let Some(blocks) = matroska::blocks(&mut input, stream.id).filter(|blocks| blocks.span > 0.0)
    {
        let fps = *fps.get_or_insert((blocks.count - 1) as f64 / blocks.span);
        seconds.get_or_insert(blocks.span + fps.recip());
    }
    let size = stream.orientation.map_or(stream.size, |orientation| Turn::from(orientation).size(stream.size));
    Some(VideoInfo { format: header.format, width: size.width, height: size.height, fps, seconds })
}
