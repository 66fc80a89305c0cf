//! What a file holds, going by its extension.

use std::collections::HashMap;
use std::sync::LazyLock;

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

/// Cuts a path at the last dot of its last part.
pub(crate) fn stem_and_extension(path: &str) -> (&str, &str) {
    path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).unwrap_or((path, ""))
}

/// Cuts a path at its last slash.
pub(crate) fn folder_and_name(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Hidden files, and what macOS and Windows leave in folders and archives.
pub(super) fn is_clutter(name: &str) -> bool {
    name.starts_with('.')
        || ["__MACOSX", "Thumbs.db", "desktop.ini"].iter().any(|known| name.eq_ignore_ascii_case(known))
        || name.ends_with(":Zone.Identifier")
}
