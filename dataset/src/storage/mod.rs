//! Files on the local disk, which are read by position, and in stores, which are reached through `object_store`.

mod derived;
mod digest;
mod exchange;
mod folder;
mod local;
mod location;
mod lock;
mod object;
mod open_file;
mod options;
pub(crate) mod remote;
mod upload;

pub use derived::{DerivedCache, Entry};
pub(crate) use digest::FileDigest;
pub use folder::Listed;
pub(crate) use folder::TEMPORARY_PREFIX;
pub use location::Location;
pub(crate) use lock::FileLock;
pub(crate) use object::{Object, Stamp};
pub use open_file::{Edition, FileReader, OpenFile};
pub(crate) use options::size_variable;
pub use options::{StorageOptions, byte_count};
pub(crate) use upload::{Finishing, Upload};
