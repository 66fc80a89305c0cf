//! One Parquet file of the index: a base part or a layer.

mod cache;
mod file;
mod shards;
mod text;
mod vectors;
mod zones;

pub(crate) use file::IndexFile;
pub(crate) use text::TextKinds;
pub(crate) use vectors::{VECTOR_LENGTHS, VECTORS_KEY, VectorNote, Vectors};
pub(crate) use zones::Zones;

/// The footer key under which our files list, by position, the columns that hold a NaN.
pub(crate) const NAN_COLUMNS_KEY: &str = "ferrosql.nan_columns";
