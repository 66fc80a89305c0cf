//! What a loader does with its columns, from the options that the package has checked.

use arrow::array::ArrayRef;
use ferrosql_loader::{ColumnOptions, Decoder, FeedOptions};
use pyo3::prelude::*;

use crate::arrow_stream;
use crate::errors::exception;
use crate::image::Image;
use crate::recordings;

#[derive(FromPyObject)]
struct Options<'py> {
    decode: Vec<(String, Bound<'py, PyAny>)>,
    /// Tables of one row.
    pad: Option<Bound<'py, PyAny>>,
    fill: Option<Bound<'py, PyAny>>,
    weights: Option<String>,
    skips_errors: bool,
}

fn decoder(decoder: &Bound<'_, PyAny>) -> PyResult<Decoder> {
    Ok(match decoder.getattr("_kind")?.extract()? {
        "array" => Decoder::Array,
        "audio" => recordings::audio(decoder)?,
        "video" => recordings::video(decoder)?,
        "text" => Decoder::Text,
        "json" => Decoder::Json,
        _ => Decoder::Image(decoder.extract::<Image>()?.into_column()),
    })
}

fn values(table: Option<Bound<'_, PyAny>>) -> PyResult<Vec<(String, ArrayRef)>> {
    let Some(table) = table else { return Ok(Vec::new()) };
    let mut values = Vec::new();
    for row in arrow_stream::import(&table)? {
        let (schema, arrays, _) = row.map_err(|error| exception(table.py(), &error.into()))?.into_parts();
        values.extend(schema.fields().iter().map(|field| field.name().clone()).zip(arrays));
    }
    Ok(values)
}

pub fn feed_options(options: &Bound<'_, PyAny>) -> PyResult<FeedOptions> {
    let Options { decode, pad, fill, weights, skips_errors } = options.extract()?;
    let decode = decode.into_iter().map(|(name, given)| Ok((name, decoder(&given)?))).collect::<PyResult<_>>()?;
    Ok(FeedOptions {
        columns: ColumnOptions { decode, pad: values(pad)?, fill: values(fill)? },
        weights,
        skips_errors,
        first_row: 0,
    })
}
