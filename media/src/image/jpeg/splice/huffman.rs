//! A Huffman table as a file declares it. A symbol's low half is the number of plain bits that follow its code.

pub(super) const LONGEST_CODE: u32 = 16;
/// The sizes that a difference of two DC coefficients can have, with 8-bit samples.
const DC_SIZES: std::ops::RangeInclusive<u8> = 0..=11;
const SPARE_CODE_BITS: u32 = 4;

#[derive(Clone, Copy, Default)]
pub(super) struct Code {
    /// At the top of the word.
    pub bits: u64,
    pub length: u32,
    pub symbol: u8,
}

impl Code {
    /// With the plain bits that follow.
    pub fn whole_length(self) -> u32 {
        self.length + u32::from(self.symbol & 15)
    }
}

/// In ascending order, both of length and of bits.
#[derive(Clone)]
pub(super) struct Huffman(Vec<Code>);

impl Huffman {
    /// Takes one table off the front of `body`.
    pub fn parse(body: &mut &[u8]) -> Option<Self> {
        let counts = body.split_off(..LONGEST_CODE as usize)?;
        let symbols = body.split_off(..counts.iter().map(|&count| usize::from(count)).sum())?;
        let lengths = (1..).zip(counts).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        let mut table = Self(Vec::with_capacity(symbols.len()));
        lengths.zip(symbols).try_for_each(|(length, &symbol)| table.push(length, symbol)).map(|()| table)
    }

    /// `None` if the codes are used up. That of all ones is reserved.
    fn push(&mut self, length: u32, symbol: u8) -> Option<()> {
        let after = |code: &Code| code.bits.checked_add(1 << (64 - code.length));
        let code = Code { bits: self.0.last().map_or(Some(0), after)?, length, symbol };
        after(&code).filter(|_| length <= LONGEST_CODE).map(|_| self.0.push(code))
    }

    pub fn codes(&self) -> &[Code] {
        &self.0
    }

    /// The code that `window` starts with.
    pub fn find(&self, window: u64) -> Option<Code> {
        let code = self.0[self.0.partition_point(|code| code.bits <= window).checked_sub(1)?];
        ((window ^ code.bits) >> (64 - code.length) == 0).then_some(code)
    }

    pub fn code_of(&self, symbol: u8) -> Option<Code> {
        self.0.iter().copied().find(|code| code.symbol == symbol)
    }

    /// An optimised DC table has codes only for the differences that its image has. This gives the others longer
    /// codes, which leaves the old ones as they are.
    pub fn with_all_dc_sizes(&self) -> Option<Self> {
        let (mut table, length) = (self.clone(), self.0.last()?.length + SPARE_CODE_BITS);
        let mut missing = DC_SIZES.filter(|&size| self.code_of(size).is_none());
        missing.try_for_each(|size| table.push(length, size)).map(|()| table)
    }

    /// The reverse of [`Self::parse`].
    pub fn declaration(&self) -> impl Iterator<Item = u8> {
        let count = |length: u32| self.0.iter().filter(|code| code.length == length).count() as u8;
        (1..=LONGEST_CODE).map(count).chain(self.0.iter().map(|code| code.symbol))
    }
}
