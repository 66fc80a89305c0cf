//! Masks such that any two hashes within the distance agree under at least one, while few others do.
//!
//! The bits are dealt to parts, and `distance + 1` dimensions are too, so in some part two near hashes differ in fewer
//! bits than it has dimensions. There each bit gets a vector over GF(2), and each nonzero vector `v` gives the mask of
//! the bits whose vector is not orthogonal to `v`. The differing bits are too few to span the space, so one `v` is
//! orthogonal to them all, and its mask leaves them out. This is Rasmus Pagh's CoveringLSH, with vectors that are chosen
//! for the hashes at hand: the choice affects the time, and never the result.

/// Sorting one hash into its bucket takes about as long as this many comparisons.
const BUCKETING_COST: f64 = 80.0;
/// A part has `2^dimensions - 1` masks.
const MAX_DIMENSIONS: usize = 10;
const SAMPLED_HASHES: usize = 4096;

#[derive(Clone, Copy)]
struct Bit {
    position: u32,
    /// The chance that two of the hashes have the same value in it.
    agreement: f64,
}

#[derive(Clone, Copy)]
struct Mask {
    bits: u64,
    agreement: f64,
}

/// The cheapest family for these distinct hashes.
pub(super) fn covering(hashes: &[u64], distance: u32) -> Vec<u64> {
    let (bits, count, dimensions) = (bits_of(hashes), hashes.len() as f64, distance as usize + 1);
    let cost = |masks: &[Mask]| masks.iter().map(|mask| BUCKETING_COST + mask.agreement * count / 2.0).sum::<f64>();
    let mut best = vec![Mask { bits: 0, agreement: 1.0 }];
    for parts in (dimensions.div_ceil(MAX_DIMENSIONS)..=dimensions).rev() {
        let shares: Vec<usize> = (0..parts).map(|part| (dimensions + part) / parts).collect();
        if shares.iter().map(|share| (1usize << share) - 1).sum::<usize>() as f64 * BUCKETING_COST > cost(&best) {
            break;
        }
        let masks = family(&bits, &shares);
        if cost(&masks) < cost(&best) {
            best = masks;
        }
    }
    best.iter().map(|mask| mask.bits).collect()
}

/// Those that tell hashes apart best come first.
fn bits_of(hashes: &[u64]) -> Vec<Bit> {
    let sample: Vec<u64> = hashes.iter().step_by(hashes.len() / SAMPLED_HASHES + 1).copied().collect();
    let bit = |position: u32| {
        let set = sample.iter().filter(|&hash| hash >> position & 1 == 1).count() as f64 / sample.len().max(1) as f64;
        Bit { position, agreement: set * set + (1.0 - set) * (1.0 - set) }
    };
    let mut bits: Vec<Bit> = (0..u64::BITS).map(bit).collect();
    bits.sort_by(|a, b| a.agreement.total_cmp(&b.agreement));
    bits
}

/// The masks of parts with these numbers of dimensions.
fn family(bits: &[Bit], dimensions: &[usize]) -> Vec<Mask> {
    // The mask of the vector `v` is at `v - 1`.
    let mut parts: Vec<Vec<Mask>> =
        dimensions.iter().map(|share| vec![Mask { bits: 0, agreement: 1.0 }; (1usize << share) - 1]).collect();
    let is_under = |own: usize, at: usize| (own & (at + 1)).count_ones() % 2 == 1;
    let load = |masks: &[Mask]| masks.iter().map(|mask| mask.agreement).sum::<f64>();
    for bit in bits {
        // Each bit goes where it spares the most comparisons.
        let masks = parts.iter_mut().max_by(|a, b| load(a).total_cmp(&load(b))).expect("there is a part");
        let spared = |own| masks.iter().enumerate().filter(move |(at, _)| is_under(own, *at)).map(|(_, m)| m.agreement);
        let gains = (1..=masks.len()).map(|own| (spared(own).sum::<f64>(), own));
        let (_, own) = gains.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a part has a mask");
        for (_, mask) in masks.iter_mut().enumerate().filter(|(at, _)| is_under(own, *at)) {
            *mask = Mask { bits: mask.bits | 1 << bit.position, agreement: mask.agreement * bit.agreement };
        }
    }
    parts.concat()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn some_mask_of_every_family_leaves_out_any_few_bits() {
        let mut random = StdRng::seed_from_u64(0);
        let bits = bits_of(&(0..500).map(|_| random.random::<u64>() & random.random::<u64>()).collect::<Vec<_>>());
        for dimensions in [&[1][..], &[7], &[1; 9], &[5, 6], &[3, 4, 4], &[6, 6, 7]] {
            let (masks, distance) = (family(&bits, dimensions), dimensions.iter().sum::<usize>() - 1);
            for _ in 0..3000 {
                let flipped: u64 =
                    rand::seq::index::sample(&mut random, 64, distance).iter().map(|at| 1u64 << at).sum();
                assert!(masks.iter().any(|mask| mask.bits & flipped == 0), "{dimensions:?}: {flipped:x}");
            }
        }
    }

    #[test]
    fn few_of_all_pairs_are_compared() {
        let mut random = StdRng::seed_from_u64(0);
        let hashes: Vec<u64> = (0..1_000_000).map(|_| random.random()).collect();
        for distance in 0..=10 {
            let masks = covering(&hashes, distance);
            let compared: f64 = masks.iter().map(|mask| 0.5f64.powi(mask.count_ones() as i32)).sum();
            assert!(masks.len() < 100 && compared < 0.03, "{distance}: {} masks, {compared}", masks.len());
        }
    }
}
