//! A database's credentials: its `storage_options`, and its secrets.
//!
//! Neither API shows a secret. Only SQL does, and an extension that kept a connection for that would keep the database
//! open for ever. So the host program is asked, or else the user hands them over.

use std::ffi::{CStr, c_char};
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use ferrosql_dataset::{Credentials, Error, ErrorKind, Result, StorageOptions};

use super::secret::{Pairs, Secret};

/// The options that still count where a secret covers the URL, unless it has its own.
const KEPT_BESIDE_A_SECRET: [&str; 4] = ["endpoint", "region", "retry_seconds", "stall_seconds"];

/// Takes JSON: `{"Ok": [secret, …]}` or `{"Err": message}`.
type Reply = unsafe extern "C" fn(&mut Vec<u8>, *const c_char);
/// Replies for the database of this number, unless it has no connection to it.
type Host = unsafe extern "C" fn(i64, Reply, &mut Vec<u8>);

static HOST: OnceLock<Host> = OnceLock::new();

/// Only the first call counts.
#[unsafe(no_mangle)]
pub extern "C" fn ferrosql_ask_for_secrets(host: Host) {
    HOST.get_or_init(|| host);
}

pub struct Keyring {
    pub database: i64,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    options: Pairs,
    cache_dir: Option<PathBuf>,
    cache_size: Option<u64>,
    /// `None` until they are told. Of two that fit alike, the first wins.
    secrets: Option<Vec<Secret>>,
}

impl Default for Keyring {
    fn default() -> Self {
        static NEXT: AtomicI64 = AtomicI64::new(0);
        Self { database: NEXT.fetch_add(1, Relaxed), known: Mutex::default() }
    }
}

impl Keyring {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_storage(&self, options: Pairs, cache_dir: Option<PathBuf>, cache_size: Option<u64>) {
        let mut known = self.known();
        (known.options, known.cache_dir, known.cache_size) = (options, cache_dir, cache_size);
    }

    pub fn note(&self, secrets: &[String]) {
        self.known().secrets = Some(secrets.iter().map(|text| Secret::parse(text)).collect());
    }

    /// Only while a query is bound: on one of DuckDB's own threads, waiting for Python's lock could block for ever.
    pub fn refresh(&self) -> Result<()> {
        unsafe extern "C" fn keep(target: &mut Vec<u8>, reply: *const c_char) {
            // SAFETY: the host lends a C string.
            target.extend(unsafe { CStr::from_ptr(reply) }.to_bytes());
        }
        let mut reply = Vec::new();
        // SAFETY: the host gave a function of this type, which lives as long as it runs queries.
        HOST.get().inspect(|host| unsafe { host(self.database, keep, &mut reply) });
        if let Ok(answer) = serde_json::from_slice::<Result<Vec<String>, String>>(&reply) {
            let unknown =
                |why| Error::new(ErrorKind::Storage, format_args!("DuckDB's secrets cannot be listed: {why}"));
            self.note(&answer.map_err(unknown)?);
        }
        Ok(())
    }

    /// A refusal may be for want of a secret that we were never told.
    pub fn advise(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Access || self.known().secrets.is_some() {
            return error;
        }
        Error::new(error.kind(), format_args!("{error} (DuckDB's secrets count after FROM ferroload_use_secrets())"))
    }
}

impl Credentials for Keyring {
    fn options_for(&self, path: &str) -> Result<StorageOptions> {
        let known = self.known();
        let fitting = known.secrets.iter().flatten().filter_map(|secret| Some((secret.fit(path)?, secret)));
        let pairs = match fitting.rev().max_by_key(|(fit, _)| *fit) {
            None => known.options.clone(),
            Some((_, secret)) => {
                let mut pairs = secret.options(path)?;
                for (key, value) in &known.options {
                    let is_kept = |name: &&str| key.trim_end_matches("_url").ends_with(name);
                    if let Some(name) = KEPT_BESIDE_A_SECRET.into_iter().find(is_kept)
                        && !pairs.contains_key(name)
                        && !pairs.contains_key("connection_string")
                    {
                        pairs.insert(key.clone(), value.clone());
                    }
                }
                pairs
            }
        };
        let mut options = StorageOptions::new(pairs)?;
        (options.cache_dir, options.cache_size) = (known.cache_dir.clone(), known.cache_size);
        Ok(options)
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring").finish_non_exhaustive()
    }
}
