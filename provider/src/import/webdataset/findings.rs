//! What the surveys of many tars add up to.

use ferrosql_dataset::Result;
use serde::{Deserialize, Serialize};

use super::survey::{self, Shard, Survey};
use crate::import::fields::Fields;
use crate::import::tally::Tally;
use crate::interrupt::Interrupt;
use crate::jobs::Job;
use crate::paths::{self, Found};
use crate::work;

#[derive(Serialize, Deserialize)]
pub(in crate::import) struct Findings {
    pub(super) shards: Vec<Shard>,
    pub(super) fields: Fields,
    strays: Tally,
    unclosed: Tally,
}

impl Findings {
    pub fn new(raw: &[String]) -> Self {
        Self { shards: Vec::new(), fields: Fields::new(raw), strays: Tally::default(), unclosed: Tally::default() }
    }

    pub fn of(tars: Vec<Found>, raw: &[String], interrupt: Interrupt) -> Result<Self> {
        let job = |tar: Found| {
            let (bytes, path, fields) = (survey::memory_for(&tar), tar.location, Fields::new(raw));
            Job { bytes, work: move || survey::survey(&path, fields).map_err(|error| error.at(&path)) }
        };
        let (mut all, at_once) = (Self::new(raw), paths::parallelism(&tars));
        work::all(
            interrupt,
            at_once,
            tars.into_iter().map(job).collect(),
            |Survey { shard, fields, strays, is_closed }| {
                let mut unclosed = Tally::default();
                unclosed.add(usize::from(!is_closed), || shard.path.to_string());
                all.merge(Self { shards: vec![shard], fields, strays, unclosed })
            },
        )?;
        Ok(all)
    }

    /// Adds those of the tars that follow.
    pub fn merge(&mut self, next: Self) -> Result<()> {
        let Some(last) = next.shards.last() else { return Ok(()) };
        self.fields.merge(next.fields).map_err(|error| error.at(&last.path))?;
        self.shards.extend(next.shards);
        self.strays.merge(next.strays);
        self.unclosed.merge(next.unclosed);
        Ok(())
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let strays = self.strays.told("members with no extension or in a hidden folder are left out");
        strays.into_iter().chain(self.unclosed.told("tars that lack their end mark may have been cut short")).collect()
    }
}
