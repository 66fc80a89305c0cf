//! Keeping the shards that a link points into from a vacuum of the datasets that own them.

use std::collections::{BTreeMap, HashSet};

use xxhash_rust::xxh3::xxh3_64;

use super::{Digests, KnownDigests};
use crate::tags::{Hold, is_tag_character};
use crate::upkeep::{Usage, is_collectable};
use crate::versions::newest;
use crate::{Dataset, Error, Location, Result};

#[derive(Default)]
pub(crate) struct Pins {
    /// What their owners know of the shards, by path from the target.
    pub digests: Digests,
    /// On the target's own versions, which need no tag once it has committed.
    holds: Vec<Hold>,
}

impl Pins {
    /// Tags the newest version that has each of `shards`. Without `may_tag`, no other dataset is written to.
    pub fn new<'a>(target: &Dataset, shards: impl Iterator<Item = &'a Location>, may_tag: bool) -> Result<Self> {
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
        let mut pins = Self::default();
        for (root, paths) in by_folder.into_values() {
            let Some(head) = newest(&root)?.0 else { continue };
            pins.pin(target, &Dataset::of_manifest(&root, head, &target.access), paths, may_tag).map_err(|error| {
                error.at(format_args!(
                    "cannot tag {root} to keep its shards from a vacuum (to link without, turn pin off)"
                ))
            })?;
        }
        Ok(pins)
    }

    fn pin(&mut self, target: &Dataset, owner: &Dataset, mut paths: HashSet<String>, may_tag: bool) -> Result<()> {
        let (mut usage, mut history) = (Usage::default(), owner.history()?.rev());
        let mut known = KnownDigests::default();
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
                version.tag(&tag_name(target.root(), version.version()), false)?;
            }
        }
        match paths.iter().find(|path| may_tag && is_collectable(path)) {
            Some(path) => Err(Error::not_found(format_args!("none of its versions has {path}"))),
            None => Ok(()),
        }
    }
}

fn tag_name(target: &Location, version: u64) -> String {
    let name: String = target.name().chars().filter(|&character| is_tag_character(character)).take(20).collect();
    format!("link-{name}-{:08x}-v{version}", xxh3_64(target.to_string().as_bytes()) as u32)
}
