//! Choosing test rows so that each stratum gives its share.

use ferrosql_dataset::Result;

use super::SplitOptions;
use super::side::hashes;
use crate::{Batches, from_engine};

/// The sorted hashes of the test side's keys, from rows of a key and a stratum.
pub(super) fn test_keys(pairs: Batches, options: &SplitOptions) -> Result<Vec<u64>> {
    let mut rows: Vec<(u64, u64)> = Vec::new();
    for batch in pairs {
        let batch = batch?;
        let [keys, strata] = [0, 1].map(|column| hashes(batch.column(column), options.seed).map_err(from_engine));
        rows.extend(keys?.into_iter().zip(strata?));
    }
    rows.sort_unstable();
    // The rows of one key stay together, and count towards the stratum that most of them are in.
    let as_group = |rows: &[(u64, u64)]| {
        let commonest = rows.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).unwrap_or(rows);
        (commonest[0].1, rows[0].0, rows.len() as f64)
    };
    let mut groups: Vec<(u64, u64, f64)> = rows.chunk_by(|a, b| a.0 == b.0).map(as_group).collect();
    groups.sort_unstable_by_key(|&(stratum, key, _)| (stratum, key));

    // What rounding takes from one stratum is given to the next, so that the total is exact too.
    let (mut owed, mut chosen) = (0.0, Vec::new());
    for stratum in groups.chunk_by(|a, b| a.0 == b.0) {
        owed += options.test * stratum.iter().map(|&(.., size)| size).sum::<f64>();
        for &(_, key, size) in stratum {
            if size <= 2.0 * owed {
                owed -= size;
                chosen.push(key);
            }
        }
    }
    chosen.sort_unstable();
    Ok(chosen)
}
