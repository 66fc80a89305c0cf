use std::fmt;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::path::Path;

use super::StorageOptions;
use super::remote::Remote;
use crate::{Error, ErrorKind, Result, runtime};

/// Enough to hide a store's delay, where each thread waits for a few requests at a time.
const REMOTE_PARALLELISM: usize = 32;

/// A file or folder on the local disk or in a store.
#[derive(Clone)]
pub struct Location {
    pub(super) remote: Option<Arc<Remote>>,
    path: Path,
}

impl Location {
    /// Reads a path or a URL, whose store is reached as the environment says.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, &StorageOptions::default())
    }

    /// Links in the part of a local path that exists are resolved. No request is made.
    pub(crate) fn parse_with(text: &str, options: &StorageOptions) -> Result<Self> {
        let path = match text.split_once("://").filter(|(scheme, _)| scheme.chars().all(char::is_alphanumeric)) {
            Some(("file", _)) => {
                let path = url::Url::parse(text).ok().and_then(|url| url.to_file_path().ok());
                path.ok_or_else(|| Error::argument(format_args!("'{text}' is not a local file URL")))?
            }
            Some((scheme, rest)) => {
                let (remote, path) = Remote::of_url(scheme, rest, options)?;
                return Self { remote: Some(Arc::new(remote)), path: Path::default() }.resolve(&path);
            }
            None if text.is_empty() => return Err(Error::argument("the path is empty")),
            None => match text.strip_prefix("~/").zip(std::env::home_dir()) {
                Some((rest, home)) => home.join(rest),
                None => PathBuf::from(text),
            },
        };
        let mut resolved = PathBuf::new();
        for component in std::path::absolute(path)?.components() {
            if component == Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(component);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
        }
        let resolved = resolved.to_str().ok_or_else(|| Error::argument(format_args!("'{text}' is not UTF-8")))?;
        Self { remote: None, path: Path::default() }.resolve(resolved)
    }

    /// The top of `store`. Messages and references show `origin` in front of its paths.
    pub fn root_of(store: Arc<dyn ObjectStore>, origin: &str) -> Self {
        Self { remote: Some(Arc::new(Remote::of_store(store, origin))), path: Path::default() }
    }

    /// Follows `path` from here, by its text alone. It may climb with `..` or start from the top with `/`.
    pub fn resolve(&self, path: &str) -> Result<Self> {
        let start = if path.starts_with('/') { "" } else { self.path.as_ref() };
        let mut parts = Vec::new();
        for part in start.split('/').chain(path.split('/')) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                name => parts.push(name),
            }
        }
        let path = Path::parse(parts.join("/")).map_err(Error::argument)?;
        Ok(Self { path, remote: self.remote.clone() })
    }

    /// What another process needs to reach the same store, secrets included. Empty on the local disk.
    pub(crate) fn store_recipe(&self) -> String {
        self.remote.as_ref().map(|remote| remote.recipe.clone()).unwrap_or_default()
    }

    /// Some place in the store that [`Self::store_recipe`] was asked of.
    pub(crate) fn of_recipe(recipe: &str) -> Result<Self> {
        if recipe.is_empty() {
            return Self::parse("/");
        }
        let unusable =
            |_| Error::new(ErrorKind::Unsupported, "a host program's own store cannot go to another process");
        let (url, options): (String, StorageOptions) = serde_json::from_str(recipe).map_err(unusable)?;
        Self::parse_with(&url, &options)
    }

    pub(crate) fn path_in_store(&self) -> String {
        format!("/{}", self.path)
    }

    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.origin() == other.origin() && other.path.prefix_matches(&self.path)
    }

    /// The relative path that leads from this folder to `other`, if they are in one store.
    pub(crate) fn path_to(&self, other: &Self) -> Option<String> {
        let shared = self.path.parts().zip(other.path.parts()).take_while(|(own, other)| own == other).count();
        let down: Vec<&str> = other.path.as_ref().split('/').skip(shared).collect();
        (self.origin() == other.origin()).then(|| "../".repeat(self.path.parts().count() - shared) + &down.join("/"))
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        self.remote.is_none().then(|| self.to_string().into())
    }

    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// How many threads are worth having read or write here.
    pub fn parallelism(&self) -> usize {
        if self.is_remote() { REMOTE_PARALLELISM } else { runtime::cores() }
    }

    pub(crate) fn require_writable(&self) -> Result<()> {
        let why = "a web server is read-only; sync the dataset to a disk or an object store, and change it there";
        if self.is_on_the_web() { Err(Error::new(ErrorKind::Unsupported, why).at(self)) } else { Ok(()) }
    }

    pub fn is_on_the_web(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.is_web())
    }

    pub(crate) fn is_reached_as(&self, other: &Self) -> bool {
        self.remote.as_ref().map(|remote| remote.client_key())
            == other.remote.as_ref().map(|remote| remote.client_key())
    }

    pub(crate) fn cache_size(&self) -> u64 {
        self.remote.as_ref().map_or(0, |remote| remote.cache_size())
    }

    /// Scheme and bucket, such as `s3://photos`. Empty on the local disk.
    fn origin(&self) -> &str {
        self.remote.as_ref().map_or("", |remote| &remote.origin)
    }

    pub(super) fn key(&self) -> &Path {
        &self.path
    }

    pub(super) fn blame(&self, error: impl Into<Error>) -> Error {
        error.into().at(self)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.origin().starts_with("http") {
            // So that the text can be read as a URL again.
            write!(
                f,
                "{}/{}",
                self.origin(),
                self.path.as_ref().replace('%', "%25").replace('?', "%3F").replace('#', "%23")
            )
        } else {
            write!(f, "{}/{}", self.origin(), self.path)
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Of the same path in the same store, however that is reached.
impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        (self.origin(), &self.path) == (other.origin(), &other.path)
    }
}
