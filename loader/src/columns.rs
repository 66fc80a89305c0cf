//! What is to become of each column of a query.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use ferrosql_dataset::blob::cells_of_bytes;
use ferrosql_dataset::{Error, Result};
use ferrosql_media::audio::AudioOptions;
use ferrosql_media::image::ImageOptions;
use ferrosql_media::video::VideoOptions;

use crate::collate::is_ragged;
use crate::nulls::{converted, describe_row, filled, first_unusable};
use crate::stored_forms::{self, StoredForm};
use crate::{Source, images, is_blob, sounds, stack};

#[derive(Clone, Debug)]
pub struct ImageColumn {
    pub options: ImageOptions,
    /// The image column whose crop and flip this one shares.
    pub like: Option<String>,
    /// Adds `<name>_box` and `<name>_flipped` to each batch.
    pub return_box: bool,
}

#[derive(Clone, Debug)]
pub enum Decoder {
    Image(ImageColumn),
    /// `like` names the audio or video column whose random draws it shares.
    Audio {
        options: AudioOptions,
        like: Option<String>,
    },
    Video {
        options: VideoOptions,
        like: Option<String>,
    },
    /// From `.npy`.
    Array,
    Text,
    Json,
    /// None: the blob as it is.
    Bytes,
}

/// By column name. The values to pad and fill with are arrays of one.
#[derive(Clone, Debug, Default)]
pub struct ColumnOptions {
    pub decode: Vec<(String, Decoder)>,
    pub pad: Vec<(String, ArrayRef)>,
    pub fill: Vec<(String, ArrayRef)>,
}

pub(crate) struct Treatment {
    pub name: String,
    pub holds_cells: bool,
    form: Option<StoredForm>,
    pub decoder: Option<Decoder>,
    /// Which stream of random numbers it draws on.
    pub stream: u64,
    /// The column that `like` names.
    pub leader: Option<usize>,
    pub pad: Option<ArrayRef>,
    fill: Option<ArrayRef>,
    /// Whether the last blob held stored pixels. If so, the next one's header is read before the rest.
    pub expects_pixels: AtomicBool,
}

impl Treatment {
    /// As [`Columns::usable`], for one column. `describe` names a row.
    pub fn usable(&self, array: &ArrayRef, skips: bool, describe: impl Fn(usize) -> String) -> Result<ArrayRef> {
        let array = self.form.as_ref().map_or_else(|| Ok(Arc::clone(array)), |form| form.plain(array))?;
        let array = self.fill.as_ref().map_or_else(|| Ok(Arc::clone(&array)), |value| filled(&array, value))?;
        let needs_rows = match self.decoder {
            Some(Decoder::Image(_) | Decoder::Audio { .. } | Decoder::Video { .. } | Decoder::Array) => !skips,
            _ => self.pad.is_some(),
        };
        let Some(row) = first_unusable(&array, needs_rows) else { return Ok(array) };
        let (name, place) = (&self.name, describe(row));
        Err(Error::argument(format_args!(
            "column '{name}' has a NULL in {place}, which no tensor can hold; leave such rows out with WHERE, or give \
             a value for them with fill={{'{name}': ...}}"
        )))
    }
}

pub(crate) fn find_column(schema: &Schema, option: &str, name: &str) -> Result<usize> {
    let names: Vec<&String> = schema.fields().iter().map(|field| field.name()).collect();
    let ignoring_case = || names.iter().position(|known| known.to_lowercase() == name.to_lowercase());
    let found = schema.index_of(name).ok().or_else(ignoring_case);
    found.ok_or_else(|| Error::argument(format_args!("{option} names '{name}', but the query's columns are {names:?}")))
}

pub(crate) struct Columns(pub Vec<Treatment>);

