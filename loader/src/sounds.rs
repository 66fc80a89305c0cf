//! One audio column of one batch, while it is being decoded.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::DataType;
use ferrosql_dataset::{Error, Result};
use ferrosql_media::audio::{AudioOptions, Sound};

use crate::collate::collate;
use crate::sinks::PerRow;
use crate::{Batch, Column, Form, Tensor, stack};

/// The columns that come with an audio column: its lengths, and its rates unless those were asked for.
pub(crate) fn added_names(column: &str, options: &AudioOptions) -> Vec<String> {
    let rates = options.sample_rate.is_none().then(|| format!("{column}_sample_rate"));
    [stack::length_name(column)].into_iter().chain(rates).collect()
}

pub(crate) struct SoundBatch {
    pub rows: PerRow<Sound>,
    pub options: AudioOptions,
}

fn length(sound: &Sound) -> usize {
    sound.channels[0].len()
}

impl SoundBatch {
    pub fn add_to(self, batch: &mut Batch, name: &str, kept: &[bool], form: Form) -> Result<()> {
        let (sounds, options): (Vec<Sound>, _) = (self.rows.only(kept).flatten().collect(), &self.options);
        let width = |sound: &Sound| options.window_length(sound.sample_rate).map_or(length(sound), |n| n as usize);
        let one = |sound: &Sound, width| Some(padded(std::slice::from_ref(sound), Vec::new(), width, options.mono));
        let column = if form == Form::Separate {
            Column::Tensors(sounds.iter().map(|sound| one(sound, width(sound))).collect())
        } else {
            if let Some([a, b]) = sounds.array_windows().find(|[a, b]| a.sample_rate != b.sample_rate) {
                return Err(Error::argument(format_args!(
                    "column '{name}' has audio at {} Hz and at {} Hz, which one batch cannot hold; give fs.Audio a \
                     sample_rate",
                    a.sample_rate, b.sample_rate
                )));
            }
            let width = sounds.iter().map(width).max().unwrap_or(0);
            if sounds.array_windows().all(|[a, b]| a.channels.len() == b.channels.len()) {
                Column::Tensor(padded(&sounds, vec![sounds.len()], width, options.mono))
            } else {
                Column::Tensors(sounds.iter().map(|sound| one(sound, width)).collect())
            }
        };
        batch.push((name.to_owned(), column));
        let facts: [fn(&Sound) -> i64; 2] = [|sound| length(sound) as i64, |sound| sound.sample_rate.into()];
        for (name, fact) in added_names(name, options).into_iter().zip(facts) {
            let values: ArrayRef = Arc::new(sounds.iter().map(fact).collect::<Int64Array>());
            batch.push((name, collate(values, form)?));
        }
        Ok(())
    }
}

/// All their channels, each followed by silence up to `width`. `shape` holds the axes before those of one sound.
fn padded(sounds: &[Sound], mut shape: Vec<usize>, width: usize, is_mono: bool) -> Tensor {
    shape.extend(sounds.first().filter(|_| !is_mono).map(|sound| sound.channels.len()));
    shape.push(width);
    let mut data = MutableBuffer::new(shape.iter().product::<usize>() * size_of::<f32>());
    for channel in sounds.iter().flat_map(|sound| &sound.channels) {
        data.extend_from_slice(channel);
        data.extend_zeros((width - channel.len()) * size_of::<f32>());
    }
    Tensor::new(DataType::Float32, shape, data)
}
