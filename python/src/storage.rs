use std::path::PathBuf;

use ferrosql_dataset::{Error, Result, StorageOptions};
use pyo3::prelude::*;

/// The attributes of the package's `Storage`.
#[derive(FromPyObject)]
pub struct Storage {
    options: Vec<(String, String)>,
    cache_dir: Option<PathBuf>,
    cache_size: Option<u64>,
}

impl TryFrom<Storage> for StorageOptions {
    type Error = Error;

    fn try_from(storage: Storage) -> Result<Self> {
        let mut options = Self::new(storage.options)?;
        (options.cache_dir, options.cache_size) = (storage.cache_dir, storage.cache_size);
        Ok(options)
    }
}

#[pyfunction]
pub fn byte_count(text: &str) -> Option<u64> {
    ferrosql_dataset::byte_count(text)
}