impl Columns {
    pub fn new(source: &Source, options: ColumnOptions) -> Result<Self> {
        let decoded = options.decode.iter().map(|(name, _)| find_column(&source.schema, "decode", name));
        let (forms, schema) = stored_forms::of(&source.schema, &decoded.collect::<Result<Vec<_>>>()?)?;
        let schema = &schema;
        let plain = |column: usize| Treatment {
            name: schema.field(column).name().clone(),
            holds_cells: source.cells.contains(&column),
            form: forms[column].clone(),
            decoder: None,
            stream: 0,
            leader: None,
            pad: None,
            fill: None,
            expects_pixels: AtomicBool::new(true),
        };
        let mut columns: Vec<Treatment> = (0..schema.fields().len()).map(plain).collect();
        let find = |option: &str, name: &str, needs: &str, suits: &dyn Fn(usize, &DataType) -> bool| {
            let column = find_column(schema, option, name)?;
            match schema.field(column).data_type() {
                found if suits(column, found) => Ok(column),
                found => {
                    Err(Error::argument(format_args!("{option} names '{name}', which holds {found} and not {needs}")))
                }
            }
        };
        for (stream, (name, decoder)) in (0..).zip(options.decode) {
            let takes_text = matches!(decoder, Decoder::Text | Decoder::Json);
            let column =
                find("decode", &name, "blobs", &|_, found| is_blob(found) || (takes_text && found.is_string()))?;
            if let Decoder::Image(ImageColumn { like: Some(leader), .. }) = &decoder {
                columns[column].leader = Some(find_column(schema, "like", leader)?);
            }
            (columns[column].decoder, columns[column].stream) = (Some(decoder), stream);
        }
        for column in 0..columns.len() {
            if let Some(Decoder::Audio { like: Some(leader), .. } | Decoder::Video { like: Some(leader), .. }) =
                &columns[column].decoder
            {
                columns[column].stream = columns[find_column(schema, "like", leader)?].stream;
            }
        }
        for (name, value) in options.pad {
            let suits = |at: usize, found: &_| is_ragged(found) || matches!(columns[at].decoder, Some(Decoder::Array));
            let column = find("pad", &name, "lists of numbers", &suits)?;
            if columns[column].decoder.is_none() {
                converted(&value, &stack::element_type(schema.field(column).data_type()))
                    .map_err(|error| error.at(format_args!("pad for column '{name}'")))?;
            }
            columns[column].pad = Some(value);
        }
        for (name, mut value) in options.fill {
            let column = find_column(schema, "fill", &name)?;
            let at_place = |error: Error| error.at(format_args!("fill for column '{name}'"));
            if columns[column].holds_cells {
                value =
                    Arc::new(cells_of_bytes(converted(&value, &DataType::LargeBinary).map_err(at_place)?.as_binary()));
            }
            filled(&arrow::array::new_null_array(schema.field(column).data_type(), 1), &value).map_err(at_place)?;
            columns[column].fill = Some(value);
        }
        Self(columns).with_distinct_names()
    }

    fn with_distinct_names(self) -> Result<Self> {
        let mut names = Vec::new();
        for Treatment { name, decoder, pad, .. } in &self.0 {
            names.push(name.clone());
            names.extend(pad.as_ref().map(|_| stack::length_name(name)));
            match decoder {
                Some(Decoder::Image(ImageColumn { return_box: true, .. })) => names.extend(images::box_names(name)),
                Some(Decoder::Audio { options, .. }) => names.extend(sounds::added_names(name, options)),
                _ => {}
            }
        }
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => {
                Err(Error::argument(format_args!("a batch would have two columns named '{}'; rename one", pair[0])))
            }
            None => Ok(self),
        }
    }

    /// The columns with their NULLs filled, unless one is left that would have to become a number or an image.
    ///
    /// `position` gives a row's place in the query. With `skips`, a missing image is left for its decoder to report.
    pub fn usable(&self, rows: &RecordBatch, skips: bool, position: impl Fn(usize) -> u64) -> Result<Vec<ArrayRef>> {
        let describe = |row| describe_row(rows, row, position(row));
        self.0.iter().zip(rows.columns()).map(|(column, array)| column.usable(array, skips, describe)).collect()
    }

    /// Whether every value is handed out as it is stored or fetched.
    pub fn are_plain(&self) -> bool {
        self.0.iter().all(|column| column.decoder.is_none() && column.fill.is_none())
    }
}
