//! Where the threads put one column's decoded rows.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, LargeBinaryArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use ferrosql_dataset::Result;

use crate::columns::Treatment;
use crate::images::{ImageBatch, Pixels};
use crate::recordings::Recordings;
use crate::sounds::SoundBatch;
use crate::tensor::BufferPool;
use crate::{Batch, Column, Decoder, Form, Tensor, stack};

/// A value per row, each set by the thread that has the row.
pub(crate) struct PerRow<T>(Vec<OnceLock<T>>);

impl<T> PerRow<T> {
    pub fn new(rows: usize) -> Self {
        Self((0..rows).map(|_| OnceLock::new()).collect())
    }

    pub fn set(&self, row: usize, value: T) {
        self.0[row].get_or_init(|| value);
    }

    pub fn get(&self, row: usize) -> Option<&T> {
        self.0[row].get()
    }

    /// The values of the rows that are marked.
    pub fn only(self, kept: &[bool]) -> impl Iterator<Item = Option<T>> {
        self.0.into_iter().zip(kept).filter(|(_, is_kept)| **is_kept).map(|(value, _)| value.into_inner())
    }
}

pub(crate) enum Sink {
    Images(ImageBatch),
    Recordings(Recordings),
    Arrays(PerRow<Tensor>),
    /// Also for text, which has been checked.
    Bytes(PerRow<Vec<u8>>),
}

impl Sink {
    pub fn new(decoder: &Decoder, rows: usize, form: Form, pool: &Arc<BufferPool>) -> Self {
        match decoder {
            Decoder::Image(column) => Self::Images(ImageBatch::new(column, rows, form, pool)),
            Decoder::Audio { options, .. } => {
                Self::Recordings(Recordings::Sounds(SoundBatch { rows: PerRow::new(rows), options: options.clone() }))
            }
            Decoder::Video { options, .. } => {
                let pixels = Pixels::new(&[rows, options.frames], &options.image, form, pool);
                Self::Recordings(Recordings::Clips(pixels, Box::new(options.clone())))
            }
            Decoder::Array => Self::Arrays(PerRow::new(rows)),
            Decoder::Text | Decoder::Json | Decoder::Bytes => Self::Bytes(PerRow::new(rows)),
        }
    }

    pub fn add_to(self, batch: &mut Batch, column: &Treatment, kept: &[bool], form: Form) -> Result<()> {
        let values = match (self, &column.pad) {
            (Self::Images(images), _) => return images.add_to(batch, &column.name, kept, form),
            (Self::Recordings(Recordings::Sounds(sounds)), _) => return sounds.add_to(batch, &column.name, kept, form),
            (Self::Recordings(Recordings::Clips(pixels, _)), _) => pixels.into_column(kept, form),
            (Self::Arrays(rows), Some(value)) => {
                return stack::add_padded(batch, &column.name, &rows.only(kept).flatten().collect::<Vec<_>>(), value);
            }
            (Self::Arrays(rows), None) => tensors(rows, kept, form),
            (Self::Bytes(rows), _) => {
                let blobs: ArrayRef = Arc::new(rows.only(kept).collect::<LargeBinaryArray>());
                match column.decoder {
                    Some(Decoder::Text) => Column::Values(cast(&blobs, &DataType::LargeUtf8)?),
                    Some(Decoder::Json) => Column::Json(cast(&blobs, &DataType::LargeUtf8)?),
                    _ => Column::Values(blobs),
                }
            }
        };
        batch.push((column.name.clone(), values));
        Ok(())
    }
}

pub(crate) fn tensors(rows: PerRow<Tensor>, kept: &[bool], form: Form) -> Column {
    match form {
        Form::Stacked => stack::if_alike(rows.only(kept).flatten().collect()),
        Form::Separate => Column::Tensors(rows.only(kept).collect()),
    }
}
