//! Object stores and web servers.

mod address;
mod ahead;
mod aws_profile;
mod cache;
mod connect;
mod file;
mod load;
mod pace;
mod parts;
mod settings;
mod transport;

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use object_store::ObjectStore;
use quick_cache::sync::Cache;
use tokio::sync::OnceCell;
use xxhash_rust::xxh3::Xxh3;

use self::address::{Address, Service};
pub(crate) use self::ahead::Ahead;
pub(crate) use self::cache::{CachedFile, DiskCache, PAGE_BYTES, SEGMENT_BYTES};
pub(crate) use self::file::{Held, RemoteFile, bare};
pub(crate) use self::load::{Wanted, fill, load};
use self::pace::Pace;
pub(crate) use self::parts::Parts;
use self::settings::Settings;
use super::StorageOptions;
use crate::{Error, ErrorKind, PerProcess, Result};

/// By a hash of their settings. Connections do not survive a fork, so a child makes its own.
static CLIENTS: PerProcess<Cache<u128, Arc<OnceCell<Arc<Client>>>>> = PerProcess::new(|| Cache::new(256));

pub(crate) struct Remote {
    pub origin: String,
    /// The URL and the options that it was made of, as JSON.
    pub recipe: String,
    way: Way,
    cache: Option<DiskCache>,
}

enum Way {
    Settings(Settings, u128),
    /// A host program's own.
    Given(Arc<Client>),
}

pub(crate) struct Client {
    pub store: Arc<dyn ObjectStore>,
    /// Whether it has been seen to refuse a conditional put.
    pub is_fit_for_commits: AtomicBool,
    is_anonymous: bool,
    pace: Arc<Pace>,
}

impl Remote {
    /// The store of `scheme://rest`, and the path in it. It makes no request.
    pub fn of_url(scheme: &str, rest: &str, options: &StorageOptions) -> Result<(Self, String)> {
        let Address { service, origin, path } = Address::parse(scheme, rest)?;
        let (settings, mut hasher) =
            (Settings::resolve(service, options).map_err(|error| error.at(&origin))?, Xxh3::new());
        settings.hash(&mut hasher);
        let recipe =
            serde_json::to_string(&(settings.service.url_of(scheme, rest), options)).map_err(Error::argument)?;
        Ok((
            Self { origin, recipe, way: Way::Settings(settings, hasher.digest128()), cache: DiskCache::new(options)? },
            path,
        ))
    }

    pub fn of_store(store: Arc<dyn ObjectStore>, origin: &str) -> Self {
        let client =
            Client { store, is_fit_for_commits: AtomicBool::new(false), is_anonymous: false, pace: Arc::default() };
        Self { origin: origin.to_owned(), recipe: origin.to_owned(), way: Way::Given(Arc::new(client)), cache: None }
    }

    /// A web server can be neither listed nor written to.
    pub fn is_web(&self) -> bool {
        matches!(&self.way, Way::Settings(Settings { service: Service::Web { .. }, .. }, _))
    }

    /// A signature in a URL holds for one method, which is GET.
    fn is_signed_url(&self) -> bool {
        let Way::Settings(settings, _) = &self.way else { return false };
        matches!(&settings.service, Service::Web { base, .. } if base.query().is_some())
    }

    /// Differs whenever the server or the credentials do.
    pub fn client_key(&self) -> Option<u128> {
        if let Way::Settings(_, key) = &self.way { Some(*key) } else { None }
    }

    pub fn cache_size(&self) -> u64 {
        self.cache.as_ref().map_or(0, DiskCache::limit)
    }

    pub async fn client(&self) -> Result<Arc<Client>> {
        let (settings, key) = match &self.way {
            Way::Given(client) => return Ok(Arc::clone(client)),
            Way::Settings(settings, key) => (settings, key),
        };
        let connect = || async {
            let pace = Arc::default();
            let connected = connect::connect(settings, &pace).await;
            let (store, is_anonymous) =
                connected.map_err(|error| Error::argument(settings.without_secrets(error.to_string())))?;
            Ok(Arc::new(Client { store, is_fit_for_commits: AtomicBool::new(false), is_anonymous, pace }))
        };
        let slot = CLIENTS.get().get_or_insert_with(key, || Ok::<_, Error>(Arc::default()))?;
        slot.get_or_try_init(connect).await.cloned()
    }

    /// Makes a request, and gives its error a kind, with no secret in its text.
    pub async fn request<T>(&self, request: impl AsyncFnOnce(&Client) -> object_store::Result<T>) -> Result<T> {
        let client = self.client().await?;
        request(&client).await.map_err(|error| self.explain(&client, error))
    }

    pub fn explain(&self, client: &Client, error: object_store::Error) -> Error {
        let error = Error::within(&error).unwrap_or_else(|| error.into());
        let advice = match error.kind() {
            ErrorKind::Access if client.is_anonymous => {
                "; no credentials were found, in the environment or in storage_options"
            }
            _ => "",
        };
        let text = format!("{error}{advice}");
        Error::new(
            error.kind(),
            if let Way::Settings(settings, _) = &self.way { settings.without_secrets(text) } else { text },
        )
    }

    fn server(&self) -> String {
        if let Way::Settings(settings, _) = &self.way { settings.server() } else { String::new() }
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.origin)
    }
}
