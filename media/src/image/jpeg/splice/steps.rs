//! The tables of a state machine that passes over coefficients, several at a step, without decoding them.
//!
//! A state is a block of the unit and a count of its coefficients. It names the table in which the next bits are looked
//! up. The step found there says how many bits and coefficients to pass, and so leads to the next state.

use super::coding::{Coding, MOST_TABLES, MOST_UNIT_BLOCKS};
use super::huffman::{Code, Huffman, LONGEST_CODE};
use crate::image::cpu::vectorised;

pub(super) const COEFFICIENTS: usize = 64;
pub(super) const END_OF_BLOCK: u8 = 0;
const SIXTEEN_ZEROS: u8 = 0xf0;

pub(super) const LOOKUP_BITS: u32 = 11;
/// The most coefficients that a step over several codes passes.
const MOST_AT_ONCE: usize = 8;
/// A state for each count that a step can lead to.
const BANK: usize = 256;
/// A code that is longer than a lookup takes two steps. The first passes the ones that nearly all such codes start with.
const LEADING_ONES: u32 = LONGEST_CODE - LOOKUP_BITS;
/// What that step adds to the count, which leads to states of their own.
const LONG: usize = BANK - COEFFICIENTS;

/// Bits in the low byte and coefficients in the high one, so that steps add up. Zero goes nowhere.
pub(super) type Step = u16;

/// What the next bits are taken for. Each number of a Huffman table has a lookup of each kind.
#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Dc,
    OneAc,
    SeveralAc,
    RestOfLongAc,
}

#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub(super) struct State {
    /// Where its lookup starts.
    pub lookup: u16,
    /// The state to which the step's coefficients are added.
    pub base: u16,
    /// How many marks coming here has settled. Each block has two: its cut, and its end.
    pub marks: u16,
    component: u8,
    kind: Kind,
}

#[derive(Default)]
pub(super) struct Steps {
    pub lookups: Vec<Step>,
    /// Two banks for each block of the unit: before the cut, and after. A unit starts in the first state.
    pub states: Vec<State>,
    /// The lookups of several codes for each smaller width `w`, from `1 << w` on.
    narrower: Vec<Step>,
}

pub(super) fn step(bits: u32, coefficients: usize) -> Step {
    bits as Step | (coefficients as Step) << 8
}

fn dc_step(code: Code) -> Step {
    step(code.whole_length(), 1)
}

fn ac_step(code: Code) -> Step {
    step(code.whole_length(), coefficients_of(code))
}

/// How many an AC code passes.
pub(super) fn coefficients_of(code: Code) -> usize {
    let is_end = code.symbol & 15 == 0 && code.symbol != SIXTEEN_ZEROS;
    if is_end { COEFFICIENTS } else { usize::from(code.symbol >> 4) + 1 }
}

fn lookup_of(table: usize, kind: Kind) -> std::ops::Range<usize> {
    let number = 4 * table + kind as usize;
    number << LOOKUP_BITS..(number + 1) << LOOKUP_BITS
}

impl Steps {
    /// A component's blocks are cut after the first code that brings them to `kept` coefficients.
    pub fn prepare(&mut self, coding: &Coding<'_>, kept: &[usize]) {
        vectorised(
            #[inline(always)]
            || {
                self.prepare_lookups(coding);
                self.prepare_states(coding, kept);
            },
        );
    }

    #[inline(always)]
    fn prepare_lookups(&mut self, coding: &Coding<'_>) {
        self.lookups.resize(lookup_of(MOST_TABLES, Kind::Dc).start, 0);
        self.narrower.resize(1 << LOOKUP_BITS, 0);
        for (number, component) in coding.components.iter().enumerate() {
            let earlier = &coding.components[..number];
            if earlier.iter().all(|other| other.dc_table != component.dc_table) {
                fill(&mut self.lookups[lookup_of(component.dc_table, Kind::Dc)], coding.dc_table(number), 0, dc_step);
            }
            if earlier.iter().all(|other| other.ac_table != component.ac_table) {
                self.prepare_ac(component.ac_table, coding.ac_table(number));
            }
        }
    }

