//! Parquet's mixture of repeated and bit-packed runs, in which levels and dictionary keys are stored.

use std::ops::Range;

use crate::{Error, Result};

fn ends_early() -> Error {
    Error::corrupt("a page ends before its values do")
}

pub(super) fn read_varint(bytes: &[u8], position: &mut usize) -> Option<u32> {
    let mut value = 0u64;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.get(*position)?;
        *position += 1;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value.try_into().ok();
        }
    }
    None
}

pub(super) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Up to eight bytes as a little-endian number.
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

pub(super) fn bits_for(max_level: i16) -> u8 {
    (i16::BITS - max_level.leading_zeros()) as u8
}

pub(super) struct Run<'a> {
    pub count: usize,
    bytes: &'a [u8],
    /// 0 for a run that repeats one value.
    step: usize,
    mask: u64,
}

impl Run<'_> {
    pub fn value(&self, at: usize) -> u32 {
        let bit = at * self.step;
        (little_endian(&self.bytes[bit / 8..]) >> (bit % 8) & self.mask) as u32
    }

    pub fn append_values(&self, within: Range<usize>, out: &mut Vec<u32>) {
        match self.step {
            _ if within.is_empty() => {}
            // As the keys of pixels are. This loop is vectorised.
            8 => out.extend(self.bytes[within].iter().map(|&byte| u32::from(byte))),
            _ => out.extend(within.map(|at| self.value(at))),
        }
    }
}

pub(super) struct Runs<'a> {
    bytes: &'a [u8],
    pub position: usize,
    bits: usize,
}

impl<'a> Runs<'a> {
    pub fn new(bytes: &'a [u8], bits: u8) -> Result<Self> {
        if bits > 32 {
            return Err(Error::corrupt(format_args!("a page has keys of {bits} bits")));
        }
        Ok(Self { bytes, position: 0, bits: bits.into() })
    }

    pub fn next_run(&mut self) -> Result<Run<'a>> {
        let header = read_varint(self.bytes, &mut self.position).ok_or_else(ends_early)? as usize;
        let (rest, mask) = (&self.bytes[self.position..], (1 << self.bits) - 1);
        let run = if header & 1 == 0 {
            Run { count: header >> 1, bytes: rest.get(..self.bits.div_ceil(8)).ok_or_else(ends_early)?, step: 0, mask }
        } else {
            // Some writers leave out the padding of the last run.
            let bytes = &rest[..rest.len().min((header >> 1) * self.bits)];
            let count = (bytes.len() * 8).checked_div(self.bits).unwrap_or((header >> 1) * 8);
            Run { count, bytes, step: self.bits, mask }
        };
        self.position += run.bytes.len();
        Ok(run)
    }
}

/// The first `count` levels, as each level with how often it comes in a row.
pub(super) fn levels(bytes: &[u8], max_level: i16, count: usize) -> Result<Vec<(u16, u32)>> {
    if max_level == 0 {
        return Ok(vec![(0, count as u32)]);
    }
    let (mut runs, mut levels, mut left) = (Runs::new(bytes, bits_for(max_level))?, Vec::new(), count);
    while left > 0 {
        let run = runs.next_run()?;
        let length = run.count.min(left);
        let (values, times) = if run.step == 0 { (length.min(1), length) } else { (length, 1) };
        for level in (0..values).map(|at| run.value(at)) {
            match levels.last_mut() {
                _ if level > max_level as u32 => return Err(Error::corrupt("a page has a level beyond its schema")),
                Some((last, count)) if u32::from(*last) == level => *count += times as u32,
                _ => levels.push((level as u16, times as u32)),
            }
        }
        left -= length;
    }
    Ok(levels)
}

/// The levels with their length in front, as a page of version 1 has them.
pub(super) fn write_levels(levels: impl Iterator<Item = (u16, u32)>, max_level: i16, out: &mut Vec<u8>) {
    if max_level == 0 {
        return;
    }
    let (start, width) = (out.len(), usize::from(bits_for(max_level).div_ceil(8)));
    out.extend([0; 4]);
    for (level, count) in levels {
        write_varint(u64::from(count) << 1, out);
        out.extend(&level.to_le_bytes()[..width]);
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Splits what has its length in front from what follows it.
pub(super) fn split_sized(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk().ok_or_else(ends_early)?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(ends_early)
}
