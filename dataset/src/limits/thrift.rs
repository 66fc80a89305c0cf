//! Steps through Thrift's compact encoding, and builds nothing. The Parquet library keeps its own parser to itself.

use std::io::BufRead;

use crate::{Error, Result};

pub(super) const INTEGER: u8 = 5;
pub(super) const BYTES: u8 = 8;
pub(super) const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;
/// The format needs fewer than ten.
const MAX_DEPTH: usize = 32;

pub(super) fn damaged() -> Error {
    Error::corrupt("its Parquet metadata is damaged")
}

pub(super) struct Thrift<R> {
    pub input: R,
    pub position: u64,
    depth: usize,
}

impl<R: BufRead> Thrift<R> {
    pub fn new(input: R) -> Self {
        Self { input, position: 0, depth: 0 }
    }

    pub fn pass(&mut self, mut count: u64) -> Result<()> {
        while count > 0 {
            let step = count.min(self.input.fill_buf()?.len() as u64);
            if step == 0 {
                return Err(damaged());
            }
            self.input.consume(step as usize);
            (count, self.position) = (count - step, self.position + step);
        }
        Ok(())
    }

    #[inline]
    fn byte(&mut self) -> Result<u8> {
        let byte = *self.input.fill_buf()?.first().ok_or_else(damaged)?;
        self.input.consume(1);
        self.position += 1;
        Ok(byte)
    }

    fn unsigned(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged())
    }

    /// A field that must be a size or a count.
    pub fn count(&mut self, kind: u8) -> Result<u64> {
        let zigzag = self.unsigned()?;
        (kind == INTEGER && zigzag & 1 == 0 && zigzag >> 32 == 0).then_some(zigzag >> 1).ok_or_else(damaged)
    }

    /// At a list: the kind of its items, and their number.
    pub fn list(&mut self) -> Result<(u8, u64)> {
        let header = self.byte()?;
        Ok((header & 15, if header >> 4 == 15 { self.unsigned()? } else { (header >> 4).into() }))
    }

    /// At a struct. `take` gets the number and the kind of each field, and takes its value.
    ///
    /// The library reads a field by its number alone, so the first ones must have the `kinds` that it expects.
    pub fn fields(&mut self, kinds: &[u8], mut take: impl FnMut(&mut Self, i16, u8) -> Result<()>) -> Result<()> {
        let mut number = 0i16;
        loop {
            let header = self.byte()?;
            number = match (header >> 4, header & 15) {
                (_, 0) => return Ok(()),
                (0, _) => self.unsigned().map(|zigzag| (zigzag >> 1 ^ (zigzag & 1).wrapping_neg()) as i16)?,
                (step, _) => number.checked_add(step.into()).ok_or_else(damaged)?,
            };
            // Integers of 16, 32 and 64 bits are stored alike.
            let kind = if matches!(header & 15, 4..=6) { INTEGER } else { header & 15 };
            if kinds.get((number as usize).wrapping_sub(1)).is_some_and(|&expected| expected != kind) {
                return Err(damaged());
            }
            take(self, number, kind)?;
        }
    }

    /// Goes past a field's value, which proves that its lists are as long as they declare.
    pub fn skip(&mut self, kind: u8) -> Result<()> {
        match kind {
            1 | 2 => Ok(()),
            3 => self.pass(1),
            4..=6 => self.unsigned().map(drop),
            7 => self.pass(8),
            BYTES => self.unsigned().and_then(|length| self.pass(length)),
            13 => self.pass(16),
            LIST..=STRUCT if self.depth < MAX_DEPTH => {
                self.depth += 1;
                self.skip_nested(kind).map(|()| self.depth -= 1)
            }
            _ => Err(damaged()),
        }
    }

    fn skip_nested(&mut self, kind: u8) -> Result<()> {
        // A flag takes a byte, unless it is a field.
        let item = |this: &mut Self, kind: u8| this.skip(if matches!(kind, 1 | 2) { 3 } else { kind });
        match kind {
            STRUCT => self.fields(&[], |this, _, kind| this.skip(kind)),
            LIST | 10 => self.list().and_then(|(kind, count)| (0..count).try_for_each(|_| item(self, kind))),
            _map => {
                let count = self.unsigned()?;
                let kinds = if count > 0 { self.byte()? } else { 0 };
                (0..count).try_for_each(|_| item(self, kinds >> 4).and_then(|()| item(self, kinds & 15)))
            }
        }
    }
}
