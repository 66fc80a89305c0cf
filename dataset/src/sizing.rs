//! How much of a job goes into each task of a cluster.

use std::ops::Range;

/// About a shard.
const TASK_BYTES: u64 = 512 << 20;
/// Beyond so many, tasks grow, so that neither a scheduler's queue nor a manifest's list of shards does.
const MANY_TASKS: u64 = 1 << 18;

#[derive(Clone, Copy, Debug)]
pub struct Sizing {
    /// How many it takes to keep the cluster busy.
    pub tasks: u64,
    /// The least weight that is worth a task.
    pub least_bytes: u64,
    /// The user's own choice, in place of the others.
    pub rows: Option<u64>,
}

/// One task's share of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// Sample ids, or the numbers of an importer's files.
    pub range: Range<u64>,
    pub rows: u64,
    pub blob_bytes: u64,
}

impl Sizing {
    /// What a row weighs besides its blobs, so that a task without any is an index part.
    const ROW_BYTES: u64 = 4096;

    pub fn weight(rows: u64, blob_bytes: u64) -> u64 {
        rows.saturating_mul(Self::ROW_BYTES).saturating_add(blob_bytes)
    }

    /// The weight of a task, in a job of this weight.
    pub fn budget(&self, total: u64) -> u64 {
        total.div_ceil(self.tasks.max(1)).max(self.least_bytes).min(TASK_BYTES).max(total.div_ceil(MANY_TASKS))
    }

    /// Whether a task with these rows takes no more.
    pub fn is_full(&self, rows: u64, blob_bytes: u64, budget: u64) -> bool {
        self.rows.map_or(Self::weight(rows, blob_bytes) >= budget, |most| rows >= most)
    }

    /// Cuts ascending runs of ids, whose rows have about `row_bytes` of blobs each, into spans of the same size.
    pub fn cut(&self, runs: &[Range<u64>], row_bytes: u64) -> Vec<Span> {
        let total: u64 = runs.iter().map(|run| run.end - run.start).sum();
        let weight = Self::weight(total, total.saturating_mul(row_bytes));
        let even_share = || total.div_ceil(weight.div_ceil(self.budget(weight).max(1)).max(1));
        let (most, mut spans) = (self.rows.unwrap_or_else(even_share).max(1), Vec::<Span>::new());
        for mut run in runs.iter().cloned() {
            while !run.is_empty() {
                if spans.last().is_none_or(|last| last.rows == most) {
                    spans.push(Span { range: run.start..run.start, rows: 0, blob_bytes: 0 });
                }
                let last = spans.last_mut().expect("one has been started");
                let taken = (run.end - run.start).min(most - last.rows);
                run.start += taken;
                (last.range.end, last.rows) = (run.start, last.rows + taken);
                last.blob_bytes = last.rows.saturating_mul(row_bytes);
            }
        }
        spans
    }

    /// Groups files that cannot be cut, each given by its rows and its bytes.
    pub fn group(&self, files: &[(u64, u64)]) -> Vec<Span> {
        let budget = self.budget(files.iter().map(|&(rows, bytes)| Self::weight(rows, bytes)).sum());
        let mut spans = Vec::<Span>::new();
        for (number, &(rows, blob_bytes)) in (0..).zip(files) {
            // A file joins the task that would hold most of it.
            let has_room =
                |last: &&mut Span| !self.is_full(last.rows + rows / 2, last.blob_bytes + blob_bytes / 2, budget);
            match spans.last_mut().filter(has_room) {
                Some(last) => {
                    (last.range.end, last.rows, last.blob_bytes) =
                        (number + 1, last.rows + rows, last.blob_bytes + blob_bytes);
                }
                None => spans.push(Span { range: number..number + 1, rows, blob_bytes }),
            }
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_id_of_the_runs_is_in_one_span() {
        let mut random = StdRng::seed_from_u64(9);
        for _ in 0..500 {
            let mut edges: Vec<u64> = (0..random.random_range(0..20)).map(|_| random.random_range(0..300)).collect();
            edges.sort_unstable();
            let runs: Vec<_> = edges.chunks_exact(2).map(|pair| pair[0]..pair[1]).collect();
            let rows = random.random::<bool>().then(|| random.random_range(1..50));
            let sizing = Sizing { tasks: random.random_range(1..9), least_bytes: 0, rows };
            let (spans, ids) = (sizing.cut(&runs, random.random_range(0..1 << 20)), runs.iter().cloned().flatten());
            assert!(spans.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start));
            for span in &spans {
                assert_eq!(ids.clone().filter(|id| span.range.contains(id)).count() as u64, span.rows);
                assert!(span.rows > 0 && span.rows <= rows.unwrap_or(u64::MAX));
            }
            assert_eq!(spans.iter().map(|span| span.rows).sum::<u64>(), ids.count() as u64);
            assert!(rows.is_some() || spans.len() as u64 <= sizing.tasks);
        }
    }

    #[test]
    fn tasks_are_shards_until_they_would_be_too_many() {
        let sizing = Sizing { tasks: 2000, least_bytes: 16 << 20, rows: None };
        let photos = |rows: u64| sizing.cut(std::slice::from_ref(&(0..rows)), 110_000);
        assert_eq!(photos(100).len(), 1);
        assert!(photos(1_000_000_000).iter().rev().skip(1).all(|span| span.blob_bytes.div_ceil(64 << 20) == 8));
        assert!(photos(10_000_000_000).len() as u64 <= MANY_TASKS);
        assert_eq!(sizing.group(&vec![(1000, 100 << 20); 50_000]).len(), 10_000);
    }
}
