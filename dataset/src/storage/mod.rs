//! Files on any `object_store` back end. Local files are read by position, which spares a thread hop per read.

mod folder;
mod location;
mod object;
mod upload;

pub(crate) use folder::{FolderLock, Listed, TEMPORARY_PREFIX};
pub use location::Location;
pub(crate) use object::{Object, Stamp};
pub(crate) use upload::{Finishing, Upload};
