//! One image column of one batch, while it is being decoded.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, FixedSizeListArray};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::{DataType, Float32Type};
use ferrosql_dataset::Result;
use ferrosql_media::image::{Frame, ImageOptions, Mode, Picture, Region, Size};

use crate::collate::collate;
use crate::sinks::{PerRow, tensors};
use crate::tensor::{BufferPool, SharedRows};
use crate::{Batch, Column, Form, ImageColumn, Tensor};

pub(crate) fn box_names(column: &str) -> [String; 2] {
    [format!("{column}_box"), format!("{column}_flipped")]
}

pub(crate) enum Pixels {
    /// The size is known, so each image goes straight to its place in the batch.
    Stacked(SharedRows),
    Separate(PerRow<Tensor>),
}

pub(crate) struct ImageBatch {
    pixels: Pixels,
    pub frames: PerRow<Frame>,
    returns_box: bool,
}

fn element_type(options: &ImageOptions) -> DataType {
    match (options.mode, &options.normalize) {
        (Mode::Index, _) => DataType::Int64,
        (_, Some(_)) => DataType::Float32,
        (_, None) => DataType::UInt8,
    }
}

/// `outer` holds the axes before those of one image.
pub(crate) fn blank_tensor(outer: &[usize], options: &ImageOptions, size: Size) -> Tensor {
    let data = MutableBuffer::from_len_zeroed(outer.iter().product::<usize>() * options.bytes(size));
    Tensor::new(element_type(options), [outer, &options.shape(size)].concat(), data)
}

impl Pixels {
    /// `outer` holds the number of rows, and any other axes before those of one image.
    pub fn new(outer: &[usize], options: &ImageOptions, form: Form, pool: &Arc<BufferPool>) -> Self {
        let Some(size) = options.size.filter(|_| form == Form::Stacked) else {
            return Self::Separate(PerRow::new(outer[0]));
        };
        let (shape, images) = ([outer, &options.shape(size)].concat(), outer.iter().product::<usize>());
        Self::Stacked(SharedRows::new(pool.tensor(element_type(options), shape, images * options.bytes(size))))
    }

    pub fn into_column(self, kept: &[bool], form: Form) -> Column {
        match self {
            Self::Stacked(rows) => {
                let mut tensor = rows.into_tensor();
                tensor.retain(kept);
                Column::Tensor(tensor)
            }
            Self::Separate(rows) => tensors(rows, kept, form),
        }
    }
}

impl ImageBatch {
    pub fn new(
        ImageColumn { options, return_box, .. }: &ImageColumn,
        rows: usize,
        form: Form,
        pool: &Arc<BufferPool>,
    ) -> Self {
        Self { pixels: Pixels::new(&[rows], options, form, pool), frames: PerRow::new(rows), returns_box: *return_box }
    }

    /// # Safety
    /// No other thread may be storing the same row.
    pub unsafe fn store(&self, row: usize, picture: Picture<'_>, options: &ImageOptions) {
        self.frames.set(row, picture.frame);
        match &self.pixels {
            // SAFETY: the caller has this row alone.
            Pixels::Stacked(rows) => picture.store(unsafe { rows.row(row) }),
            Pixels::Separate(rows) => {
                let mut tensor = blank_tensor(&[], options, picture.size());
                picture.store(tensor.bytes_mut());
                rows.set(row, tensor);
            }
        }
    }

    pub fn add_to(self, batch: &mut Batch, name: &str, kept: &[bool], form: Form) -> Result<()> {
        batch.push((name.to_owned(), self.pixels.into_column(kept, form)));
        if self.returns_box {
            let frames: Vec<Frame> = self.frames.only(kept).flatten().collect();
            let edges = |&Frame { region: Region { top, left, height, width }, .. }: &Frame| {
                Some([top, left, height, width].map(|edge| Some(edge as f32)))
            };
            let boxes = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(frames.iter().map(edges), 4);
            let flips: BooleanArray = frames.iter().map(|frame| frame.flipped).collect();
            for (name, array) in box_names(name).into_iter().zip([Arc::new(boxes) as ArrayRef, Arc::new(flips)]) {
                batch.push((name, collate(array, form)?));
            }
        }
        Ok(())
    }
}
