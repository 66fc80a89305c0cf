//! The parts of a path.

/// Cuts a path at the last dot of its last part.
pub(crate) fn stem_and_extension(path: &str) -> (&str, &str) {
    path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).unwrap_or((path, ""))
}

/// Cuts a path at its last slash.
pub(crate) fn folder_and_name(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Hidden files, and what macOS and Windows leave in folders and archives.
pub(crate) fn is_clutter(name: &str) -> bool {
    name.starts_with('.')
        || ["__MACOSX", "Thumbs.db", "desktop.ini"].iter().any(|known| name.eq_ignore_ascii_case(known))
        || name.ends_with(":Zone.Identifier")
}
