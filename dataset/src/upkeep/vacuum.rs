//! Deleting the files that no version needs.

use std::collections::{BTreeSet, HashSet};
use std::fs::TryLockError;
use std::num::NonZero;
use std::time::Duration;

use chrono::Utc;
use object_store::PutMode;
use serde::Serialize;

use crate::commit::{Usage, is_collectable, is_fragment};
use crate::manifest::Manifest;
use crate::storage::{FileLock, Listed};
use crate::versions::{published_file, version_file};
use crate::{Dataset, Error, Progress, Result, Version};

/// Where no lock tells whether a write is running, files without a version are spared for this long.
const LONGEST_WRITE: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Debug)]
pub struct VacuumOptions {
    /// Without it, nothing is changed.
    pub delete: bool,
    /// Younger files stay, and so do versions that were the newest since, for the readers that may be using them.
    pub older_than: Duration,
    /// Expires all versions but so many of the newest, and those with tags.
    pub keep_versions: Option<NonZero<usize>>,
    pub progress: Progress,
}

/// What a vacuum has removed, or would.
#[derive(Debug, Serialize)]
pub struct Vacuum {
    pub files: Vec<String>,
    pub bytes: u64,
    pub versions: Vec<u64>,
    pub deleted: bool,
}

fn age(file: &Listed) -> Duration {
    (Utc::now() - file.modified).to_std().unwrap_or_default()
}

fn is_hold(path: &str) -> bool {
    path.strip_prefix("tags/.")
        .and_then(|name| name.strip_suffix(".json"))
        .is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
}

impl Dataset {
    pub fn vacuum(&self, options: &VacuumOptions) -> Result<Vacuum> {
        // Whatever is listed under this lock is from a write that has ended, whose commit will be seen below.
        self.root.require_writable()?;
        let lock = self.root.open_folder().map(FileLock::if_free);
        let files = self.root.list(|_| true, usize::MAX)?;
        let uncommitted_age = match lock {
            Some(Ok(_)) => Duration::ZERO,
            Some(Err(TryLockError::WouldBlock)) => Duration::MAX,
            Some(Err(_)) | None => LONGEST_WRITE,
        };
        drop(lock);

        let mut head = self.reopened()?;
        let (mut expired, mut expired_files) = (head.expiring(options, &files)?, Usage::default());
        let mut committed = HashSet::new();
        for &number in &expired {
            options.progress.check()?;
            // A file that is lost already must not keep its version from expiring.
            committed.extend(expired_files.further_files(&head.at(number)?).unwrap_or_default());
        }
        if options.delete {
            expired = head.expire(expired)?;
            head = self.reopened()?;
        }
        let (mut usage, mut used) = (Usage::default(), HashSet::new());
        for version in head.history()? {
            options.progress.check()?;
            let version = version?;
            if !expired.contains(&version.version()) {
                let blame =
                    |error: Error| error.at(format_args!("cannot tell what version {} needs", version.version()));
                used.extend(usage.further_files(&version).map_err(blame)?);
            }
        }
        // A `map` in several partitions has shards long before it has a version.
        let unfinished =
            files.iter().filter_map(|file| file.path.strip_prefix("index/")).filter(|name| is_fragment(name));
        let unfinished: Vec<String> =
            unfinished.filter_map(|name| Some(format!("shards/{}/", name.rsplit_once(".part-")?.0))).collect();
        let is_garbage = |file: &&Listed| {
            let data = file.path.strip_suffix(".idx").unwrap_or(&file.path);
            let age = age(file);
            age >= options.older_than
                && (is_collectable(&file.path) || is_hold(&file.path))
                && file
                    .path
                    .split_once('/')
                    .is_none_or(|(folder, _)| ["index", "shards", "versions", "tags"].contains(&folder))
                && !used.contains(data)
                && (age >= uncommitted_age || committed.contains(data))
                && !unfinished.iter().any(|folder| file.path.starts_with(folder))
        };
        let mut garbage: Vec<&Listed> = files.iter().filter(is_garbage).collect();
        garbage.sort_by_key(|file| &file.path);
        if options.delete {
            options.progress.expect(garbage.len() as u64);
            options.progress.each(&self.root, &garbage, |file| {
                self.root.resolve(&file.path)?.delete().and(options.progress.advance(1))
            })?;
        }
        Ok(Vacuum {
            files: garbage.iter().map(|file| file.path.clone()).collect(),
            bytes: garbage.iter().map(|file| file.size).sum(),
            versions: expired.into_iter().collect(),
            deleted: options.delete,
        })
    }

    fn reopened(&self) -> Result<Self> {
        Self::open(&self.root, &Version::Head, &self.access)
    }

    fn expiring(&self, options: &VacuumOptions, files: &[Listed]) -> Result<BTreeSet<u64>> {
        let Some(keep) = options.keep_versions else { return Ok(BTreeSet::new()) };
        let mut spared: HashSet<u64> = self.tags_and_holds()?.into_values().collect();
        // It lags behind where a writer was killed just after its commit, and ferroload still reads it.
        spared.extend(Manifest::load(&published_file(&self.root)?).map(|published| published.version));
        // A reader may have opened a version at any time until the next one came.
        let number =
            |path: &str| path.strip_prefix("versions/v")?.strip_suffix(".json")?.parse::<u64>().ok()?.checked_sub(1);
        spared.extend(files.iter().filter(|file| age(file) < options.older_than).filter_map(|file| number(&file.path)));
        let older = self.history()?.rev().skip(keep.get()).map(|version| Ok(version?.version()));
        older.filter(|number| !number.as_ref().is_ok_and(|number| spared.contains(number))).collect()
    }

    /// Returns those that have expired: a version that is tagged meanwhile stays.
    fn expire(&self, numbers: BTreeSet<u64>) -> Result<BTreeSet<u64>> {
        let mut expired = BTreeSet::new();
        for number in numbers {
            let file = version_file(&self.root, number)?;
            let manifest = Manifest::load(&file)?;
            file.put(manifest.tombstone(), PutMode::Overwrite)?;
            if self.tags_and_holds()?.values().any(|&tagged| tagged == number) {
                file.put(manifest.to_json(), PutMode::Overwrite)?;
            } else {
                expired.insert(number);
            }
        }
        Ok(expired)
    }
}
