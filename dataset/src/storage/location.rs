use std::fmt;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;

use crate::{Error, ErrorKind, Result};

/// A file or folder in a store.
#[derive(Clone, Debug)]
pub struct Location {
    store: Arc<dyn ObjectStore>,
    /// Scheme and bucket, such as `s3://photos`. Empty on the local disk.
    origin: Arc<str>,
    path: Path,
}

impl Location {
    /// Reads a local path or a `file://` URL. Links in the part of it that exists are resolved.
    pub fn parse(text: &str) -> Result<Self> {
        let path = match url::Url::parse(text) {
            Ok(url) if text.starts_with("file://") => {
                url.to_file_path().map_err(|()| Error::argument(format_args!("'{text}' is not a local file URL")))?
            }
            Ok(url) if text.contains("://") => {
                let message = format!("{}:// locations are not supported; copy the dataset to a disk", url.scheme());
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            _ if text.is_empty() => return Err(Error::argument("the path is empty")),
            _ => match text.strip_prefix("~/").zip(std::env::home_dir()) {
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
        Self::root_of(Arc::new(LocalFileSystem::new()), "").resolve(resolved)
    }

    /// The top of `store`. Messages and references show `origin` in front of its paths.
    pub fn root_of(store: Arc<dyn ObjectStore>, origin: &str) -> Self {
        Self { store, origin: origin.into(), path: Path::default() }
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
        Ok(Self { path, ..self.clone() })
    }

    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.origin == other.origin && other.path.prefix_matches(&self.path)
    }

    /// The relative path that leads from this folder to `other`, if they are in one store.
    pub(crate) fn path_to(&self, other: &Self) -> Option<String> {
        let shared = self.path.parts().zip(other.path.parts()).take_while(|(own, other)| own == other).count();
        let down: Vec<&str> = other.path.as_ref().split('/').skip(shared).collect();
        (self.origin == other.origin).then(|| "../".repeat(self.path.parts().count() - shared) + &down.join("/"))
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        self.origin.is_empty().then(|| self.to_string().into())
    }

    pub(super) fn parts(&self) -> (&dyn ObjectStore, &Path) {
        (self.store.as_ref(), &self.path)
    }

    pub(super) fn blame(&self, error: impl Into<Error>) -> Error {
        error.into().at(self)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.origin, self.path)
    }
}
