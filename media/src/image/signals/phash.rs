//! The perceptual hash: which of a thumbnail's 8 x 8 lowest frequencies lie above their median.

use std::array::from_fn;
use std::f64::consts::PI;
use std::sync::LazyLock;

use crate::image::Size;
use crate::image::geometry::Turn;

const SIDE: usize = 32;
const KEPT: usize = 8;
pub(super) const SIZE: Size = Size { width: SIDE as u32, height: SIDE as u32 };
/// Rounding errors must not decide the bits of a flat or symmetric picture, whose frequencies are exactly zero.
const NOISE: f64 = 1e-6;

/// The DCT-II, by pixel and then frequency.
static COSINES: LazyLock<[[f64; KEPT]; SIDE]> =
    LazyLock::new(|| from_fn(|pixel| from_fn(|frequency| (PI * frequency as f64 * (pixel as f64 + 0.5) / 32.0).cos())));

/// The hash that the thumbnail has once it is turned.
pub(super) fn of(thumbnail: &[u8], turn: Turn) -> u64 {
    let (cosines, mut spectrum) = (&*COSINES, [[0.0; KEPT]; KEPT]);
    for (row, down) in thumbnail.as_chunks::<SIDE>().0.iter().zip(cosines) {
        let mut across = [0.0; KEPT];
        row.iter().zip(cosines).for_each(|(&pixel, weights)| add_scaled(&mut across, weights, pixel.into()));
        spectrum.iter_mut().zip(down).for_each(|(sums, &weight)| add_scaled(sums, &across, weight));
    }
    // Mirroring a picture negates its odd frequencies.
    let upright: [f64; KEPT * KEPT] = from_fn(|at| {
        let (y, x) = (at / KEPT, at % KEPT);
        let value = if turn.transpose { spectrum[x][y] } else { spectrum[y][x] };
        let is_negated = (turn.mirror_x && x % 2 == 1) != (turn.mirror_y && y % 2 == 1);
        if is_negated { -value } else { value }
    });
    let mut sorted = upright;
    sorted.sort_unstable_by(f64::total_cmp);
    let median = sorted[31].midpoint(sorted[32]);
    upright.iter().fold(0, |bits, &value| bits << 1 | u64::from(value > median + NOISE))
}

fn add_scaled(sums: &mut [f64; KEPT], values: &[f64; KEPT], factor: f64) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * factor);
}
