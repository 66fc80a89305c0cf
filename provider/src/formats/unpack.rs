//! Files compressed with gzip or zstd. The first bytes tell which, whatever the name.

use std::io::{self, BufRead, BufReader, Read};

use ferrosql_dataset::limits::check_ratio;
use ferrosql_dataset::{Error, ErrorKind, OpenFile, Result};
use flate2::bufread::MultiGzDecoder;

const STORED_BUFFER_BYTES: usize = 64 << 10;
/// Gzip cannot exceed it, and tables that repeat one row come near.
const MAX_RATIO: u64 = 1100;

pub(crate) type Bytes = Box<dyn Read + Send>;

pub(crate) fn is_packed(start: &[u8]) -> bool {
    // Parallel zstd starts with a frame to skip.
    matches!(start, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

/// Names what a file is, if that is something that people take for a table.
pub(crate) fn mistaken(start: &[u8]) -> Option<Error> {
    let is_html = |tag: &[u8]| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
    let (kind, what) = match start {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            (ErrorKind::Unsupported, "a zip archive or a workbook; unpack it, or save it as CSV")
        }
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [4, 0x22, 0x4d, 0x18, ..] => {
            (ErrorKind::Unsupported, "compressed with neither gzip nor zstd; unpack it first")
        }
        _ if start.starts_with(b"version https://git-lfs") => {
            (ErrorKind::Corrupt, "a Git LFS pointer, and not the file; run git lfs pull")
        }
        _ if is_html(b"<!doctype html") => (ErrorKind::Corrupt, "a web page, as a failed download leaves"),
        _ => return None,
    };
    Some(Error::new(kind, format_args!("it is {what}")))
}

/// `stored` has `size` bytes, of which it is at the first, and [`is_packed`].
pub(crate) fn unpacker(mut stored: impl BufRead + Send + 'static, size: u64, ratio: u64) -> Result<Bytes> {
    let decoder: Bytes = if stored.fill_buf()?.starts_with(&[0x1f]) {
        Box::new(MultiGzDecoder::new(stored))
    } else {
        let mut decoder = zstd::Decoder::with_buffer(stored)?;
        // Large corpora are packed with `--long=31`. The window takes memory only as it fills.
        decoder.window_log_max(31)?;
        Box::new(decoder)
    };
    Ok(Box::new(Unpacker { decoder, size, ratio, position: 0 }))
}

/// The content of a file that may be compressed.
pub(crate) fn unpacked(file: &OpenFile) -> Result<Bytes> {
    let mut stored = BufReader::with_capacity(STORED_BUFFER_BYTES, file.reader());
    if is_packed(stored.fill_buf()?) { unpacker(stored, file.size(), MAX_RATIO) } else { Ok(Box::new(stored)) }
}

struct Unpacker {
    decoder: Bytes,
    size: u64,
    ratio: u64,
    position: u64,
}

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Under a kind of its own, an early end is not taken for the end of the content.
        let count = self.decoder.read(buffer).map_err(|error| {
            let is_of_the_file = error.raw_os_error().is_some() || Error::within(&error).is_some();
            if is_of_the_file {
                error
            } else {
                io::Error::other(Error::corrupt(format_args!("it is truncated or damaged: {error}")))
            }
        })?;
        self.position += count as u64;
        check_ratio(self.size, self.position, self.ratio).map_err(io::Error::other)?;
        Ok(count)
    }
}
