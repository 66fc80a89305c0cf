//! `cosine_distance`. It adds in doubles and in a fixed order, so that no engine, processor or float type changes it.

use std::ops::{Range, RangeInclusive};

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};
use half::f16;

use super::simd::widest;
use super::vectors::{Vectors, is_vector};

pub const COSINE_DISTANCE: &str = "cosine_distance";

/// Sums that do not wait for each other. They fill two to eight registers.
const LANES: usize = 16;
/// Within it, a sum of squares has lost nothing, and the product of two is a double.
const SAFE_SQUARES: RangeInclusive<f64> = 1e-150..=1e150;

trait Float: Copy {
    fn widened(self) -> f64;
}

impl Float for f64 {
    #[inline(always)]
    fn widened(self) -> f64 {
        self
    }
}

impl Float for f32 {
    #[inline(always)]
    fn widened(self) -> f64 {
        self.into()
    }
}

impl Float for f16 {
    /// Without a branch, so that it vectorises: the bits go to their places in a double, whose exponent has another
    /// bias. Infinity becomes NaN, as it would in the distance.
    #[inline(always)]
    fn widened(self) -> f64 {
        const REBIAS: f64 = f64::from_bits((1023 + 1023 - 15) << 52);
        let bits = u64::from(self.to_bits());
        let value = f64::from_bits((bits & 0x8000) << 48 | (bits & 0x7fff) << 42) * REBIAS;
        if value.abs() > 65504.0 { f64::NAN } else { value }
    }
}

/// One distance for each of `rows`. An argument that has one row stands for a constant.
pub fn cosine_distances(a: &ArrayRef, b: &ArrayRef, rows: usize) -> Result<Float64Array, String> {
    if !is_vector(a.data_type()) || !is_vector(b.data_type()) {
        let (a, b) = (a.data_type(), b.data_type());
        return Err(format!("{COSINE_DISTANCE} takes two lists of numbers, not {a} and {b}"));
    }
    let vectors = |rows| Vectors::of(rows).map_err(|cause| format!("{COSINE_DISTANCE}: {cause}"));
    let (a, b) = (vectors(a)?, vectors(b)?);
    let is_swapped = a.is_constant() && !b.is_constant();
    let (many, few) = if is_swapped { (&b, &a) } else { (&a, &b) };
    let distances = match many.numbers.data_type() {
        DataType::Float16 => each_row::<f16>(many.numbers.as_primitive::<Float16Type>().values(), many, few, rows),
        DataType::Float32 => each_row::<f32>(many.numbers.as_primitive::<Float32Type>().values(), many, few, rows),
        _ => each_row::<f64>(many.numbers.as_primitive::<Float64Type>().values(), many, few, rows),
    };
    distances.map_err(|lengths| {
        let (a, b) = if is_swapped { (lengths.1, lengths.0) } else { lengths };
        format!("{COSINE_DISTANCE}: the first vector has {a} values, and the second has {b}")
    })
}

/// `numbers` are those of `many`. Fails with two lengths that differ.
fn each_row<T: Float>(
    numbers: &[T],
    many: &Vectors,
    few: &Vectors,
    rows: usize,
) -> Result<Float64Array, (usize, usize)> {
    // The division comes in a pass of its own, where no row waits for it. NaN stands for NULL.
    let (mut products, mut squares, mut query) = (vec![f64::NAN; rows], vec![f64::NAN; rows], Query::default());
    widest(
        #[inline(always)]
        || {
            for row in 0..rows {
                let Some((own, other)) = many.span(row).zip(few.span(row)) else { continue };
                if own.len() != other.len() {
                    return Err((own.len(), other.len()));
                }
                query.load(few, other);
                if !many.holds_null(&own) {
                    (products[row], squares[row]) = query.against(&numbers[own]);
                }
            }
            for (product, square) in products.iter_mut().zip(&squares) {
                *product = (1.0 - *product / square.sqrt()).clamp(0.0, 2.0);
            }
            Ok(())
        },
    )?;
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| !products[row].is_nan()));
    Ok(Float64Array::new(products.into(), Some(nulls).filter(|nulls| nulls.null_count() > 0)))
}

