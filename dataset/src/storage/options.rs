use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const OWN_KEYS: [&str; 7] =
    ["anonymous", "connection_string", "gcs_as_s3", "hf_token", "profile", "retry_seconds", "stall_seconds"];

/// How to reach object stores, where the environment does not say it. Its values are secret, and never shown.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StorageOptions {
    pub(super) pairs: BTreeMap<String, String>,
    /// By default `FERROSQL_CACHE_DIR`, or `ferrosql/blobs` in the user's cache.
    pub cache_dir: Option<PathBuf>,
    /// In bytes, and 0 for no cache. By default `FERROSQL_CACHE_SIZE`, or a share of the disk.
    pub cache_size: Option<u64>,
}

impl StorageOptions {
    /// The keys are object_store's, in any case, and a few of our own. Each store takes those that it knows.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let pairs: BTreeMap<_, _> = pairs.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        let is_known = |key: &str| {
            OWN_KEYS.contains(&key)
                || key.parse::<AmazonS3ConfigKey>().is_ok()
                || key.parse::<GoogleConfigKey>().is_ok()
                || key.parse::<AzureConfigKey>().is_ok()
        };
        match pairs.keys().find(|key| !is_known(key)) {
            Some(key) => Err(Error::argument(format_args!(
                "storage_options has no key '{key}'; the usual ones are endpoint, region, access_key_id, \
                 secret_access_key, service_account, account_name, account_key, sas_token and {}",
                OWN_KEYS.join(", ")
            ))),
            None => Ok(Self { pairs, ..Self::default() }),
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<String> {
        self.pairs.get(key).cloned()
    }

    pub(super) fn parsed<T: std::str::FromStr>(&self, key: &str, what: &str) -> Result<Option<T>> {
        let unusable = |_| Error::argument(format_args!("storage_options: {key} takes {what}"));
        self.pairs.get(key).map(|value| value.to_lowercase().parse().map_err(unusable)).transpose()
    }
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.pairs.keys()).finish()
    }
}

/// One that is empty counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads a number of bytes, which may have a unit such as `GB` or `GiB`.
pub fn byte_count(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let text = text.strip_suffix('b').unwrap_or(&text);
    let (text, base) = text.strip_suffix('i').map_or((text, 1000f64), |rest| (rest, 1024.0));
    let power = "kmgt".find(text.chars().last()?).map_or(0, |position| position + 1);
    let number: f64 = text[..text.len() - power.min(1)].trim().parse().ok()?;
    (number.is_finite() && number >= 0.0).then(|| (number * base.powi(power as i32)) as u64)
}

/// A variable that holds a [`byte_count`].
pub(crate) fn size_variable(name: &str) -> Result<Option<u64>> {
    let unusable = || Error::argument(format_args!("{name} takes a number of bytes, or text such as 50GB"));
    variable(name).map(|text| byte_count(&text).ok_or_else(unusable)).transpose()
}
