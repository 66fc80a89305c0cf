//! The order of `shuffle="blocks"`, in which rows that lie together are wanted at about the same time.

use ferrosql_media::Random;

use crate::order::Order;

const BLOCK_BYTES: u64 = 256 << 10;
/// Positions go to the lanes in turn, as they do to ranks, so a rank whose world size divides this has whole blocks.
const LANES: u64 = 192;
const BLOCKS_PER_LANE: u64 = 2;
const WINDOW_BLOCKS: u64 = LANES * BLOCKS_PER_LANE;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocks {
    rows: u64,
    block_rows: u64,
}

impl Blocks {
    /// `None` where a row fills a block by itself, so that a full shuffle costs no more.
    pub fn new(rows: u64, row_bytes: u64) -> Option<Self> {
        let block_rows = BLOCK_BYTES / row_bytes.max(1);
        // Windows are made to fit, because the rows after the last whole one are in no lanes.
        let windows = rows.div_ceil(WINDOW_BLOCKS * block_rows.max(1)).max(1);
        (block_rows > 1).then(|| Self { rows, block_rows: (rows / (windows * WINDOW_BLOCKS)).max(1) })
    }

    pub fn window_rows(&self) -> u64 {
        WINDOW_BLOCKS * self.block_rows
    }

    pub fn row_at(&self, position: u64, mut key: Random) -> u64 {
        let (Self { rows, block_rows }, window_rows) = (*self, self.window_rows());
        let (window, within) = (position / window_rows, position % window_rows);
        let (start, shuffled) =
            (window * window_rows, |count, stream, at| Order::new(count, Some(key.child(stream))).row_at(at));
        let drawn = if start + window_rows <= rows {
            let (lane, lane_rows) = (within % LANES, BLOCKS_PER_LANE * block_rows);
            start + lane * lane_rows + shuffled(lane_rows, 1 + window * LANES + lane, within / LANES)
        } else {
            start + shuffled(rows - start, 1 + window * LANES, within)
        };
        let (slot, blocks) = (drawn / block_rows, rows / block_rows);
        let block = if slot < blocks { shuffled(blocks, 0, slot) } else { slot };
        // Each epoch cuts the blocks elsewhere, and has other rows left over for its end.
        (block * block_rows + drawn % block_rows + key.below(rows)) % rows
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn order(rows: u64, row_bytes: u64, seed: u64) -> Vec<u64> {
        let blocks = Blocks::new(rows, row_bytes).unwrap();
        (0..rows).map(|position| blocks.row_at(position, Random::new(seed))).collect()
    }

    #[test]
    fn every_row_comes_once() {
        let mut random = Random::new(6);
        for seed in 0..60 {
            let rows = 1 + random.below(if seed % 2 == 0 { 20_000 } else { 800 });
            let mut order = order(rows, 512 + random.below(BLOCK_BYTES / 2 - 512), seed);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..rows), "{rows} rows");
        }
    }

    #[test]
    fn a_rank_has_whole_blocks_from_all_over_the_list() {
        let (rows, block_rows) = (8 * WINDOW_BLOCKS * 16, 16);
        let order = order(rows, BLOCK_BYTES / block_rows, 1);
        for ranks in [1, 2, 3, 8] {
            let own: HashSet<u64> =
                order[..(WINDOW_BLOCKS * block_rows) as usize].iter().step_by(ranks).copied().collect();
            let runs = own.iter().filter(|&row| !own.contains(&(row + 1))).count();
            assert!(runs <= WINDOW_BLOCKS as usize / ranks + 1, "{runs} runs on {ranks} ranks");
        }
        let tenths: HashSet<u64> = order[..64].iter().map(|row| row * 10 / rows).collect();
        assert_eq!(tenths.len(), 10);
    }
}
