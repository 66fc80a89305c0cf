use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use ferrosql_dataset::{Error, Result};
use ferrosql_media::Random;

use crate::columns::find_column;
use crate::nulls::describe_row;
use crate::{RowList, Source};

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

/// The running total of a column, from which rows are drawn with replacement.
pub(crate) struct Weights(Vec<f64>);

impl Weights {
    pub fn of(list: &RowList, source: &Source, name: &str) -> Result<Self> {
        let column = find_column(&source.schema, "weights", name)?;
        let (mut totals, mut total) = (Vec::with_capacity(list.count() as usize), 0.0);
        for (chunk, first) in list.chunks() {
            let array = (source.peek)(chunk, column)?.ok_or_else(|| {
                Error::argument(format_args!(
                    "weights names '{name}', which is computed from blobs; store it as a layer"
                ))
            })?;
            if !array.data_type().is_numeric() {
                return Err(Error::argument(format_args!("weights names '{name}', which holds no numbers")));
            }
            for (row, weight) in cast(&array, &DataType::Float64)?.as_primitive::<Float64Type>().iter().enumerate() {
                total += weight.filter(|weight| weight.is_finite() && *weight >= 0.0).ok_or_else(|| {
                    let found = weight.map_or("NULL".to_owned(), |weight| weight.to_string());
                    let place = describe_row(chunk, row, first + row as u64);
                    Error::argument(format_args!(
                        "weights must be finite and 0 or more, but '{name}' is {found} in {place}"
                    ))
                })?;
                totals.push(total);
            }
        }
        if !total.is_normal() {
            return Err(Error::argument(format_args!("the weights in '{name}' add up to {total}")));
        }
        Ok(Self(totals))
    }

    pub fn draw(&self, mut random: Random) -> u64 {
        let total = self.0[self.0.len() - 1];
        let point = random.between(0.0, total).min(total.next_down());
        self.0.partition_point(|&so_far| so_far <= point) as u64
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
