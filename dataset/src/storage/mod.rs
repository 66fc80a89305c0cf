//! Files on any `object_store` back end. Local files are read by position, which spares a thread hop per read.

mod location;
mod object;
mod upload;

pub use location::Location;
pub(crate) use object::{Object, Stamp};
pub(crate) use upload::{Upload, Uploaded};
