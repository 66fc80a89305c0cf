//! What a file holds, going by its extension.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::paths::stem_and_extension;

/// Formats that no decoder here reads are listed too, so that no file is left out unnoticed.
const EXTENSIONS: [(Kind, &str); 6] = [
    (Kind::Image, "jpg jpeg png webp jpe jfif gif bmp tif tiff avif heic heif jxl jp2 ppm pgm pbm pnm exr dcm"),
    (Kind::Audio, "wav flac mp3 ogg oga opus m4a m4b mka weba aac aif aifc aiff au caf wma amr sph"),
    (Kind::Video, "mp4 m4v mov mkv webm avi mpg mpeg wmv flv 3gp ogv"),
    (Kind::Class, "cls cls2 class label"),
    (Kind::Text, "txt text caption transcript tags lab srt vtt xml"),
    (Kind::Json, "json"),
];

/// In the order of their columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(super) enum Kind {
    Image,
    Audio,
    Video,
    /// Any other bytes.
    Other,
    /// A class's number or name.
    Class,
    Text,
    Json,
}

impl Kind {
    pub fn of_extension(extension: &str) -> Self {
        static KINDS: LazyLock<HashMap<&str, Kind>> = LazyLock::new(|| {
            EXTENSIONS.iter().flat_map(|(kind, known)| known.split(' ').map(|extension| (extension, *kind))).collect()
        });
        KINDS.get(extension).or_else(|| KINDS.get(&*extension.to_ascii_lowercase())).copied().unwrap_or(Self::Other)
    }

    pub fn of_path(path: &str) -> Self {
        Self::of_extension(stem_and_extension(path).1)
    }

    pub fn is_media(self) -> bool {
        self < Self::Other
    }

    pub fn is_blob(self) -> bool {
        self <= Self::Other
    }
}
