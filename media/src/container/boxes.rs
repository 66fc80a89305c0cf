//! The nested boxes that an MP4 file is made of.

use super::Input;

#[derive(Clone, Copy)]
pub(super) struct Mp4Box {
    pub name: [u8; 4],
    /// Of its content.
    pub start: u64,
    pub end: u64,
}

impl Mp4Box {
    pub fn file(input: &Input<'_>) -> Self {
        Self { name: [0; 4], start: 0, end: input.length }
    }

    /// Takes the first box off the content. It ends where it says, which may be past its parent's end.
    pub fn next_child(&mut self, input: &mut Input<'_>) -> Option<Self> {
        (self.start.saturating_add(8) <= self.end).then_some(())?;
        let (header, size) = match input.number(self.start, 4)? {
            0 => (8, self.end - self.start),
            1 => (16, input.number(self.start + 8, 8)?),
            size => (8, size),
        };
        let (start, end) = (self.start + header, self.start.saturating_add(size));
        let child = Self { name: input.bytes(self.start + 4).filter(|_| start <= end)?, start, end };
        self.start = end;
        Some(child)
    }

    pub fn next_named(&mut self, input: &mut Input<'_>, name: &[u8; 4]) -> Option<Self> {
        let end = self.end;
        std::iter::from_fn(|| self.next_child(input)).find(|child| child.name == *name && child.end <= end)
    }

    pub fn find(self, input: &mut Input<'_>, path: &[&[u8; 4]]) -> Option<Self> {
        path.iter().try_fold(self, |mut parent, name| parent.next_named(input, name))
    }

    pub fn number(self, input: &mut Input<'_>, offset: u64, width: u64) -> Option<u64> {
        (self.start + offset + width <= self.end).then(|| input.number(self.start + offset, width))?
    }

    pub fn flags(self, input: &mut Input<'_>) -> Option<u64> {
        self.number(input, 1, 3)
    }

    /// The width of its times, which its version decides.
    pub fn time_width(self, input: &mut Input<'_>) -> Option<u64> {
        self.number(input, 0, 1).map(|version| if version == 1 { 8 } else { 4 })
    }

    /// The 32-bit words from `offset` on.
    pub fn words(self, input: &mut Input<'_>, offset: u64) -> Option<Vec<u64>> {
        let bytes = input.range(self.start + offset..self.end)?;
        Some(bytes.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word).into()).collect())
    }
}
