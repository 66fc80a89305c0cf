//! An array of some rows, from just their parts of each buffer.

use std::ops::Range;

use arrow::array::{ArrayData, BooleanBufferBuilder, ByteView, OffsetSizeTrait};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::batch::Node;
use crate::arrays::children;
use crate::take::push_joined;
use crate::take::source::Reader;
use crate::{Error, Result};

/// A longer text lies in a buffer, and not in its view.
const MOST_INLINE_BYTES: u32 = 12;

type Runs = [Range<u64>];

/// Whether rows of this type can be cut out of their batch.
pub(super) fn takes(data_type: &DataType) -> bool {
    use DataType::*;
    !matches!(data_type, Dictionary(..) | Union(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_))
        && children(data_type).into_iter().all(|child| takes(child.data_type()))
}

fn beyond() -> Error {
    Error::corrupt("a row lies outside its buffer")
}

fn count(runs: &Runs) -> usize {
    runs.iter().map(|run| (run.end - run.start) as usize).sum()
}

fn scaled(runs: &Runs, factor: u64) -> Vec<Range<u64>> {
    runs.iter().map(|run| run.start.saturating_mul(factor)..run.end.saturating_mul(factor)).collect()
}

pub(super) fn rows(file: &Reader<'_>, node: &Node, data_type: &DataType, runs: &Runs) -> Result<ArrayData> {
    use DataType::*;
    if runs.iter().any(|run| run.start > run.end || run.end > node.length) {
        return Err(beyond());
    }
    let own = Buffers { file, node };
    let (buffers, child_runs) = match data_type {
        Null => return Ok(ArrayData::new_null(data_type, count(runs))),
        Boolean => (vec![own.bits(1, runs)?], Vec::new()),
        Utf8 | Binary => (own.texts::<i32>(runs)?, Vec::new()),
        LargeUtf8 | LargeBinary => (own.texts::<i64>(runs)?, Vec::new()),
        Utf8View | BinaryView => (own.views(runs)?, Vec::new()),
        List(_) | Map(..) => own.offsets::<i32>(runs).map(|(offsets, items)| (vec![offsets], items))?,
        LargeList(_) => own.offsets::<i64>(runs).map(|(offsets, items)| (vec![offsets], items))?,
        FixedSizeList(_, length) => (Vec::new(), scaled(runs, *length as u64)),
        Struct(_) => (Vec::new(), runs.to_vec()),
        FixedSizeBinary(width) => (vec![own.bytes(1, &scaled(runs, *width as u64))?.into()], Vec::new()),
        other => {
            let width = other.primitive_width().expect("`takes` has ruled out the other types");
            (vec![own.bytes(1, &scaled(runs, width as u64))?.into()], Vec::new())
        }
    };
    let children = node.children.iter().zip(children(data_type));
    let children = children.map(|(child, field)| rows(file, child, field.data_type(), &child_runs));
    let array = ArrayData::builder(data_type.clone()).len(count(runs)).buffers(buffers).align_buffers(true);
    let array = array.child_data(children.collect::<Result<_>>()?);
    Ok(array.null_bit_buffer(node.has_nulls.then(|| own.bits(0, runs)).transpose()?).build()?)
}

struct Buffers<'a> {
    file: &'a Reader<'a>,
    node: &'a Node,
}

impl Buffers<'_> {
    fn append(&self, buffer: usize, range: &Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        match self.node.buffers.get(buffer) {
            _ if range.start == range.end => Ok(()),
            Some(whole) if range.start < range.end && range.end <= whole.end - whole.start => {
                self.file.append(whole.start + range.start..whole.start + range.end, out)
            }
            _ => Err(beyond()),
        }
    }

    fn bytes(&self, buffer: usize, ranges: &Runs) -> Result<Vec<u8>> {
        let length = ranges.iter().map(|range| range.end.saturating_sub(range.start)).fold(0, u64::saturating_add);
        let mut out = Vec::with_capacity(length.min(self.file.size()) as usize);
        ranges.iter().try_for_each(|range| self.append(buffer, range, &mut out))?;
        Ok(out)
    }

    fn bits(&self, buffer: usize, runs: &Runs) -> Result<Buffer> {
        let (mut bits, mut bytes) = (BooleanBufferBuilder::new(0), Vec::new());
        for run in runs.iter().filter(|run| !run.is_empty()) {
            bytes.clear();
            self.append(buffer, &(run.start / 8..run.end.div_ceil(8)), &mut bytes)?;
            let first = (run.start % 8) as usize;
            bits.append_packed_range(first..first + (run.end - run.start) as usize, &bytes);
        }
        Ok(bits.finish().into_inner())
    }

    /// The rows' offsets, made to follow each other, and the items that they stood for.
    fn offsets<O: OffsetSizeTrait>(&self, runs: &Runs) -> Result<(Buffer, Vec<Range<u64>>)> {
        let (mut offsets, mut items, mut end, width) = (vec![O::zero()], Vec::new(), 0usize, size_of::<O>());
        for run in runs.iter().filter(|run| !run.is_empty()) {
            let mut bytes = Vec::new();
            let place = run.start.saturating_mul(width as u64)..run.end.saturating_add(1).saturating_mul(width as u64);
            self.append(1, &place, &mut bytes)?;
            let number = |bytes: &[u8]| bytes.iter().rev().fold(0u64, |number, &byte| number << 8 | u64::from(byte));
            let mut stored = bytes.chunks_exact(width).map(number);
            let first = stored.next().expect("a run has a row");
            let mut last = first;
            for offset in stored {
                end = end.saturating_add(offset.checked_sub(last).ok_or_else(beyond)? as usize);
                offsets.push(O::from_usize(end).ok_or_else(beyond)?);
                last = offset;
            }
            push_joined(&mut items, first..last);
        }
        Ok((Buffer::from_vec(offsets), items))
    }

    fn texts<O: OffsetSizeTrait>(&self, runs: &Runs) -> Result<Vec<Buffer>> {
        let (offsets, places) = self.offsets::<O>(runs)?;
        Ok(vec![offsets, self.bytes(2, &places)?.into()])
    }

    fn views(&self, runs: &Runs) -> Result<Vec<Buffer>> {
        let (stored, mut texts) = (self.bytes(1, &scaled(runs, 16))?, Vec::new());
        let nulls = self.node.has_nulls.then(|| self.bits(0, runs)).transpose()?;
        let mut moved = |(row, view): (usize, &[u8; 16])| {
            let view = u128::from_le_bytes(*view);
            let ByteView { length, buffer_index, offset, .. } = view.into();
            if nulls.as_ref().is_some_and(|valid| valid[row / 8] >> (row % 8) & 1 == 0) {
                return Ok(0);
            } else if length <= MOST_INLINE_BYTES {
                return Ok(view);
            }
            let start = u32::try_from(texts.len()).map_err(|_| beyond())?;
            self.append(
                2 + buffer_index as usize,
                &(offset.into()..u64::from(offset) + u64::from(length)),
                &mut texts,
            )?;
            Ok(ByteView::from(view).with_buffer_index(0).with_offset(start).as_u128())
        };
        let views = stored.as_chunks().0.iter().enumerate().map(&mut moved).collect::<Result<Vec<u128>>>()?;
        Ok(vec![Buffer::from_vec(views), texts.into()])
    }
}
