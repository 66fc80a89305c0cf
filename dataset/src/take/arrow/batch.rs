//! Where the buffers of a batch's columns lie.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, UnionMode};

use super::messages::{Head, parse};
use crate::arrays::children;
use crate::take::memory::{Part, Weighed};
use crate::take::source::Reader;
use crate::{Error, Result};

/// One array, without its children's buffers. The first buffer is that of its NULLs.
pub(super) struct Node {
    pub length: u64,
    pub has_nulls: bool,
    pub buffers: Vec<Range<u64>>,
    pub children: Vec<Node>,
}

impl Node {
    pub fn bytes(&self) -> u64 {
        let own = self.buffers.iter().map(|buffer| buffer.end - buffer.start);
        own.chain(self.children.iter().map(Self::bytes)).fold(0, u64::saturating_add)
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.buffers[..]) + self.children.iter().map(Self::memory).sum::<usize>()
    }
}

pub(super) struct Batch {
    pub rows: u64,
    pub is_compressed: bool,
    pub columns: Vec<Node>,
}

/// A message lists the arrays and the buffers of all columns, depth first.
struct Lists<'a> {
    arrays: &'a mut dyn Iterator<Item = (u64, bool)>,
    buffers: &'a mut dyn Iterator<Item = Range<u64>>,
    view_buffers: &'a mut dyn Iterator<Item = i64>,
}

impl Lists<'_> {
    fn node(&mut self, data_type: &DataType) -> Option<Node> {
        use DataType::*;
        let count = match data_type {
            Null | RunEndEncoded(..) => 0,
            FixedSizeList(..) | Struct(_) | Union(_, UnionMode::Sparse) => 1,
            Utf8 | LargeUtf8 | Binary | LargeBinary | ListView(_) | LargeListView(_) => 3,
            Utf8View | BinaryView => usize::try_from(self.view_buffers.next()?).ok()? + 2,
            _ => 2,
        };
        let ((length, has_nulls), buffers) = (self.arrays.next()?, self.buffers.take(count).collect::<Vec<_>>());
        let children =
            children(data_type).into_iter().map(|child| self.node(child.data_type())).collect::<Option<_>>()?;
        (buffers.len() == count).then_some(Node { length, has_nulls, buffers, children })
    }
}

impl Batch {
    pub fn at(file: &Reader<'_>, head: &Head, span: &Range<u64>) -> Result<Arc<Self>> {
        file.remembered(Part::Batch(span.start), || {
            let (bytes, misfit) = (file.read(span.clone())?, || Error::corrupt("a batch does not fit the schema"));
            let message = parse(&bytes)?;
            let batch = message.header_as_record_batch().ok_or_else(misfit)?;
            let place = |buffer: &arrow::ipc::Buffer| {
                let start = span.end.saturating_add(buffer.offset() as u64);
                start..start.saturating_add(buffer.length() as u64)
            };
            let mut lists = Lists {
                arrays: &mut batch.nodes().into_iter().flatten().map(|at| (at.length() as u64, at.null_count() != 0)),
                buffers: &mut batch.buffers().into_iter().flatten().map(place),
                view_buffers: &mut batch.variadicBufferCounts().into_iter().flatten(),
            };
            let columns = head.schema.fields().iter().map(|field| lists.node(field.data_type()));
            Ok(Self {
                rows: batch.length() as u64,
                is_compressed: batch.compression().is_some(),
                columns: columns.collect::<Option<_>>().ok_or_else(misfit)?,
            })
        })
    }
}

impl Weighed for Batch {
    fn bytes(&self) -> usize {
        self.columns.iter().map(Node::memory).sum()
    }
}
