//! Where the batches lie: from a file's footer, or by going from each message of a stream to the next.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::{Message, root_as_footer, root_as_message};
use serde::{Deserialize, Serialize};

use crate::take::memory::{Part, Weighed};
use crate::take::source::Reader;
use crate::{Error, Result, limits};

const MAGIC: &[u8] = b"ARROW1";
/// The footer's length and the magic.
const TAIL_BYTES: u64 = 10;
const CONTINUATION: [u8; 4] = [0xff; 4];
/// Nearly always all of a message's metadata.
const USUAL_BYTES: u64 = 1 << 10;
const MESSAGES_AT_ONCE: usize = 256;
const FIELD_BYTES: usize = 256;

enum Listing {
    Footer(Vec<Range<u64>>),
    /// Where the messages after the schema start.
    Stream(u64),
}

pub(super) struct Head {
    pub schema: Schema,
    /// Whether it has this machine's byte order.
    pub is_native: bool,
    listing: Listing,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Batches {
    /// Each one's metadata, which its body follows.
    pub messages: Vec<Range<u64>>,
    /// Each one's first row, and then the number of rows.
    pub starts: Vec<u64>,
}

/// The size of what is in front of a message's metadata, and the size of that. Old writers left out the marker.
fn frame(bytes: &[u8]) -> Result<(usize, u64)> {
    let rest = bytes.strip_prefix(&CONTINUATION).unwrap_or(bytes);
    let length = rest.first_chunk().ok_or_else(|| Error::corrupt("it ends inside a message"))?;
    Ok((bytes.len() - rest.len() + 4, u32::from_le_bytes(*length).into()))
}

pub(super) fn parse(framed: &[u8]) -> Result<Message<'_>> {
    root_as_message(&framed[frame(framed)?.0..]).map_err(|error| Error::corrupt(error.to_string().trim_end()))
}

/// Gives `look` the message at `position` and its span, and moves on to the next. `None` at the stream's end.
fn step<T>(
    file: &Reader<'_>,
    position: &mut u64,
    look: impl FnOnce(Message<'_>, Range<u64>) -> T,
) -> Result<Option<T>> {
    if *position == file.size() {
        return Ok(None);
    }
    let start = file.read(*position..file.size().min(position.saturating_add(USUAL_BYTES)))?;
    let (prefix, length @ 1..) = frame(&start)? else { return Ok(None) };
    let span = *position..*position + prefix as u64 + length;
    let bytes = if span.end - span.start <= start.len() as u64 { start } else { file.read(span.clone())? };
    let message = parse(&bytes)?;
    *position = span.end.saturating_add(message.bodyLength().max(0) as u64);
    Ok(Some(look(message, span)))
}

impl Head {
    pub fn of(file: &Reader<'_>) -> Result<Arc<Self>> {
        file.remembered(Part::Footer, || Self::read(file))
    }

    fn read(file: &Reader<'_>) -> Result<Self> {
        let no_schema = || Error::corrupt("it has no Arrow schema");
        let describe =
            |schema: arrow::ipc::Schema<'_>| (fb_to_schema(schema), schema.endianness().equals_to_target_endianness());
        if !file.read(0..file.size().min(8))?.starts_with(MAGIC) {
            let mut position = 0;
            let first = step(file, &mut position, |message, _| message.header_as_schema().map(describe))?;
            let (schema, is_native) = first.flatten().ok_or_else(no_schema)?;
            return Ok(Self { schema, is_native, listing: Listing::Stream(position) });
        }
        let end = file.size().checked_sub(TAIL_BYTES).ok_or_else(no_schema)?;
        let bytes = file.read(end.checked_sub(frame(&file.read(end..end + 4)?)?.1).ok_or_else(no_schema)?..end)?;
        let footer = root_as_footer(&bytes).map_err(|error| Error::corrupt(error.to_string().trim_end()))?;
        let (schema, is_native) = footer.schema().map(describe).ok_or_else(no_schema)?;
        let span = |block: &arrow::ipc::Block| {
            block.offset() as u64..(block.offset() as u64).saturating_add(block.metaDataLength() as u64)
        };
        let spans = footer.recordBatches().into_iter().flatten().map(span).collect();
        Ok(Self { schema, is_native, listing: Listing::Footer(spans) })
    }

    pub fn batches(&self, file: &Reader<'_>) -> Result<Arc<Batches>> {
        file.noted(Part::Batches, &(0..file.size()), || {
            let (mut batches, mut end) = (Batches { messages: Vec::new(), starts: vec![0] }, 0u64);
            let mut add = |message: Message<'_>, span| {
                limits::check_batch(&message, file.size())?;
                if let Some(batch) = message.header_as_record_batch().filter(|batch| batch.length() > 0) {
                    end = end.saturating_add(batch.length() as u64);
                    batches.messages.push(span);
                    batches.starts.push(end);
                }
                Ok::<_, Error>(())
            };
            match &self.listing {
                Listing::Footer(spans) => {
                    for spans in spans.chunks(MESSAGES_AT_ONCE) {
                        for (span, bytes) in spans.iter().zip(file.read_many(spans)?) {
                            add(parse(&bytes)?, span.clone())?;
                        }
                    }
                }
                &Listing::Stream(mut position) => while step(file, &mut position, &mut add)?.transpose()?.is_some() {},
            }
            Ok(batches)
        })
    }
}

impl Weighed for Head {
    fn bytes(&self) -> usize {
        let listed = if let Listing::Footer(spans) = &self.listing { size_of_val(&spans[..]) } else { 0 };
        listed + self.schema.fields().len() * FIELD_BYTES
    }
}

impl Weighed for Batches {
    fn bytes(&self) -> usize {
        size_of_val(&self.messages[..]) + size_of_val(&self.starts[..])
    }
}
