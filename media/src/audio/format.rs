//! Telling an audio format by its first bytes, and starting Symphonia's reader for it.

use std::io::{self, Read, Seek, SeekFrom};

use symphonia::core::formats::probe::{Score, Scoreable};
use symphonia::core::formats::{FormatOptions, FormatReader};
use symphonia::core::io::{MediaSource, MediaSourceStream, ScopedStream, SeekBuffered};
use symphonia::default::formats as readers;

use super::wav;
use crate::container::{Container, Input};
use crate::{DecodeError, Result};

/// Enough for two frames, whose headers must agree.
const SCORED_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Wav,
    Aiff,
    Flac,
    Ogg,
    Mpeg,
    Adts,
    Mp4,
    Matroska,
}

fn unknown() -> DecodeError {
    DecodeError::new("it is not WAV, AIFF, FLAC, MP3, Ogg, Opus, AAC, M4A, MP4, MOV, WebM or MKV")
}

impl Format {
    /// The format, and where its reader starts.
    pub fn of(input: &mut Input<'_>) -> Result<(Self, u64)> {
        let mut at = 0;
        while let Some([b'I', b'D', b'3', _, _, flags, size @ ..]) = input.bytes::<10>(at) {
            let size = size.iter().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f));
            at += size + if flags & 0x10 == 0 { 10 } else { 20 };
        }
        let start = input.bytes::<12>(at).ok_or_else(unknown)?;
        let format = match (&start[..4], &start[8..], Container::of(input)) {
            (b"RIFF", b"WAVE", _) => Self::Wav,
            (b"FORM", b"AIFF" | b"AIFC", _) => Self::Aiff,
            (b"fLaC", ..) => Self::Flac,
            (b"OggS", ..) => Self::Ogg,
            (.., Some(Container::Mp4)) => Self::Mp4,
            (.., Some(Container::Matroska)) => Self::Matroska,
            ([0xff, second, ..], ..) if second & 0xf6 == 0xf0 => Self::Adts,
            ([0xff, 0xe0..=0xff, ..], ..) => Self::Mpeg,
            // Taggers leave padding after their tag.
            _ if at > 0 => Self::Mpeg,
            _ => return Err(unknown()),
        };
        Ok((format, at))
    }

    pub fn container(self) -> Option<Container> {
        match self {
            Self::Mp4 => Some(Container::Mp4),
            Self::Matroska => Some(Container::Matroska),
            _ => None,
        }
    }

    pub fn reader<'a>(self, input: &'a mut Input<'_>, start: u64) -> Result<Box<dyn FormatReader + 'a>> {
        let source = Source {
            mended: if self == Self::Wav { wav::mended_sizes(input, start) } else { Vec::new() },
            input: Input { reader: &mut *input.reader, length: input.length },
        };
        let (mut stream, options) =
            (MediaSourceStream::new(Box::new(source), Default::default()), FormatOptions::default());
        stream.seek(SeekFrom::Start(start)).map_err(DecodeError::new)?;
        if start == 0 && matches!(self, Self::Mpeg | Self::Adts) {
            // Their mark is only 11 or 12 bits, which UTF-16 text has too.
            let score = if self == Self::Mpeg { readers::MpaReader::score } else { readers::AdtsReader::score };
            if !matches!(score(ScopedStream::new(&mut stream, SCORED_BYTES)), Ok(Score::Supported(_))) {
                return Err(unknown());
            }
            stream.seek_buffered(0);
        }
        Ok(match self {
            Self::Wav => Box::new(readers::WavReader::try_new(stream, options)?),
            Self::Aiff => Box::new(readers::AiffReader::try_new(stream, options)?),
            Self::Flac => Box::new(readers::FlacReader::try_new(stream, options)?),
            Self::Ogg => Box::new(readers::OggReader::try_new(stream, options)?),
            Self::Mpeg => Box::new(readers::MpaReader::try_new(stream, options)?),
            Self::Adts => Box::new(readers::AdtsReader::try_new(stream, options)?),
            Self::Mp4 => Box::new(readers::IsoMp4Reader::try_new(stream, options)?),
            Self::Matroska => Box::new(readers::MkvReader::try_new(stream, options)?),
        })
    }
}

struct Source<'a> {
    input: Input<'a>,
    /// Bytes to give in place of the file's, by position.
    mended: Vec<(u64, u8)>,
}

// SAFETY: Symphonia starts no thread, and its readers never leave the call that made them.
unsafe impl Send for Source<'_> {}
// SAFETY: as above.
unsafe impl Sync for Source<'_> {}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, count) = (self.input.reader.stream_position()?, self.input.reader.read(buffer)?);
        for &(at, byte) in self.mended.iter().filter(|(at, _)| (start..start + count as u64).contains(at)) {
            buffer[(at - start) as usize] = byte;
        }
        Ok(count)
    }
}

impl Seek for Source<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.input.reader.seek(position)
    }
}

impl MediaSource for Source<'_> {
    fn is_seekable(&self) -> bool {
        true
    }

    fn byte_len(&self) -> Option<u64> {
        Some(self.input.length)
    }
}
