use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

pub(crate) trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// A file that is read by position. Whatever it lacks is `None`.
pub(crate) struct Input<'a> {
    pub reader: &'a mut dyn ReadSeek,
    pub length: u64,
}

impl<'a> Input<'a> {
    pub fn new(reader: &'a mut dyn ReadSeek) -> Self {
        Self { length: reader.seek(SeekFrom::End(0)).unwrap_or(0), reader }
    }

    fn fill(&mut self, at: u64, bytes: &mut [u8]) -> Option<()> {
        (at.checked_add(bytes.len() as u64)? <= self.length).then_some(())?;
        self.reader.seek(SeekFrom::Start(at)).and_then(|_| self.reader.read_exact(bytes)).ok()
    }

    pub fn bytes<const N: usize>(&mut self, at: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(at, &mut bytes).map(|()| bytes)
    }

    /// A big-endian number of up to 8 bytes.
    pub fn number(&mut self, at: u64, width: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.fill(at, &mut bytes[8u64.checked_sub(width)? as usize..]).map(|()| u64::from_be_bytes(bytes))
    }

    pub fn range(&mut self, range: Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; range.end.min(self.length).checked_sub(range.start)? as usize];
        self.fill(range.start, &mut bytes).map(|()| bytes)
    }
}
