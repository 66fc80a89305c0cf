//! Reading a remote index before DuckDB asks, so that a scan does not wait for a round trip at every batch.
//!
//! What is read ahead waits in the process's cache of decoded columns.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use arrow::array::{Array, ArrayRef};
use ferrosql_dataset::{ErrorKind, Result, Table, parallel};

/// A column is read ahead by at most this many times the stripes that have been used in a row.
const GROWTH: usize = 4;
/// For each column. Several must fit in the cache.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub struct ReadAhead {
    stripes: Vec<Range<u64>>,
    threads: usize,
    /// One for each column, and the last for the rows that the layers cover.
    tracks: Vec<Mutex<Track>>,
}

/// Stripes are named by their position.
#[derive(Debug, Default)]
struct Track {
    used: HashSet<usize>,
    loaded: HashSet<usize>,
    stripe_bytes: Option<usize>,
}

type Read<'a> = dyn Fn(&[u64]) -> Result<ArrayRef> + Sync + 'a;

impl ReadAhead {
    pub fn of(table: &Table) -> Self {
        Self {
            stripes: table.runs(1).collect(),
            threads: table.dataset().root().parallelism(),
            tracks: (0..=table.schema().fields().len()).map(|_| Mutex::default()).collect(),
        }
    }

    /// Makes at once the requests that `read(ids)` would make in turn, and those that a scan will need next.
    pub fn prepare(&self, column: Option<usize>, ids: &[u64], read: &Read<'_>) -> Result<()> {
        let wanted = self.by_stripe(ids);
        // Other threads wait here, and do not ask for the same bytes.
        let track = &self.tracks[column.unwrap_or(self.tracks.len() - 1)];
        let mut track = track.lock().unwrap_or_else(PoisonError::into_inner);
        track.used.extend(wanted.keys());
        let missing: Vec<_> = wanted.into_iter().filter(|(stripe, _)| !track.loaded.contains(stripe)).collect();
        match missing[..] {
            [] => Ok(()),
            [(stripe, _)] => self.load_from(stripe, &mut track, read),
            _ => parallel::concurrently(&missing, self.threads, |(_, ids)| read(ids).map(drop)).map(drop),
        }
    }

    fn load_from(&self, first: usize, track: &mut Track, read: &Read<'_>) -> Result<()> {
        let in_a_row = (0..first).rev().take(self.threads).take_while(|stripe| track.used.contains(stripe)).count();
        let room = track.stripe_bytes.map_or(2, |bytes| MAX_BYTES / bytes.max(1)).clamp(1, self.threads);
        let next = (first..self.stripes.len()).take(room.min(GROWTH * in_a_row));
        let next: Vec<usize> = next.filter(|stripe| !track.loaded.contains(stripe)).collect();
        let load = |&stripe: &usize| match read(&self.stripes[stripe].clone().collect::<Vec<_>>()) {
            Ok(values) => Ok(values.to_data().get_slice_memory_size()?),
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Storage) => Err(error),
            // Damage must fail only the queries that use those rows.
            Err(_) => Ok(0),
        };
        let largest = parallel::concurrently(&next, self.threads, load)?.into_iter().max();
        track.stripe_bytes = track.stripe_bytes.max(largest);
        track.loaded.extend(next);
        Ok(())
    }

    fn by_stripe(&self, mut ids: &[u64]) -> BTreeMap<usize, Vec<u64>> {
        let mut groups = BTreeMap::<usize, Vec<u64>>::new();
        while let Some(first) = ids.first() {
            let position = self.stripes.partition_point(|stripe| stripe.end <= *first);
            // Reading reports an id that the table lacks.
            let Some(stripe) = self.stripes.get(position).filter(|stripe| stripe.contains(first)) else { break };
            let run;
            (run, ids) = ids.split_at(ids.iter().take_while(|id| stripe.contains(id)).count());
            groups.entry(position).or_default().extend(run);
        }
        groups
    }
}
