//! `cosine_distance`. DuckDB's own functions need a cast to the array's size, or fail on a NULL row.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use ferrosql_dataset::Error;
use ferrosql_media::search::{COSINE_DISTANCE, cosine_distances};

use super::{Function, Output};

/// One for each float type of the first argument, so that DuckDB need not convert a column there. With two for the
/// second as well, it could not choose for a NULL.
pub(super) fn overloads() -> impl Iterator<Item = Function> {
    let list = |float| DataType::LargeListView(Arc::new(Field::new_list_field(float, true)));
    [DataType::Float32, DataType::Float64].into_iter().map(move |float| Function {
        name: COSINE_DISTANCE,
        parameters: vec![list(float), list(DataType::Float64)],
        constants: 0,
        result: DataType::Float64,
        media: None,
        body: Box::new(|_, arguments| {
            let distances = cosine_distances(&arguments[0], &arguments[1], arguments[0].len());
            Ok(Output::Values(Arc::new(distances.map_err(Error::argument)?)))
        }),
    })
}
