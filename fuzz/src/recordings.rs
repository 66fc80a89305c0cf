//! Audio and video: their headers, and windows of them.

use std::cell::RefCell;
use std::io::Cursor;

use ferrosql_media::audio::{self, AudioDecoder, AudioOptions};
use ferrosql_media::image::{ImageDecoder, ImageOptions, Size};
use ferrosql_media::video::{self, VideoOptions};
use ferrosql_media::{Ffmpeg, Random, Window};

thread_local! {
    static DECODER: RefCell<AudioDecoder> = RefCell::default();
}

fn ffmpeg() -> Ffmpeg {
    Ffmpeg(std::env::var_os("FUZZ_FFMPEG").map(Into::into))
}

pub fn audio(file: &[u8]) {
    let Some(info) = audio::info(Cursor::new(file)) else { return };
    let options = AudioOptions {
        // An odd rate takes long to plan for.
        sample_rate: info.sample_rate.is_multiple_of(100).then_some(16_000),
        seconds: Some(0.05),
        window: [Window::Start, Window::Center, Window::Random][file.len() % 3],
        mono: file.len().is_multiple_of(2),
        stream: None,
        ffmpeg: ffmpeg(),
    };
    let random = Random::new(file.len() as u64);
    if let Ok(sound) = DECODER.with_borrow_mut(|decoder| decoder.decode(Cursor::new(file), &options, random)) {
        assert!(sound.channels.iter().all(|channel| channel.len() == sound.channels[0].len()));
    }
}

pub fn video(file: &[u8]) {
    let options = VideoOptions {
        frames: 1 + file.len() % 3,
        image: ImageOptions { size: Some(Size { width: 8, height: 8 }), ..ImageOptions::default() },
        seconds: file.len().is_multiple_of(2).then_some(0.1),
        window: Window::Random,
        stream: None,
        ffmpeg: ffmpeg(),
    };
    options.ffmpeg.check().expect("FUZZ_FFMPEG names a library");
    if video::info(Cursor::new(file)).is_some_and(|info| info.width.max(info.height) < 1000) {
        let (mut stored, mut images) = (vec![false; options.frames], ImageDecoder::default());
        let decoded =
            video::decode(Cursor::new(file), &options, Random::new(0), &mut images, |at, _| stored[at] = true);
        assert!(decoded.is_err() || !stored.contains(&false), "a frame of the clip is missing");
    }
}
