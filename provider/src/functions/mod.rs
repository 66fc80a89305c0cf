//! The scalar functions.

mod blobs;
mod cosine;
mod media;

use datafusion::logical_expr::ScalarUDF;
use ferrosql_dataset::Access;

pub(crate) use self::blobs::{cell_of_read, inline_cell};
pub(crate) use self::media::{measuring_function, media_function};

/// `ferroload_read`, `cosine_distance`, and the functions on media.
pub fn scalar_functions(access: &Access) -> Vec<ScalarUDF> {
    media::all(access).chain([blobs::read_function(access.clone()), cosine::cosine_distance()]).collect()
}