    #[inline(always)]
    fn prepare_states(&mut self, coding: &Coding<'_>, kept: &[usize]) {
        self.states.resize(MOST_UNIT_BLOCKS * 2 * BANK, State::default());
        let state = |block: usize, count: usize, kind: Kind, marks: bool| {
            let number = coding.unit_blocks[block];
            let component = &coding.components[number];
            let lookup = lookup_of(if kind == Kind::Dc { component.dc_table } else { component.ac_table }, kind).start;
            let base = (2 * block + usize::from(count >= kept[number])) * BANK + count;
            State { lookup: lookup as u16, base: base as u16, marks: marks.into(), component: number as u8, kind }
        };
        let (banks, blocks) = (self.states.as_chunks_mut::<BANK>().0, coding.unit_blocks.len());
        for (at, bank) in banks[..2 * blocks].iter_mut().enumerate() {
            let (block, is_uncut, kept) = (at / 2, at.is_multiple_of(2), kept[coding.unit_blocks[at / 2]]);
            for count in 0..COEFFICIENTS {
                // A step over several codes must pass neither the cut nor the block's last coefficient.
                let kind = match if count < kept { kept } else { COEFFICIENTS } {
                    _ if count == 0 => Kind::Dc,
                    limit if count + MOST_AT_ONCE < limit => Kind::SeveralAc,
                    _ => Kind::OneAc,
                };
                bank[count] = state(block, count, kind, is_uncut && count >= kept);
                bank[LONG + count] = state(block, count, Kind::RestOfLongAc, false);
            }
            let next = state((block + 1) % blocks, 0, Kind::Dc, false);
            bank[COEFFICIENTS..LONG].fill(State { marks: 1 + u16::from(is_uncut), ..next });
        }
    }

    #[inline(always)]
    fn prepare_ac(&mut self, table: usize, codes: &Huffman) {
        fill(&mut self.lookups[lookup_of(table, Kind::RestOfLongAc)], codes, LEADING_ONES, ac_step);
        fill(&mut self.lookups[lookup_of(table, Kind::OneAc)], codes, 0, ac_step);
        for width in 0..LOOKUP_BITS {
            let (narrower, lookup) = self.narrower.split_at_mut(1 << width);
            fill_with_several(&mut lookup[..1 << width], codes, narrower);
        }
        fill_with_several(&mut self.lookups[lookup_of(table, Kind::SeveralAc)], codes, &self.narrower);
        for kind in [Kind::OneAc, Kind::SeveralAc] {
            let after_ones =
                self.lookups[lookup_of(table, kind)].iter_mut().rev().take(1 << (LOOKUP_BITS - LEADING_ONES));
            after_ones.filter(|entry| **entry == 0).for_each(|entry| *entry = step(LEADING_ONES, LONG));
        }
    }
}

impl State {
    /// Where the code that is next in this state began, if the machine is at `bit`.
    pub fn start_of_code(self, bit: usize) -> usize {
        bit - if self.kind == Kind::RestOfLongAc { LEADING_ONES as usize } else { 0 }
    }

    /// The step over one code that no lookup has, or `None` if `window` starts with no code at all.
    pub fn slow_step(self, coding: &Coding<'_>, window: u64) -> Option<Step> {
        match self.kind {
            Kind::Dc => coding.dc_table(self.component.into()).find(window).map(dc_step),
            _ => coding.ac_table(self.component.into()).find(window).map(ac_step),
        }
    }
}

/// The entries of `lookup` that start with `code`, once so many leading ones have been passed.
#[inline(always)]
fn entries(lookup: &mut [Step], code: Code, ones: u32) -> Option<&mut [Step]> {
    let width = lookup.len().ilog2();
    let fits = code.bits.leading_ones() >= ones && (ones + 1..=ones + width).contains(&code.length);
    fits.then(|| &mut lookup[(code.bits << ones >> (64 - width)) as usize..][..1 << (ones + width - code.length)])
}

#[inline(always)]
fn fill(lookup: &mut [Step], codes: &Huffman, ones: u32, step_over: impl Fn(Code) -> Step) {
    // With no code to pass, the machine stays in its state.
    lookup.fill(step(0, if ones > 0 { LONG } else { 0 }));
    for &code in codes.codes() {
        if let Some(entries) = entries(lookup, code, ones) {
            entries.fill(step_over(code) - ones as Step);
        }
    }
}

#[inline(always)]
fn fill_with_several(lookup: &mut [Step], codes: &Huffman, narrower: &[Step]) {
    let width = lookup.len().ilog2();
    lookup.fill(0);
    for &code in codes.codes().iter().take_while(|code| code.length <= width) {
        let Some(entries) = entries(lookup, code, 0) else { continue };
        let (first, rest) = (ac_step(code), entries.len() >> (code.symbol & 15));
        if rest < 2 || first >> 8 > MOST_AT_ONCE as Step {
            entries.fill(first);
            continue;
        }
        let (once, repeats) = entries.split_at_mut(rest);
        for (entry, &next) in once.iter_mut().zip(&narrower[rest..]) {
            let both = first + next;
            *entry = if (both >> 8) % COEFFICIENTS as Step <= MOST_AT_ONCE as Step { both } else { first };
        }
        // The code's plain bits do not matter.
        repeats.chunks_exact_mut(rest).for_each(|repeat| repeat.copy_from_slice(once));
    }
}
