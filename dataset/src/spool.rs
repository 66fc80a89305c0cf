use std::io::BufWriter;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use memmap2::Mmap;
use tempfile::{SpooledData, SpooledTempFile};

use crate::{Error, Result};

const BYTES_IN_MEMORY: usize = 64 << 20;

/// Batches that are kept for later: in memory while they are few, and else in a file that the kernel pages in and out.
pub struct Spool {
    folder: PathBuf,
    stream: Option<StreamWriter<BufWriter<SpooledTempFile>>>,
}

impl Spool {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, stream: None }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => {
                let file = SpooledTempFile::new_in(BYTES_IN_MEMORY, &self.folder);
                none.insert(StreamWriter::try_new_buffered(file, batch.schema_ref())?)
            }
        };
        stream.write(batch).map_err(|error| self.blame(error.into()))
    }

    pub fn finish(mut self) -> Result<Vec<RecordBatch>> {
        self.stream.take().map_or(Ok(Vec::new()), reopen).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.at(format_args!("a temporary file in {}", self.folder.display()))
    }
}

fn reopen(stream: StreamWriter<BufWriter<SpooledTempFile>>) -> Result<Vec<RecordBatch>> {
    let spool = stream.into_inner()?.into_inner().map_err(|error| error.into_error())?;
    let mut bytes = Buffer::from(match spool.into_inner() {
        SpooledData::InMemory(cursor) => Bytes::from(cursor.into_inner()),
        // SAFETY: the file has no name, so nothing else can change it.
        SpooledData::OnDisk(file) => Bytes::from_owner(unsafe { Mmap::map(&file) }?),
    });
    let mut decoder = StreamDecoder::new();
    Ok(std::iter::from_fn(|| decoder.decode(&mut bytes).transpose()).collect::<Result<_, _>>()?)
}
