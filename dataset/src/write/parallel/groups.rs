//! Which stages become one index file, so that many small tasks leave few files. There is always a group.

use super::stage::Stage;
use crate::write::rows::MAX_PART_ROWS;

/// Of staged rows.
const MAX_GROUP_BYTES: u64 = 256 << 20;

/// Cuts before each stage that `may_start` a group and does not fit into the last.
fn cut(stages: &[Stage], most_rows: u64, mut may_start: impl FnMut(&Stage) -> bool) -> Vec<&[Stage]> {
    let (mut groups, mut start, mut rows, mut bytes) = (Vec::new(), 0, 0, 0);
    for (at, stage) in stages.iter().enumerate() {
        if may_start(stage) && at > 0 && (rows + stage.rows > most_rows || bytes + stage.bytes > MAX_GROUP_BYTES) {
            groups.push(&stages[start..at]);
            (start, rows, bytes) = (at, 0, 0);
        }
        (rows, bytes) = (rows + stage.rows, bytes + stage.bytes);
    }
    groups.push(&stages[start..]);
    groups
}

/// For new rows.
pub(super) fn in_order(stages: &[Stage]) -> Vec<&[Stage]> {
    cut(stages, MAX_PART_ROWS, |_| true)
}

/// For a layer. Stages whose ids interleave stay together, so that one writer sorts them and sees any id that repeats.
pub(super) fn by_id(stages: &mut [Stage]) -> Vec<&[Stage]> {
    stages.sort_by_key(|stage| stage.ids);
    let mut highest = None;
    cut(stages, u64::MAX, |stage| {
        let is_apart = highest < stage.ids.map(|(lowest, _)| lowest);
        highest = highest.max(stage.ids.map(|(_, own)| own));
        is_apart
    })
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn no_two_groups_of_a_layer_can_share_an_id() {
        let (mut random, mut most_groups) = (StdRng::seed_from_u64(2), 0);
        for _ in 0..300 {
            let stage = |_| {
                let (lowest, bytes) = (random.random_range(0..200), random.random_range(0..MAX_GROUP_BYTES));
                Stage { ids: Some((lowest, lowest + random.random_range(0..12))), rows: 1, bytes, ..Stage::default() }
            };
            let mut stages: Vec<Stage> = (0..30).map(stage).collect();
            let groups = by_id(&mut stages);
            assert_eq!(groups.iter().map(|group| group.len()).sum::<usize>(), 30);
            for pair in groups.windows(2) {
                let highest = pair[0].iter().map(|stage| stage.ids.unwrap().1).max().unwrap();
                assert!(pair[1].iter().all(|stage| stage.ids.unwrap().0 > highest));
            }
            most_groups = most_groups.max(groups.len());
        }
        assert!(most_groups > 10);
    }

    #[test]
    fn small_stages_fill_whole_parts() {
        let stages = vec![Stage { rows: 4096, bytes: 1 << 20, ..Stage::default() }; 70];
        assert_eq!(in_order(&stages).iter().map(|group| group.len()).collect::<Vec<_>>(), [32, 32, 6]);
        assert_eq!(in_order(&[]).len(), 1);
    }
}
