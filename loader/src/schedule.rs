//! How the positions of an epoch are dealt to steps and ranks.

/// A step is a run of positions, dealt to the ranks in turn. So one position tells how far all ranks have come, and
/// the schedule that starts at any step's position is the rest of this one.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub rows: u64,
    /// The positions before this one have been served.
    pub start: u64,
    pub batch_size: u64,
    pub ranks: u64,
    pub drop_last: bool,
}

impl Schedule {
    fn step_rows(&self) -> u64 {
        self.batch_size.saturating_mul(self.ranks)
    }

    /// The number of batches, which is the same for every rank.
    pub fn steps(&self) -> u64 {
        let remaining = self.rows.saturating_sub(self.start);
        if self.drop_last { remaining / self.step_rows() } else { remaining.div_ceil(self.step_rows()) }
    }

    /// Where `step` begins. After the last step that is the end of the epoch, even if rows were dropped.
    pub fn position(&self, step: u64) -> u64 {
        if step >= self.steps() {
            return self.rows;
        }
        let position = self.start + step * self.step_rows();
        let remaining = self.rows - position;
        // A last step that would leave a rank with nothing shares the rows of the step before it.
        let shares = remaining < self.ranks && step > 0 && self.batch_size > 1;
        if shares { self.rows - (remaining + self.step_rows()) / 2 } else { position }
    }

    /// The positions in one rank's batch, and whether that is a repeated one because none was left for the rank.
    pub(crate) fn batch(&self, step: u64, rank: u64) -> (Vec<u64>, bool) {
        let begin = self.position(step);
        let end = self.position(step + 1).min(begin.saturating_add(self.step_rows()));
        if begin + rank < end {
            ((begin + rank..end).step_by(self.ranks as usize).collect(), false)
        } else {
            (vec![(begin + rank) % self.rows], true)
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn any_schedule(random: &mut StdRng, rows: u64, start: u64) -> Schedule {
        let (batch_size, ranks) = (random.random_range(1..7), random.random_range(1..10));
        Schedule { rows, start, batch_size, ranks, drop_last: false }
    }

    #[test]
    fn every_position_is_served_once_however_often_the_ranks_change() {
        let random = &mut StdRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let (rows, mut start, mut served) = (random.random_range(1..150), 0, Vec::new());
            while start < rows {
                let schedule = any_schedule(random, rows, start);
                let taken = random.random_range(0..=schedule.steps());
                for (step, rank) in (0..taken).flat_map(|step| (0..schedule.ranks).map(move |rank| (step, rank))) {
                    let (positions, is_repeat) = schedule.batch(step, rank);
                    assert!((1..=schedule.batch_size).contains(&(positions.len() as u64)), "{schedule:?}");
                    if is_repeat {
                        assert!(schedule.steps() * schedule.ranks > rows - start, "{schedule:?}");
                    } else {
                        served.extend(positions);
                    }
                }
                start = schedule.position(taken);
            }
            served.sort_unstable();
            assert!(served.into_iter().eq(0..rows));
        }
    }

    #[test]
    fn a_resumed_schedule_is_the_rest_of_the_whole() {
        let random = &mut StdRng::seed_from_u64(2);
        for _ in 0..20_000 {
            let rows = random.random_range(1..150);
            let whole = Schedule { drop_last: random.random(), ..any_schedule(random, rows, 0) };
            let taken = random.random_range(0..=whole.steps());
            let rest = Schedule { start: whole.position(taken), ..whole };
            assert_eq!(rest.steps(), whole.steps() - taken, "{whole:?}");
            for (step, rank) in (0..rest.steps()).flat_map(|step| (0..whole.ranks).map(move |rank| (step, rank))) {
                assert_eq!(rest.batch(step, rank), whole.batch(taken + step, rank), "{whole:?}");
                assert!(!whole.drop_last || rest.batch(step, rank).0.len() as u64 == whole.batch_size);
            }
        }
    }
}
