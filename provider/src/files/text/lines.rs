//! Text files, with a row for each line.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringBuilder};
use arrow::datatypes::{DataType, Field};
use encoding_rs::Encoding;
use ferrosql_dataset::{OpenFile, Result};

use super::{Layout, Surveyed};
use crate::files::options::Options;
use crate::files::pieces::{Emit, Piece, Pieces};
use crate::formats::BATCH_ROWS;
use crate::formats::chunks::{Chunk, Chunks, after_last_line};

const COLUMN: &str = "text";

struct Lines(Option<&'static Encoding>);

pub(super) fn survey(options: &Options) -> Surveyed {
    let fields = options.name_of(COLUMN).map(|name| Field::new(name, DataType::Utf8, true)).into_iter().collect();
    Surveyed { fields, layout: Arc::new(Lines(options.encoding)), warnings: Vec::new() }
}

impl Layout for Lines {
    fn pieces(self: Arc<Self>, file: &OpenFile, _: &str, _: Vec<usize>) -> Result<Pieces> {
        let mut chunks = Chunks::open(file, self.0)?;
        let next = move || chunks.next(|bytes, is_last| after_last_line(bytes).filter(|_| !is_last)).transpose();
        Ok(Box::new(std::iter::from_fn(next).map(|chunk| {
            let chunk = chunk?;
            Ok(Box::new(move |emit: Emit<'_>| read(&chunk, emit)) as Piece)
        })))
    }
}

fn read(chunk: &Chunk, emit: Emit<'_>) -> Result<()> {
    let mut rest = chunk.text()?;
    let mut lines = StringBuilder::with_capacity(0, rest.len());
    while !rest.is_empty() {
        let (line, after) = rest.split_at(memchr::memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len()));
        lines.append_value(line);
        rest = after.strip_prefix("\r\n").or(after.get(1..)).unwrap_or_default();
    }
    let lines = RecordBatch::try_from_iter([(COLUMN, Arc::new(lines.finish()) as ArrayRef)])?;
    let count = lines.num_rows();
    (0..count).step_by(BATCH_ROWS).try_for_each(|first| emit(lines.slice(first, BATCH_ROWS.min(count - first))))
}
