//! Reading and decoding one blob of audio or video.

use std::cell::RefCell;
use std::io::{Read, Seek};

use ferrosql_dataset::Result;
use ferrosql_media::Random;
use ferrosql_media::audio::AudioDecoder;
use ferrosql_media::image::{ImageDecoder, Picture};
use ferrosql_media::video::{self, VideoOptions};

use crate::decode::undecodable;
use crate::images::{Pixels, blank_tensor};
use crate::sounds::SoundBatch;

thread_local! {
    static AUDIO: RefCell<AudioDecoder> = RefCell::default();
}

/// One audio or video column of one batch, while it is being decoded.
pub(crate) enum Recordings {
    Sounds(SoundBatch),
    Clips(Pixels, Box<VideoOptions>),
}

impl Recordings {
    /// # Safety
    /// No other thread may be storing the same row.
    pub unsafe fn store(
        &self,
        row: usize,
        blob: impl Read + Seek,
        random: Random,
        images: &mut ImageDecoder,
    ) -> Result<()> {
        let place = |clip: &mut [u8], at: usize, picture: Picture<'_>, options: &VideoOptions| {
            let bytes = clip.len() / options.frames;
            picture.store(&mut clip[at * bytes..][..bytes]);
        };
        match self {
            Self::Sounds(SoundBatch { rows, options }) => {
                AUDIO.with_borrow_mut(|decoder| decoder.decode(blob, options, random)).map(|sound| rows.set(row, sound))
            }
            Self::Clips(Pixels::Stacked(rows), options) => {
                // SAFETY: the caller has this row alone.
                let clip = unsafe { rows.row(row) };
                video::decode(blob, options, random, images, |at, picture| place(clip, at, picture, options))
            }
            Self::Clips(Pixels::Separate(rows), options) => {
                let mut clip = None;
                let decoded = video::decode(blob, options, random, images, |at, picture| {
                    let clip =
                        clip.get_or_insert_with(|| blank_tensor(&[options.frames], &options.image, picture.size()));
                    place(clip.bytes_mut(), at, picture, options);
                });
                decoded.map(|()| rows.set(row, clip.expect("a clip has at least one frame")))
            }
        }
        .map_err(undecodable)
    }
}
