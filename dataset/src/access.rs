//! Which files a dataset or a reference may make this process read.

use std::sync::Arc;

use crate::{DerivedCache, Error, ErrorKind, Location, Result, StorageOptions, ledger};

const ALLOW_ROOTS_VARIABLE: &str = "FERROSQL_ALLOW_ROOTS";

/// The folders, beyond a dataset's own parent, in which its shards may lie, and how stores are reached.
#[derive(Clone, Debug, Default)]
pub struct Access {
    allowed: Arc<[Location]>,
    fence: Option<Arc<dyn Fence>>,
    credentials: Option<Arc<dyn Credentials>>,
}

/// How the store of each URL is reached.
pub trait Credentials: std::fmt::Debug + Send + Sync {
    fn options_for(&self, path: &str) -> Result<StorageOptions>;
}

impl Credentials for StorageOptions {
    fn options_for(&self, _: &str) -> Result<StorageOptions> {
        Ok(self.clone())
    }
}

/// A host program's own limits on what may be read. They apply on top of ours.
pub trait Fence: std::fmt::Debug + Send + Sync {
    fn admit(&self, file: &Location) -> Result<()>;
}

impl Access {
    /// Allows `roots`, and whatever is in `FERROSQL_ALLOW_ROOTS` when a shard is needed.
    pub fn new(roots: &[String]) -> Result<Self> {
        Ok(Self { allowed: roots.iter().map(|root| Location::parse(root)).collect::<Result<_>>()?, ..Self::default() })
    }

    #[must_use]
    pub fn within(self, fence: Arc<dyn Fence>) -> Self {
        Self { fence: Some(fence), ..self }
    }

    #[must_use]
    pub fn with_storage(self, storage: StorageOptions) -> Self {
        self.with_credentials(Arc::new(storage))
    }

    #[must_use]
    pub fn with_credentials(self, credentials: Arc<dyn Credentials>) -> Self {
        Self { credentials: Some(credentials), ..self }
    }

    /// Reads a path or a URL.
    pub fn locate(&self, text: &str) -> Result<Location> {
        let options = self.credentials.as_ref().map(|credentials| credentials.options_for(text)).transpose()?;
        Location::parse_with(text, &options.unwrap_or_default())
    }

    /// The datasets that this process has opened, and whose references it therefore reads.
    pub fn opened_roots() -> Vec<String> {
        ledger::opened_roots()
    }

    /// Reads the references that a process which this one works for does. `roots` are its [`Self::opened_roots`].
    pub fn share_opened(&self, roots: &[String]) {
        // One that these settings cannot reach is reported when a reference needs it.
        let unknown = roots.iter().filter(|root| ledger::opened(root).is_none());
        unknown.filter_map(|root| self.locate(root).ok()).for_each(|root| ledger::note_opened(&root));
    }

    /// The disk cache that these options choose, for what is worked out from local and remote files alike.
    pub fn derived_cache(&self) -> Result<DerivedCache> {
        let options = self.credentials.as_ref().map(|credentials| credentials.options_for("/")).transpose()?;
        DerivedCache::new(&options.unwrap_or_default())
    }

    pub(crate) fn admit(&self, file: Location) -> Result<Location> {
        self.fence.as_ref().map_or(Ok(()), |fence| fence.admit(&file)).map(|()| file)
    }

    fn allows(&self, location: &Location) -> bool {
        let variable = std::env::var(ALLOW_ROOTS_VARIABLE).unwrap_or_default();
        let from_environment = listed_roots(&variable).filter_map(|root| self.locate(root).ok());
        self.allowed.iter().cloned().chain(from_environment).any(|root| root.contains(location))
    }

    /// The shard that an index row of the dataset at `root` calls `name`, in the folder `directory`.
    pub(crate) fn shard(&self, root: &Location, directory: &str, name: &str) -> Result<Location> {
        let refuse = |why: &str| refusal(format_args!("dataset {root}: the shard '{name}' is refused: {why}"));
        if name.starts_with('/') || name.contains("://") || directory.contains("://") {
            return Err(refuse("a shard's name must be a relative path"));
        }
        let shard = root.resolve(directory)?.resolve(name)?;
        if root.contains(&shard) {
            self.admit(shard)
        } else if !shard.name().ends_with(".tar") {
            Err(refuse("it lies outside the dataset and is not a .tar file"))
        } else if root.resolve("..")?.contains(&shard) || self.allows(&shard) {
            self.admit(shard)
        } else {
            Err(refuse(&format!(
                "{shard} lies outside the dataset's parent folder; to trust its folder, add it to allow_roots or \
                 {ALLOW_ROOTS_VARIABLE}"
            )))
        }
    }

    /// The dataset that a reference names.
    pub(crate) fn reference_root(&self, root: &str) -> Result<Location> {
        ledger::opened(root).or_else(|| self.locate(root).ok().filter(|at| self.allows(at))).ok_or_else(|| {
            refusal(format_args!(
                "a reference points into {root}, which this process has not opened; query that dataset first, or add \
                 it to allow_roots or {ALLOW_ROOTS_VARIABLE}"
            ))
        })
    }
}

/// Splits at each colon but those after a URL's scheme and before its port.
fn listed_roots(mut list: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let authority = list.split_once("://").filter(|(scheme, _)| scheme.chars().all(char::is_alphanumeric));
        let start = authority.map_or(0, |(scheme, rest)| scheme.len() + 3 + rest.find('/').unwrap_or(rest.len()));
        let root = &list[..list[start..].find(':').map_or(list.len(), |end| start + end)];
        let is_over = list.is_empty();
        list = list.get(root.len() + 1..).unwrap_or_default();
        (!is_over).then_some(root)
    })
}

/// An index or layer file, which must lie inside its dataset.
pub(crate) fn index_file(root: &Location, path: &str) -> Result<Location> {
    let file = root.resolve(path)?;
    if path.starts_with('/') || path.contains("://") || !root.contains(&file) {
        return Err(refusal(format_args!("dataset {root}: the index file '{path}' lies outside the dataset")));
    }
    Ok(file)
}

fn refusal(message: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::Access, message)
}
