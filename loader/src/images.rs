//! One image column of one batch, while it is being decoded.

use std::sync::{Arc, OnceLock};

use arrow::buffer::MutableBuffer;
use arrow::datatypes::DataType;
use ferrosql_media::image::{Picture, Region, Size};

use crate::tensor::{BufferPool, SharedRows};
use crate::{Batch, Column, ImageColumn, Tensor};

pub(crate) fn box_names(column: &str) -> [String; 2] {
    [format!("{column}_box"), format!("{column}_flipped")]
}

enum Pixels {
    /// The size is known, so each image goes straight to its place in the batch.
    Stacked(SharedRows),
    Separate(Vec<OnceLock<Tensor>>),
}

pub(crate) struct ImageBatch {
    pixels: Pixels,
    /// Empty unless they are to be returned.
    boxes: Vec<OnceLock<(Region, bool)>>,
}

fn element_type(column: &ImageColumn) -> DataType {
    if column.options.normalize.is_some() { DataType::Float32 } else { DataType::UInt8 }
}

fn empty_slots<T>(count: usize) -> Vec<OnceLock<T>> {
    (0..count).map(|_| OnceLock::new()).collect()
}

fn filled<T>(slots: Vec<OnceLock<T>>) -> Vec<T> {
    slots.into_iter().map(|slot| slot.into_inner().expect("every row has been stored")).collect()
}

impl ImageBatch {
    pub fn new(column: &ImageColumn, rows: usize, pool: &Arc<BufferPool>) -> Self {
        let stacked = |size: Size| {
            let shape = [&[rows][..], &column.options.shape(size)].concat();
            Pixels::Stacked(SharedRows::new(pool.tensor(
                element_type(column),
                shape,
                rows * column.options.bytes(size),
            )))
        };
        let pixels = column.options.size.map_or_else(|| Pixels::Separate(empty_slots(rows)), stacked);
        Self { pixels, boxes: empty_slots(if column.return_box { rows } else { 0 }) }
    }

    /// # Safety
    /// No other thread may be storing the same row.
    pub unsafe fn store(&self, row: usize, picture: Picture<'_>, column: &ImageColumn) {
        if let Some(slot) = self.boxes.get(row) {
            slot.get_or_init(|| (picture.region, picture.flipped));
        }
        match &self.pixels {
            // SAFETY: the caller has this row alone.
            Pixels::Stacked(rows) => picture.store(unsafe { rows.row(row) }),
            Pixels::Separate(slots) => {
                let (shape, bytes) = (column.options.shape(picture.size()), column.options.bytes(picture.size()));
                let mut data = MutableBuffer::from_len_zeroed(bytes);
                picture.store(&mut data);
                slots[row].get_or_init(|| Tensor::new(element_type(column), shape.into(), data));
            }
        }
    }

    pub fn add_to(self, batch: &mut Batch, name: &str) {
        let column = match self.pixels {
            Pixels::Stacked(rows) => Column::Tensor(rows.into_tensor()),
            Pixels::Separate(slots) => stack_if_alike(filled(slots)),
        };
        batch.push((name.to_owned(), column));
        let boxes = filled(self.boxes);
        if !boxes.is_empty() {
            let edges = boxes.iter().flat_map(|(region, _)| [region.top, region.left, region.height, region.width]);
            let edges: Vec<f32> = edges.map(|edge| edge as f32).collect();
            let flips: Vec<u8> = boxes.iter().map(|&(_, flipped)| flipped.into()).collect();
            let edges = Tensor::of_values(DataType::Float32, vec![boxes.len(), 4], &edges);
            let flips = Tensor::of_values(DataType::Boolean, vec![boxes.len()], &flips);
            batch.extend(box_names(name).into_iter().zip([edges, flips].map(Column::Tensor)));
        }
    }
}

fn stack_if_alike(mut images: Vec<Tensor>) -> Column {
    if images.iter().any(|image| image.shape != images[0].shape) {
        return Column::Tensors(images.into_iter().map(Some).collect());
    }
    let (data_type, shape) = (images[0].data_type.clone(), [&[images.len()][..], &images[0].shape].concat());
    let mut data = MutableBuffer::new(images.len() * images[0].bytes_mut().len());
    images.into_iter().for_each(|mut image| data.extend_from_slice(image.bytes_mut()));
    Column::Tensor(Tensor::new(data_type, shape, data))
}
