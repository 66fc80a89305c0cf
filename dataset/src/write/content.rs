use infer::MatcherType;

use crate::manifest::Modality;

/// What a blob is, going by its first bytes.
#[derive(Clone, Copy)]
pub(super) struct Content {
    pub extension: &'static str,
    codec: &'static str,
}

impl Default for Content {
    fn default() -> Self {
        Self { extension: "bin", codec: "raw" }
    }
}

impl Content {
    /// `None` for an empty blob, which says nothing about its column.
    pub fn of(blob: &[u8]) -> Option<Self> {
        if blob.starts_with(b"\x93NUMPY") {
            return Some(Self { extension: "npy", codec: "npy" });
        }
        let media = infer::get(blob).and_then(|found| {
            let codec = match found.matcher_type() {
                MatcherType::Image => "image",
                MatcherType::Audio => "audio",
                MatcherType::Video => "video",
                _ => return None,
            };
            Some(Self { extension: found.extension(), codec })
        });
        // `infer` knows only the common brands of MP4 and kinds of MP3 frame.
        let media = media.or(match blob {
            [_, _, _, _, b'f', b't', b'y', b'p', b'3', b'g', ..] => Some(Self { extension: "3gp", codec: "video" }),
            [_, _, _, _, b'f', b't', b'y', b'p', ..] => Some(Self { extension: "mp4", codec: "video" }),
            [0xff, 0xfa | 0xe2 | 0xe3, ..] => Some(Self { extension: "mp3", codec: "audio" }),
            _ => None,
        });
        (!blob.is_empty()).then(|| media.unwrap_or_default())
    }
}

impl From<Content> for Modality {
    fn from(content: Content) -> Self {
        Self::new(content.extension, content.codec)
    }
}
