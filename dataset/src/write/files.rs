use std::collections::BTreeMap;

use tokio::task::JoinHandle;

use crate::manifest::FileDigest;
use crate::runtime::{self, wait};
use crate::storage::{Upload, Uploaded};
use crate::{Error, ErrorKind, Location, Result};

#[derive(Clone, Copy)]
pub(super) struct Kind {
    folder: &'static str,
    prefix: &'static str,
    extension: &'static str,
}

pub(super) const SHARD: Kind = Kind { folder: "shards", prefix: "shard", extension: "tar" };
pub(super) const PART: Kind = Kind { folder: "index", prefix: "part", extension: "parquet" };

/// The files of one write. Their names hold a random id, so no other writer can touch them.
pub(super) struct NewFiles {
    root: Location,
    id: String,
    digests: BTreeMap<String, FileDigest>,
    flushes: Vec<JoinHandle<Result<()>>>,
    /// What to remove if the write is abandoned.
    uncommitted: Vec<Location>,
}

impl NewFiles {
    pub fn new(root: &Location) -> Self {
        let id = uuid::Uuid::new_v4().simple().to_string();
        Self { root: root.clone(), id, digests: BTreeMap::new(), flushes: Vec::new(), uncommitted: Vec::new() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The path inside the dataset of a file of this write.
    pub fn path(&self, kind: Kind, number: usize) -> String {
        format!("{}/{}-{number:05}-{}.{}", kind.folder, kind.prefix, self.id, kind.extension)
    }

    pub fn location(&self, path: &str) -> Result<Location> {
        self.root.resolve(path)
    }

    pub fn finish(&mut self, path: &str, upload: Upload) -> Result<()> {
        let location = self.location(path)?;
        self.uncommitted.push(location.clone());
        let Uploaded { size, sha256 } = upload.finish()?;
        self.digests.insert(path.to_owned(), FileDigest { size, sha256 });
        // The disk catches up while the next shard is being written.
        self.flushes.push(runtime::handle().spawn_blocking(move || location.flush_to_disk()));
        Ok(())
    }

    /// Waits until every file would survive a power cut, and returns their digests.
    pub fn make_durable(&mut self) -> Result<BTreeMap<String, FileDigest>> {
        // ferroload needs both folders, even when they are empty.
        [SHARD, PART].iter().try_for_each(|kind| self.root.resolve(kind.folder)?.create_folder())?;
        for flush in self.flushes.drain(..) {
            wait(flush).map_err(|error| Error::new(ErrorKind::Internal, error))??;
        }
        Ok(std::mem::take(&mut self.digests))
    }

    /// From here on a version may name the files.
    pub fn keep(&mut self) {
        self.uncommitted.clear();
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        for file in &self.uncommitted {
            // No version names a file that stays behind, so it does no harm.
            let _ = file.delete();
        }
    }
}

/// Whether `path`, inside a dataset, has the form of the names above.
pub(super) fn is_ours(path: &str) -> bool {
    [SHARD, PART].iter().any(|Kind { folder, prefix, extension }| {
        let middle = path
            .strip_prefix(&format!("{folder}/{prefix}-"))
            .and_then(|rest| rest.strip_suffix(&format!(".{extension}")));
        middle
            .and_then(|middle| middle.split_once('-'))
            .is_some_and(|(number, id)| number.parse::<u32>().is_ok() && uuid::Uuid::try_parse(id).is_ok())
    })
}
