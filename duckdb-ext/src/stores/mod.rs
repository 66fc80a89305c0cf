//! Datasets in object stores and on the web.
//!
//! Every request is ours. DuckDB's file systems would need `httpfs`, and have no conditional put for a commit.

mod ahead;
mod keyring;
mod row_files;
mod secret;

use std::sync::Arc;

pub use self::ahead::ReadAhead;
pub use self::keyring::Keyring;
pub use self::row_files::RowFiles;

/// What belongs to one database.
#[derive(Clone, Default)]
pub struct Stores {
    pub keyring: Arc<Keyring>,
    pub row_files: Arc<RowFiles>,
}

pub fn is_url(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| scheme != "file" && scheme.chars().all(char::is_alphanumeric))
}
