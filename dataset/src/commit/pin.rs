//! Keeping the shards that a link points into from a vacuum of the datasets that own them.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_64;

use super::{Digests, KnownDigests, Transaction, Usage, is_collectable};
use crate::tags::{Hold, is_tag_character};
use crate::versions::newest;
use crate::{Dataset, Error, Location, Result};

pub(crate) struct Pins<'a> {
    transaction: &'a Transaction,
    /// What their owners know of the shards, by path from the target.
    pub digests: Digests,
    /// On the target's own versions, which need no tag once it has committed.
    holds: Vec<Hold>,
    /// Other datasets' versions, under a tag that is this write's alone until it has committed.
    tagged: Vec<Dataset>,
}

impl<'a> Pins<'a> {
    /// Tags the newest version that has each of `shards`. Without `may_tag`, no other dataset is written to.
    pub fn new<'b>(
        transaction: &'a Transaction,
        shards: impl Iterator<Item = &'b Location>,
        may_tag: bool,
    ) -> Result<Self> {
        let mut by_folder: BTreeMap<String, (Location, HashSet<String>)> = BTreeMap::new();
        for shard in shards {
            // A layer of ferroload's has a folder of its own among the shards.
            let folders = [shard.resolve("..")?, shard.resolve("../..")?];
            if let Some(shards) = folders.iter().find(|folder| folder.name() == "shards") {
                let root = shards.resolve("..")?;
                let path = root.path_to(shard);
                by_folder.entry(root.to_string()).or_insert((root, HashSet::new())).1.extend(path);
            }
        }
        let mut pins = Self { transaction, digests: Digests::default(), holds: Vec::new(), tagged: Vec::new() };
        for (root, paths) in by_folder.into_values() {
            let Some(head) = newest(&root)?.0 else { continue };
            pins.pin(&Dataset::of_manifest(&root, head, &transaction.start.access), paths, may_tag).map_err(
                |error| {
                    error.at(format_args!(
                        "cannot tag {root} to keep its shards from a vacuum (to link without, turn pin off)"
                    ))
                },
            )?;
        }
        Ok(pins)
    }

    fn pin(&mut self, owner: &Dataset, mut paths: HashSet<String>, may_tag: bool) -> Result<()> {
        let (mut usage, mut history) = (Usage::default(), owner.history()?.rev());
        let (mut known, target) = (KnownDigests::default(), &self.transaction.start);
        while !paths.is_empty()
            && let Some(version) = history.next().transpose()?
        {
            let found: Vec<String> =
                usage.further_files(&version)?.into_iter().filter(|path| paths.remove(path)).collect();
            known.learn(&version)?;
            for path in &found {
                let from_target = target.root().path_to(&owner.root().resolve(path)?);
                self.digests.extend(from_target.zip(known.files.get(path).cloned()));
            }
            if !found.is_empty() && owner.root() == target.root() {
                self.holds.push(version.hold()?);
            } else if !found.is_empty() && may_tag {
                version.tag(&self.own_tag(&version), false)?;
                self.tagged.push(version);
            }
        }
        match paths.iter().find(|path| may_tag && is_collectable(path)) {
            Some(path) => Err(Error::not_found(format_args!("none of its versions has {path}"))),
            None => Ok(()),
        }
    }

    /// All links of the target share it, so no write that fails may remove it.
    fn lasting_tag(&self, version: &Dataset) -> String {
        tag_name(self.transaction.start.root(), version.version())
    }

    fn own_tag(&self, version: &Dataset) -> String {
        format!("{}-{}", self.lasting_tag(version), &self.transaction.files.id()[..8])
    }
}

impl Drop for Pins<'_> {
    /// Where this fails, or a kill comes first, the write's own tag stays and protects the shards as well.
    fn drop(&mut self) {
        let is_needed = self.transaction.may_have_landed.load(Relaxed);
        for version in &self.tagged {
            if !is_needed || version.tag(&self.lasting_tag(version), false).is_ok() {
                let _ = version.untag(&self.own_tag(version));
            }
        }
    }
}

fn tag_name(target: &Location, version: u64) -> String {
    let name: String = target.name().chars().filter(|&character| is_tag_character(character)).take(20).collect();
    format!("link-{name}-{:08x}-v{version}", xxh3_64(target.to_string().as_bytes()) as u32)
}
