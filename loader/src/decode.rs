//! Reading and decoding one blob. It is read just before it is decoded, while it is still in the core's cache.

use std::cell::RefCell;
use std::io::Cursor;
use std::sync::atomic::Ordering::Relaxed;

use ferrosql_dataset::blob::{Cell, Scratch};
use ferrosql_dataset::{BlobReader, Error, ErrorKind, Result};
use ferrosql_media::Random;
use ferrosql_media::image::{Framing, ImageDecoder, ImageOptions, Picture, PixelRows};
use ferrosql_media::npy::{self, Header, Start};
use serde::de::IgnoredAny;

use crate::columns::Treatment;
use crate::seek_tables::SeekTables;
use crate::sinks::Sink;
use crate::times::Stopwatch;
use crate::{Decoder, Stage, arrays};

/// Below this, a second request costs more than the rows that it spares.
const LEAST_BYTES_IN_PARTS: u64 = 16 << 10;
const LONG_RECORDING_BYTES: u64 = 1 << 20;

thread_local! {
    static TOOLS: RefCell<(Scratch, ImageDecoder)> = RefCell::default();
}

pub(crate) fn undecodable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Decode, cause)
}

/// One blob of a batch, and where it goes.
pub(crate) struct Task<'a> {
    pub blobs: &'a BlobReader,
    pub column: &'a Treatment,
    /// `None` for NULL.
    pub cell: Option<Cell<'a>>,
    pub random: Random,
    pub framing: Framing,
    /// The column's tables, and the row's place in the list.
    pub seek: (&'a SeekTables, u64),
    pub sink: &'a Sink,
    pub row: usize,
}

impl Task<'_> {
    /// `describe` names the row, for a blob that has no name of its own.
    ///
    /// # Safety
    /// No other thread may be working on the same row of the sink.
    pub unsafe fn run(&self, stopwatch: &mut Stopwatch<'_>, describe: impl Fn() -> String) -> Result<()> {
        TOOLS.with_borrow_mut(|(scratch, images)| {
            let outcome = match (self.cell, self.sink, &self.column.decoder) {
                (None, Sink::Bytes(_), _) => Ok(()),
                (None, ..) => Err(undecodable("it is NULL")),
                (Some(cell), Sink::Images(sink), Some(Decoder::Image(image))) => {
                    let picture = self.picture(cell, &image.options, scratch, images, stopwatch);
                    // SAFETY: the caller has this row alone.
                    picture.map(|picture| unsafe { sink.store(self.row, picture, &image.options) })
                }
                (Some(cell), Sink::Recordings(sink), _) if self.is_read_in_parts(cell) => {
                    // SAFETY: the caller has this row alone.
                    self.blobs
                        .read_in_parts(cell, scratch, |blob| unsafe { sink.store(self.row, blob, self.random, images) })
                        .flatten()
                }
                (Some(cell), Sink::Recordings(sink), _) => self.blobs.read(cell, scratch).and_then(|blob| {
                    stopwatch.lap(Stage::Read);
                    // SAFETY: the caller has this row alone.
                    unsafe { sink.store(self.row, Cursor::new(blob), self.random, images) }
                }),
                (Some(cell), ..) => self.blobs.read(cell, scratch).and_then(|blob| {
                    stopwatch.lap(Stage::Read);
                    self.store_other(blob)
                }),
            };
            stopwatch.lap(Stage::Decode);
            outcome.map_err(|error| {
                if error.kind() != ErrorKind::Decode {
                    return error;
                }
                let place = self.cell.and_then(|cell| self.blobs.describe(cell, scratch)).unwrap_or_else(describe);
                error.at(format_args!("{place}: cannot decode column '{}'", self.column.name))
            })
        })
    }

    /// From a store, whole blobs have been read ahead.
    fn is_read_in_parts(&self, cell: Cell<'_>) -> bool {
        cell.length() > LONG_RECORDING_BYTES && !self.blobs.is_remote()
    }

    fn picture<'a>(
        &self,
        cell: Cell<'_>,
        options: &'a ImageOptions,
        scratch: &mut Scratch,
        images: &'a mut ImageDecoder,
        stopwatch: &mut Stopwatch<'_>,
    ) -> Result<Picture<'a>> {
        let (length, expects_pixels) = (cell.length(), self.column.expects_pixels.load(Relaxed));
        let blob = match cell {
            Cell::Member(member) if expects_pixels && length >= LEAST_BYTES_IN_PARTS => {
                let member = self.blobs.open_member(member, npy::USUAL_HEADER_BYTES, scratch)?;
                if member.start().starts_with(npy::MAGIC)
                    && let Start::Header(header) = Header::parse_start(member.start()).map_err(undecodable)?
                {
                    header.check_length(length).map_err(undecodable)?;
                    let rows = PixelRows::choose(&header, options, self.framing).map_err(undecodable)?;
                    let pixels = member.read(rows.bytes())?;
                    stopwatch.lap(Stage::Read);
                    return Ok(images.decode_rows(&rows, pixels, options));
                }
                member.read(0..length as usize)?
            }
            _ => self.blobs.read(cell, scratch)?,
        };
        stopwatch.lap(Stage::Read);
        if blob.starts_with(npy::MAGIC) != expects_pixels {
            self.column.expects_pixels.store(!expects_pixels, Relaxed);
        }
        let (tables, listed_row) = self.seek;
        tables.lend(listed_row, |table| images.decode_with(blob, options, self.framing, table)).map_err(undecodable)
    }

    fn store_other(&self, blob: &[u8]) -> Result<()> {
        let text = || {
            let text = str::from_utf8(blob).map_err(|cause| undecodable(format_args!("it is not UTF-8: {cause}")))?;
            Ok::<_, Error>(text.strip_prefix('\u{feff}').unwrap_or(text))
        };
        match (self.sink, &self.column.decoder) {
            (Sink::Arrays(rows), _) => rows.set(self.row, arrays::tensor_of(blob)?),
            (Sink::Bytes(rows), Some(Decoder::Text)) => rows.set(self.row, text()?.into()),
            (Sink::Bytes(rows), Some(Decoder::Json)) => {
                let text = text()?;
                serde_json::from_str::<IgnoredAny>(text)
                    .map_err(|cause| undecodable(format_args!("it is not JSON: {cause}")))?;
                rows.set(self.row, text.into());
            }
            (Sink::Bytes(rows), _) => rows.set(self.row, blob.into()),
            (Sink::Images(_) | Sink::Recordings(_), _) => unreachable!("these have decoders of their own"),
        }
        Ok(())
    }
}
