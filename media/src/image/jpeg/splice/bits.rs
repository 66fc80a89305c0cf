//! A scan's coded data as plain bits. In a file each 0xff is followed by a zero, to tell it from a marker.

use crate::image::jpeg::segments::END_OF_IMAGE;

/// Zeros after the data, so that readers need not look for its end at each step.
pub(super) const PADDING_BYTES: usize = 256;
/// How many bits one unaligned load is sure to bring.
pub(super) const WINDOW_BITS: u32 = 56;

#[derive(Default)]
pub(super) struct Bits {
    padded: Vec<u8>,
    /// Where the data resumes after each restart marker.
    pub restarts: Vec<u32>,
}

impl Bits {
    /// `None` unless the data holds only restart markers, in their order, and is followed by the image's end.
    pub fn read(&mut self, coded: &[u8]) -> Option<()> {
        self.padded.clear();
        self.restarts.clear();
        self.padded.reserve(coded.len() + PADDING_BYTES);
        let mut from = 0;
        for at in memchr::memchr_iter(0xff, coded) {
            let code = *coded.get(at + 1)?;
            self.padded.extend_from_slice(&coded[from..at + usize::from(code == 0)]);
            from = at + 2;
            match code {
                0 => {}
                END_OF_IMAGE => {
                    self.padded.extend([0; PADDING_BYTES]);
                    return Some(());
                }
                _ if code == 0xd0 + (self.restarts.len() % 8) as u8 => self.restarts.push(8 * self.padded.len() as u32),
                _ => return None,
            }
        }
        None
    }

    pub fn count(&self) -> u32 {
        8 * (self.padded.len() - PADDING_BYTES) as u32
    }

    pub fn padded(&self) -> &[u8] {
        &self.padded
    }

    /// The bits from `at` on, starting at the top.
    #[inline(always)]
    pub fn window(&self, at: u32) -> u64 {
        let byte = at as usize / 8;
        u64::from_be_bytes(self.padded[byte..byte + 8].try_into().expect("eight bytes")) << (at % 8)
    }
}

pub(super) struct BitWriter<'a> {
    room: &'a mut [u8],
    bytes: usize,
    /// Fewer than eight bits, at the top.
    pending: u64,
    pending_bits: u32,
}

impl<'a> BitWriter<'a> {
    /// `room` must be eight bytes longer than what is written.
    pub fn new(room: &'a mut [u8]) -> Self {
        Self { room, bytes: 0, pending: 0, pending_bits: 0 }
    }

    /// Writes the top `count` bits of `window`, which are at most [`WINDOW_BITS`].
    #[inline(always)]
    pub fn put(&mut self, window: u64, count: u32) {
        let (all, bits) =
            (self.pending | (window & !(u64::MAX >> count)) >> self.pending_bits, self.pending_bits + count);
        self.room[self.bytes..self.bytes + 8].copy_from_slice(&all.to_be_bytes());
        self.bytes += bits as usize / 8;
        (self.pending, self.pending_bits) = (all << (bits & !7), bits % 8);
    }

    #[inline(always)]
    pub fn copy(&mut self, bits: &Bits, mut from: u32, to: u32) {
        while to - from > WINDOW_BITS {
            self.put(bits.window(from), WINDOW_BITS);
            from += WINDOW_BITS;
        }
        self.put(bits.window(from), to - from);
    }

    /// Appends what has been written to `file`, as files hold it.
    pub fn finish(mut self, file: &mut Vec<u8>) {
        self.put(u64::MAX, 7);
        let (written, mut from) = (&self.room[..self.bytes], 0);
        for at in memchr::memchr_iter(0xff, written) {
            file.extend_from_slice(&written[from..=at]);
            file.push(0);
            from = at + 1;
        }
        file.extend_from_slice(&written[from..]);
    }
}
