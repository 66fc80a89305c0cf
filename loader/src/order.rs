use ferrosql_media::Random;

const ROUNDS: u64 = 8;
/// A Feistel network on fewer bits than twice this reaches some orders noticeably more often than others.
const MIN_HALF_BITS: u32 = 4;

/// Which row comes at each position of an epoch. It is computed and not stored, so it is free at any row count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Order {
    rows: u64,
    /// `None` keeps the list's order.
    shuffle: Option<Random>,
}

impl Order {
    pub fn new(rows: u64, shuffle: Option<Random>) -> Self {
        Self { rows, shuffle }
    }

    pub fn row_at(&self, position: u64) -> u64 {
        let Some(key) = self.shuffle else { return position };
        let half_bits = (u64::BITS - self.rows.leading_zeros()).div_ceil(2).max(MIN_HALF_BITS);
        let mask = (1 << half_bits) - 1;
        // The network permutes a power of two. Applied again until it lands on a row, it permutes the rows.
        let mut value = position;
        loop {
            let (mut high, mut low) = (value >> half_bits, value & mask);
            for round in 0..ROUNDS {
                (high, low) = (low, high ^ (key.child(low * ROUNDS + round).bits() & mask));
            }
            value = high << half_bits | low;
            if value < self.rows {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn shuffled(rows: u64, seed: u64) -> Vec<u64> {
        let order = Order::new(rows, Some(Random::new(seed)));
        (0..rows).map(|position| order.row_at(position)).collect()
    }

    #[test]
    fn every_row_comes_once() {
        for rows in (1..70).chain([255, 256, 257, 1023, 1024, 1025, 20_000]) {
            let mut order = shuffled(rows, rows);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..rows), "{rows} rows");
        }
    }

    #[test]
    fn all_orders_of_a_small_list_are_equally_likely() {
        let mut counts: HashMap<Vec<u64>, f64> = HashMap::new();
        (0..4800).for_each(|seed| *counts.entry(shuffled(4, seed)).or_default() += 1.0);
        let chi_square: f64 = counts.values().map(|count| (count - 200.0).powi(2) / 200.0).sum();
        // With 23 degrees of freedom, a fair shuffle stays under 50 in 999 trials of 1,000.
        assert!(counts.len() == 24 && chi_square < 50.0, "{chi_square}");
    }

    #[test]
    fn neighbours_in_the_order_are_unrelated_rows() {
        let order = shuffled(40_000, 1);
        let mut counts = [0.0f64; 100];
        order.chunks_exact(2).for_each(|pair| counts[(pair[0] / 4000 * 10 + pair[1] / 4000) as usize] += 1.0);
        let chi_square: f64 = counts.iter().map(|count| (count - 200.0).powi(2) / 200.0).sum();
        assert!(chi_square < 150.0, "{chi_square}");
    }
}
