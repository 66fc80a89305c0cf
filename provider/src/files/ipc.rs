//! Arrow's IPC files and streams as pieces, one for each message.
//!
//! Arrow's own readers allocate whatever size a file declares and decode on one thread, so only their decoder is used.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow::ipc::{self, convert::fb_to_schema};
use ferrosql_dataset::limits::{MAX_COLUMN_RATIO, check_batch, check_ratio};
use ferrosql_dataset::{Error, ErrorKind, FileReader, OpenFile, Result, batch_bytes};

use super::pieces::{Emit, NumberedPieces, Piece};
use super::survey::About;
use crate::formats::unpack::{Bytes, unpacked};
use crate::formats::{BATCH_BYTES, BATCH_ROWS};

const MAGIC: &[u8] = b"ARROW1";
const MAX_RESERVED_BYTES: u64 = 256 << 20;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("it is truncated or damaged: {cause}"))
}

fn bytes(input: &mut dyn Read, count: i64) -> Result<Vec<u8>> {
    let count = u64::try_from(count).map_err(|_| damaged("it declares a negative size"))?;
    let mut bytes = Vec::with_capacity(count.min(MAX_RESERVED_BYTES) as usize);
    input.take(count).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == count { Ok(bytes) } else { Err(damaged("it ends inside a message")) }
}

struct Message {
    header: Vec<u8>,
    body: Buffer,
}

impl Message {
    /// `None` at the end of a stream.
    fn read(input: &mut dyn Read) -> Result<Option<Self>> {
        let mut word = Vec::new();
        input.take(4).read_to_end(&mut word)?;
        if word == [0xff; 4] {
            word = bytes(input, 4)?;
        }
        let length = match <[u8; 4]>::try_from(&word[..]) {
            _ if word.is_empty() => 0,
            word => i32::from_le_bytes(word.map_err(|_| damaged("it ends inside a message"))?),
        };
        if length == 0 {
            return Ok(None);
        }
        let header = bytes(input, length.into())?;
        let body = bytes(input, ipc::root_as_message(&header).map_err(damaged)?.bodyLength())?;
        Ok(Some(Self { header, body: body.into() }))
    }

    /// Refuses compressed buffers that claim more than they can hold, before room is made for them.
    fn parsed(&self) -> Result<ipc::Message<'_>> {
        let message = ipc::root_as_message(&self.header).map_err(damaged)?;
        let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
        let buffers = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
        let claimed = |buffer: &ipc::Buffer| {
            let prefix = self.body.get(buffer.offset() as usize..)?.first_chunk().filter(|_| buffer.length() > 0)?;
            u64::try_from(i64::from_le_bytes(*prefix)).ok()
        };
        let total = buffers.into_iter().flatten().filter_map(claimed).fold(0, u64::saturating_add);
        check_ratio(self.body.len() as u64, total, MAX_COLUMN_RATIO)?;
        check_batch(&message, self.body.len() as u64).map(|()| message)
    }
}

enum Messages {
    Stream(Bytes),
    /// Where they start, the dictionaries first.
    Listed(FileReader, std::vec::IntoIter<i64>),
}

impl Messages {
    fn open(file: &OpenFile) -> Result<(SchemaRef, Self)> {
        let mut reader = file.reader();
        if file.size() > 16 && bytes(&mut reader, 6)? == MAGIC {
            reader.seek(SeekFrom::End(-10))?;
            let end = bytes(&mut reader, 10)?.try_into().expect("ten were read");
            let length = read_footer_length(end).map_err(damaged)? as i64;
            reader.seek(SeekFrom::End(-10 - length)).map_err(damaged)?;
            let footer = bytes(&mut reader, length)?;
            let footer = ipc::root_as_footer(&footer).map_err(damaged)?;
            let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
            let starts: Vec<i64> = blocks.map(|block| block.offset()).collect();
            return Ok((schema_of(footer.schema())?, Self::Listed(reader, starts.into_iter())));
        }
        let (mut input, mut start) = (unpacked(file)?, Vec::new());
        input.by_ref().take(8).read_to_end(&mut start)?;
        let mut input: Bytes = match &start[..] {
            // A file holds a stream, which is all that can be read of it through a decompressor.
            _ if start.starts_with(MAGIC) => input,
            [0xff, 0xff, 0xff, 0xff, ..] | [_, _, _, 0, ..] => Box::new(std::io::Cursor::new(start).chain(input)),
            [b'F', b'E', b'A', b'1', ..] => {
                return Err(Error::new(ErrorKind::Unsupported, "it is Feather version 1; save it as version 2"));
            }
            [] => return Err(Error::corrupt("it is empty")),
            _ => return Err(Error::corrupt("it is no Arrow file")),
        };
        let first = Message::read(&mut input)?.ok_or_else(|| damaged("it has no schema"))?;
        Ok((schema_of(first.parsed()?.header_as_schema())?, Self::Stream(input)))
    }

