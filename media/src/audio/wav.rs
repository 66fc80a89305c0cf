//! The sizes in a WAV header, which a writer to a pipe cannot know and many others get wrong.

use crate::container::Input;

/// Such writers declare nothing, or about 2 or 4 GB.
const LEAST_PLACEHOLDER: u64 = 0x7fff_0000;

/// The bytes that make the header, at `start`, true: the file's size is left open, and the samples' is filled in.
pub(super) fn mended_sizes(input: &mut Input<'_>, start: u64) -> Vec<(u64, u8)> {
    let sizes = [Some((start + 4, u32::MAX)), samples_size(input, start)];
    sizes.into_iter().flatten().flat_map(|(at, size)| (at..).zip(size.to_le_bytes())).collect()
}

fn samples_size(input: &mut Input<'_>, start: u64) -> Option<(u64, u32)> {
    let size_of = |input: &mut Input<'_>, chunk: u64| input.bytes(chunk + 4).map(u32::from_le_bytes).map(u64::from);
    let mut chunk = start + 12;
    while input.bytes(chunk)? != *b"data" {
        chunk += 8 + size_of(input, chunk)?.next_multiple_of(2);
    }
    let (size, rest) = (size_of(input, chunk)?, input.length - chunk - 8);
    let is_finished = start + 8 + size_of(input, start)? == input.length;
    let is_placeholder = size >= LEAST_PLACEHOLDER && size > rest || size == 0 && !is_finished;
    is_placeholder.then_some((chunk + 4, rest.try_into().ok()?))
}
