//! Changing the sample rate in the frequency domain: overlapping blocks are transformed, filtered, and transformed back
//! at another length. The filter has no delay, and any part of the output can be made from the input near it.

use std::ops::Range;
use std::sync::Arc;

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

/// The gain falls from 1 to 0 between this share of the lower rate's Nyquist frequency and all of it.
const PASSBAND: f64 = 0.9;
/// It falls like a normal distribution's tail, over this many deviations to each side: to a millionth.
const DEVIATIONS: f64 = 4.75;
/// The filter's response dies out within this many samples of the lower rate.
const REACH: u64 = 128;
const LEAST_BLOCK: u64 = 2048;
const KEPT_RESAMPLERS: usize = 8;

/// In lowest terms: a period of `input` samples becomes one of `output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ratio {
    input: u64,
    output: u64,
}

impl Ratio {
    pub fn new(from: u32, to: u32) -> Self {
        let (mut divisor, mut rest) = (from, to);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Self { input: (from / divisor).into(), output: (to / divisor).into() }
    }

    pub fn is_one(self) -> bool {
        self.input == self.output
    }

    pub fn output_length(self, input: u64) -> u64 {
        (u128::from(input) * u128::from(self.output)).div_ceil(self.input.into()).try_into().unwrap_or(u64::MAX)
    }

    /// The input that these output samples depend on.
    pub fn input_for(self, output: Range<u64>) -> Range<u64> {
        if self.is_one() {
            return output;
        }
        let (inverse, reach) = (Self { input: self.output, output: self.input }, self.reach(self.input));
        inverse.output_length(output.start).saturating_sub(reach)
            ..inverse.output_length(output.end).saturating_add(reach)
    }

    /// In units of which a period has `per_period`.
    fn reach(self, per_period: u64) -> u64 {
        (REACH * per_period).div_ceil(self.input.min(self.output))
    }
}

pub(super) struct Resampler {
    ratio: Ratio,
    /// In periods: a block, and the part at each of its ends that wraps around and is thrown away.
    block: u64,
    margin: u64,
    forward: Arc<dyn Fft<f32>>,
    backward: Arc<dyn Fft<f32>>,
    gains: Vec<f32>,
}

impl Resampler {
    fn new(ratio: Ratio) -> Self {
        let (margin, lower) = (ratio.reach(1), ratio.input.min(ratio.output));
        let block = (4 * margin).max(LEAST_BLOCK.div_ceil(lower)).next_power_of_two();
        let (bins, mut planner) = (block * lower / 2, FftPlanner::new());
        let slope = |bin: u64| {
            let across = ((bin as f64 + 0.5) / bins as f64 - PASSBAND) / (1.0 - PASSBAND);
            (-0.5 * (DEVIATIONS * (2.0 * across - 1.0)).powi(2)).exp()
        };
        let total: f64 = (0..bins).map(slope).sum();
        let gains = (0..bins).scan(total, |left, bin| {
            let gain = *left / total / (block * ratio.input) as f64;
            *left -= slope(bin);
            Some(gain as f32)
        });
        Self {
            forward: planner.plan_fft_forward((block * ratio.input) as usize),
            backward: planner.plan_fft_inverse((block * ratio.output) as usize),
            gains: gains.collect(),
            ratio,
            block,
            margin,
        }
    }

    /// The `wanted` output samples of a signal that is `samples` from `first` on, and silent elsewhere.
    pub fn resample(&self, samples: &[f32], first: u64, wanted: Range<u64>) -> Vec<f32> {
        let (Self { ratio, forward, backward, gains, .. }, length) = (self, (wanted.end - wanted.start) as usize);
        let (mut before, mut after) = (vec![Complex32::ZERO; forward.len()], vec![Complex32::ZERO; backward.len()]);
        let scratch_length = forward.get_inplace_scratch_len().max(backward.get_inplace_scratch_len());
        let (mut scratch, mut spare) = (vec![Complex32::ZERO; scratch_length], [Vec::new(), Vec::new()]);
        let (mut output, step) = (Vec::with_capacity(length), self.block - 2 * self.margin);
        while output.len() < length {
            // The filter is real, so two blocks pass through it side by side, as real and imaginary parts.
            let next = wanted.start + output.len() as u64;
            let start = (i128::from(next / ratio.output) - i128::from(self.margin)) * i128::from(ratio.input)
                - i128::from(first);
            let [spare_real, spare_imaginary] = &mut spare;
            let real = part(samples, start, before.len(), spare_real);
            let imaginary = part(samples, start + i128::from(step * ratio.input), before.len(), spare_imaginary);
            before.iter_mut().zip(real.iter().zip(imaginary)).for_each(|(to, (&re, &im))| *to = Complex32 { re, im });

            forward.process_with_scratch(&mut before, &mut scratch);
            let (positive, negative) = after.split_at_mut(gains.len());
            positive.iter_mut().zip(&before).zip(gains).for_each(|((to, from), &gain)| *to = from * gain);
            negative.fill(Complex32::ZERO);
            let mirrored = negative.iter_mut().rev().zip(before.iter().rev());
            mirrored.zip(&gains[1..]).for_each(|((to, from), &gain)| *to = from * gain);
            backward.process_with_scratch(&mut after, &mut scratch);

            let sound = &after[(self.margin * ratio.output) as usize..][..(step * ratio.output) as usize];
            output
                .extend(sound[(next % ratio.output) as usize..].iter().take(length - output.len()).map(|pair| pair.re));
            output.extend(sound.iter().take(length - output.len()).map(|pair| pair.im));
        }
        output
    }
}

/// `length` samples from `start`, made up in `spare` with silence where they reach past an end.
fn part<'a>(samples: &'a [f32], start: i128, length: usize, spare: &'a mut Vec<f32>) -> &'a [f32] {
    let (silent, rest) = ((-start).clamp(0, length as i128) as usize, start.clamp(0, samples.len() as i128) as usize);
    let known = &samples[rest..samples.len().min(rest + length - silent)];
    if known.len() == length {
        return known;
    }
    spare.clear();
    spare.resize(length, 0.0);
    spare[silent..][..known.len()].copy_from_slice(known);
    spare
}

/// The latest few, because planning a transform costs more than a short clip.
#[derive(Default)]
pub(super) struct Resamplers(Vec<Resampler>);

impl Resamplers {
    pub fn get(&mut self, ratio: Ratio) -> &Resampler {
        let known = self.0.iter().position(|resampler| resampler.ratio == ratio);
        let resampler = known.map_or_else(|| Resampler::new(ratio), |at| self.0.remove(at));
        self.0.insert(0, resampler);
        self.0.truncate(KEPT_RESAMPLERS);
        &self.0[0]
    }
}