/// The second vector, which is nearly always that of the row before.
#[derive(Default)]
struct Query {
    span: Range<usize>,
    numbers: Vec<f64>,
    square: f64,
}

impl Query {
    #[inline(always)]
    fn load(&mut self, vectors: &Vectors, span: Range<usize>) {
        #[inline(always)]
        fn widen<T: ArrowPrimitiveType<Native: Float>>(into: &mut Vec<f64>, from: &ArrayRef, span: Range<usize>) {
            into.extend(from.as_primitive::<T>().values()[span].iter().map(|number| number.widened()));
        }
        if self.span == span {
            return;
        }
        self.numbers.clear();
        match vectors.numbers.data_type() {
            _ if vectors.holds_null(&span) => self.numbers.resize(span.len(), f64::NAN),
            DataType::Float16 => widen::<Float16Type>(&mut self.numbers, &vectors.numbers, span.clone()),
            DataType::Float32 => widen::<Float32Type>(&mut self.numbers, &vectors.numbers, span.clone()),
            _ => widen::<Float64Type>(&mut self.numbers, &vectors.numbers, span.clone()),
        }
        (self.span, self.square) = (span, sums(&self.numbers, &self.numbers).1);
    }

    /// The dot product, and the product of the two squared lengths.
    #[inline(always)]
    fn against<T: Float>(&self, vector: &[T]) -> (f64, f64) {
        let (product, square) = sums(vector, &self.numbers);
        if SAFE_SQUARES.contains(&square) && SAFE_SQUARES.contains(&self.square) {
            return (product, square * self.square);
        }
        let Some((a, b)) = rescaled(vector).and_then(|a| Some((a, rescaled(&self.numbers)?))) else {
            return (f64::NAN, f64::NAN);
        };
        let (product, square) = sums(&a, &b);
        (product, square * sums(&b, &b).1)
    }
}

/// The sums of `a * b` and of `a * a`.
#[inline(always)]
fn sums<T: Float>(a: &[T], b: &[f64]) -> (f64, f64) {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let (mut products, mut squares) = ([0.0; LANES], [0.0; LANES]);
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            let a = a[lane].widened();
            products[lane] += a * b[lane];
            squares[lane] += a * a;
        }
    }
    // Through memory, or else the compiler pairs each product with its square, in registers of two.
    let (products, squares) = (std::hint::black_box(products), std::hint::black_box(squares));
    let add = |(product, square): (f64, f64), (a, b): (&T, &f64)| {
        (product + a.widened() * b, square + a.widened() * a.widened())
    };
    a_rest.iter().zip(b_rest).fold((total(products), total(squares)), add)
}

#[inline(always)]
fn total(lanes: [f64; LANES]) -> f64 {
    let eight: [f64; 8] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 8]);
    let four: [f64; 4] = std::array::from_fn(|lane| eight[lane] + eight[lane + 4]);
    (four[0] + four[2]) + (four[1] + four[3])
}

/// With 1 as its largest magnitude, if it has a direction.
#[cold]
fn rescaled<T: Float>(vector: &[T]) -> Option<Vec<f64>> {
    let magnitudes = vector.iter().map(|number| number.widened().abs());
    // The bits of magnitudes sort as they do, with NaN on top.
    let largest = f64::from_bits(magnitudes.map(f64::to_bits).max()?);
    (largest > 0.0 && largest.is_finite()).then(|| vector.iter().map(|number| number.widened() / largest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_widens_exactly() {
        for half in (0..=u16::MAX).map(f16::from_bits) {
            assert!(if half.is_finite() { half.widened() == half.to_f64() } else { half.widened().is_nan() }, "{half}");
        }
    }
}