    fn next(&mut self) -> Result<Option<Message>> {
        match self {
            Self::Stream(input) => Message::read(input),
            Self::Listed(reader, starts) => {
                let Some(start) = starts.next() else { return Ok(None) };
                reader.seek(SeekFrom::Start(start as u64))?;
                Message::read(reader)?.ok_or_else(|| damaged("a batch that its footer lists is missing")).map(Some)
            }
        }
    }
}

fn schema_of(stored: Option<ipc::Schema<'_>>) -> Result<SchemaRef> {
    match stored.ok_or_else(|| damaged("it has no schema"))? {
        schema if schema.endianness().equals_to_target_endianness() => Ok(Arc::new(fb_to_schema(schema))),
        _ => Err(Error::new(ErrorKind::Unsupported, "it was written in another byte order")),
    }
}

pub(crate) fn schema(file: &OpenFile) -> Result<SchemaRef> {
    Ok(Messages::open(file)?.0)
}

/// Emits the columns that are `wanted`, by name, on this thread.
pub(crate) fn read(file: &OpenFile, wanted: impl Fn(&String) -> bool, emit: Emit<'_>) -> Result<()> {
    let schema = schema(file)?;
    let columns = (0..schema.fields().len()).filter(|&at| wanted(schema.field(at).name())).collect();
    pieces(file, columns)?.try_for_each(|piece| piece?.1(emit))
}

pub(super) fn about(file: OpenFile) -> Result<About> {
    Ok(About { fields: schema(&file)?.fields().clone(), rows: None })
}

pub(super) fn pieces(file: &OpenFile, columns: Vec<usize>) -> Result<NumberedPieces> {
    let (schema, mut messages) = Messages::open(file)?;
    let mut dictionaries: HashMap<i64, ArrayRef> = HashMap::new();
    let mut end = 0u64;
    let mut next = move || {
        while let Some(message) = messages.next()? {
            let parsed = message.parsed()?;
            if let Some(entries) = parsed.header_as_dictionary_batch() {
                read_dictionary(&message.body, entries, &schema, &mut dictionaries, &parsed.version())
                    .map_err(damaged)?;
            } else {
                let first = end;
                end = end.saturating_add(parsed.header_as_record_batch().map_or(0, |batch| batch.length() as u64));
                return Ok(Some((first, piece(message, Arc::clone(&schema), dictionaries.clone(), columns.clone()))));
            }
        }
        Ok(None)
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

fn piece(message: Message, schema: SchemaRef, dictionaries: HashMap<i64, ArrayRef>, columns: Vec<usize>) -> Piece {
    Box::new(move |emit| {
        let parsed = message.parsed()?;
        let stored = parsed.header_as_record_batch().ok_or_else(|| damaged("a message holds no batch"))?;
        let batch = read_record_batch(&message.body, stored, schema, &dictionaries, Some(&columns), &parsed.version());
        let batch = batch.map_err(damaged)?;
        let (rows, bytes) = (batch.num_rows(), batch_bytes(&batch)?);
        let step = rows.div_ceil(bytes.div_ceil(BATCH_BYTES).max(1)).clamp(1, BATCH_ROWS);
        (0..rows).step_by(step).try_for_each(|first| emit(batch.slice(first, step.min(rows - first))))
    })
}
