//! The options of `ferrosql.Audio` and `ferrosql.Video`, which have checked and normalised them.

use std::path::PathBuf;

use ferrosql_dataset::{Error, ErrorKind};
use ferrosql_loader::Decoder;
use ferrosql_media::audio::{AudioOptions, MAX_SAMPLES, SAMPLE_RATES};
use ferrosql_media::video::{MAX_CLIP_PIXELS, VideoOptions};
use ferrosql_media::{Ffmpeg, Window};
use pyo3::prelude::*;

use crate::errors::exception;
use crate::image::Image;

#[derive(FromPyObject)]
struct Recording {
    seconds: Option<f64>,
    window: String,
    stream: Option<usize>,
    like: Option<String>,
    #[pyo3(attribute("_ffmpeg"))]
    ffmpeg: Option<PathBuf>,
}

fn window(name: &str) -> Window {
    match name {
        "center" => Window::Center,
        "random" => Window::Random,
        _ => Window::Start,
    }
}

pub fn add_limits_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_CLIP_PIXELS", MAX_CLIP_PIXELS)?;
    module.add("MAX_SAMPLES", MAX_SAMPLES)?;
    module.add("SAMPLE_RATES", SAMPLE_RATES.into_inner())
}

pub fn audio(decoder: &Bound<'_, PyAny>) -> PyResult<Decoder> {
    let Recording { seconds, window: name, stream, like, ffmpeg } = decoder.extract()?;
    let (sample_rate, mono) = (decoder.getattr("sample_rate")?.extract()?, decoder.getattr("mono")?.extract()?);
    let options = AudioOptions { sample_rate, seconds, window: window(&name), mono, stream, ffmpeg: Ffmpeg(ffmpeg) };
    Ok(Decoder::Audio { options, like })
}

pub fn video(decoder: &Bound<'_, PyAny>) -> PyResult<Decoder> {
    let Recording { seconds, window: name, stream, like, ffmpeg } = decoder.extract()?;
    let (frames, image) = (decoder.getattr("frames")?.extract()?, decoder.getattr("_image")?.extract::<Image>()?);
    let (image, ffmpeg) = (image.into_column().options, Ffmpeg(ffmpeg));
    ffmpeg.check().map_err(|cause| exception(decoder.py(), &Error::new(ErrorKind::Unsupported, cause)))?;
    Ok(Decoder::Video { options: VideoOptions { frames, image, seconds, window: window(&name), stream, ffmpeg }, like })
}
