//! Finds where blocks end. Each step waits for the one before, so several runs go through the processor side by side.

use super::bits::{Bits, PADDING_BYTES};
use super::coding::Coding;
use super::huffman::LONGEST_CODE;
use super::steps::{COEFFICIENTS, LOOKUP_BITS, Steps, step};
use crate::image::cpu::vectorised;

/// More would not fit the registers of x86-64.
pub(super) const LANES: usize = 4;
/// Steps between two looks at whether a run is over.
const BURST: usize = 12;
/// The blocks that a burst can mark past a run's last.
const SPARE_BLOCKS: usize = BURST + 2;
const _: () = assert!(BURST * (LONGEST_CODE as usize + 15) / 8 + 8 <= PADDING_BYTES);

/// Two positions in the bits. The codes before `cut` are those worth keeping.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Block {
    pub cut: u32,
    pub end: u32,
}

// SAFETY: two integers, with no padding.
unsafe impl bytemuck::Zeroable for Block {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Block {}

/// Starts with a unit, and goes on until it has either `blocks` or passed the bit `stop`.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub start: u32,
    pub stop: u32,
    pub blocks: usize,
}

impl Run {
    pub fn of_blocks(start: u32, blocks: usize) -> Self {
        Self { start, stop: u32::MAX, blocks }
    }
}

/// What the runs have found.
#[derive(Default)]
pub(super) struct Found {
    blocks: Vec<Block>,
    of_runs: Vec<std::ops::Range<usize>>,
    /// The blocks that hold something that is no code.
    flaws: Vec<usize>,
}

/// A run under way. A *mark* is either half of a [`Block`].
#[derive(Clone, Copy)]
struct Lane {
    run: usize,
    at: usize,
    stop: usize,
    state: usize,
    mark: usize,
    last_mark: usize,
    /// At a code that no lookup has.
    is_stuck: bool,
}

impl Found {
    /// The whole blocks of a run.
    pub fn blocks(&self, run: usize) -> &[Block] {
        &self.blocks[self.of_runs[run].clone()]
    }

    /// Those from the block `first` on, as far as they are free of flaws.
    pub fn sound_blocks(&self, run: usize, first: usize) -> &[Block] {
        let (start, end) = (self.of_runs[run].start + first, self.of_runs[run].end);
        let flaw = self.flaws.get(self.flaws.partition_point(|&flaw| flaw < start));
        &self.blocks[start..flaw.map_or(end, |&flaw| flaw.min(end))]
    }
}

pub(super) struct Scanner<'a> {
    pub coding: &'a Coding<'a>,
    pub steps: &'a Steps,
    pub bits: &'a Bits,
}

impl Scanner<'_> {
    pub fn scan(&self, runs: &[Run], found: &mut Found) {
        let mut room = 0;
        let mut place = |run: &Run| {
            room += run.blocks + SPARE_BLOCKS;
            room - run.blocks - SPARE_BLOCKS..room - SPARE_BLOCKS
        };
        found.of_runs.clear();
        found.of_runs.extend(runs.iter().map(&mut place));
        found.flaws.clear();
        found.blocks.resize(room.max(found.blocks.len()), Block::default());

        let mut waiting = 0..runs.len();
        let mut busy: Vec<Lane> = Vec::with_capacity(LANES);
        loop {
            busy.extract_if(.., |lane| lane.at >= lane.stop || lane.mark >= lane.last_mark)
                .for_each(|lane| self.finish(&lane, found));
            if busy.len() < LANES
                && let Some(run) = waiting.next()
            {
                let (Run { start, stop, .. }, blocks) = (runs[run], &found.of_runs[run]);
                let (at, stop) = (start as usize, stop.min(self.bits.count()) as usize);
                busy.push(Lane {
                    run,
                    at,
                    stop,
                    state: 0,
                    mark: 2 * blocks.start,
                    last_mark: 2 * blocks.end,
                    is_stuck: false,
                });
                continue;
            }
            if busy.is_empty() {
                return found.flaws.sort_unstable();
            }
            // A lane with no run repeats another's work, which costs little more than waiting.
            let mut lanes: [Lane; LANES] = std::array::from_fn(|lane| busy[lane % busy.len()]);
            vectorised(
                #[inline(always)]
                // SAFETY: no lane is over, and each was given spare blocks above.
                || unsafe { self.advance(&mut lanes, bytemuck::cast_slice_mut(&mut found.blocks)) },
            );
            for (busy, lane) in busy.iter_mut().zip(lanes) {
                *busy = lane;
                if lane.is_stuck {
                    self.step_slowly(busy, found);
                }
            }
        }
    }

    fn finish(&self, lane: &Lane, found: &mut Found) {
        let blocks = &mut found.of_runs[lane.run];
        let settled = (lane.mark + usize::from(self.steps.states[lane.state].marks)) / 2;
        let passed = &found.blocks[blocks.start..blocks.end.min(settled)];
        // The padding reads as codes too.
        blocks.end =
            blocks.start + passed.iter().rposition(|block| block.end <= self.bits.count()).map_or(0, |last| last + 1);
    }

    /// Goes on until some lane is over or stuck. A step has no branch: it writes its position to the next two marks, and
    /// the state says when to leave them.
    ///
    /// # Safety
    /// No lane may be over. Their `stop` must be within the bits, and `marks` must have spare blocks after `last_mark`.
    #[inline(always)]
    unsafe fn advance(&self, lanes: &mut [Lane; LANES], marks: &mut [u32]) {
        let (bytes, lookups, states) = (self.bits.padded(), &self.steps.lookups[..], &self.steps.states[..]);
        let marks = marks.as_mut_ptr_range();
        let (mut at, mut state) = (lanes.map(|lane| lane.at), lanes.map(|lane| lane.state));
        let mut mark = lanes.map(|lane| marks.start.wrapping_add(lane.mark));
        let mut stops = false;
        while !stops {
            for _ in 0..BURST {
                for lane in 0..LANES {
                    // SAFETY: a burst starts within the bits and the run's blocks, and can pass neither the padding nor
                    // the spare ones. Each state's lookup is whole, and any step from its base stays in its bank.
                    unsafe {
                        let word = bytes.get_unchecked(at[lane] / 8..).get_unchecked(..8).try_into().unwrap_unchecked();
                        let entry = u64::from_be_bytes(word) << (at[lane] % 8) >> (64 - LOOKUP_BITS);
                        let now = states.get_unchecked(state[lane]);
                        let [bits, coefficients] =
                            lookups.get_unchecked(usize::from(now.lookup) + entry as usize).to_le_bytes();
                        at[lane] += usize::from(bits);
                        state[lane] = usize::from(now.base) + usize::from(coefficients);
                        mark[lane] = mark[lane].add(now.marks.into());
                        debug_assert!(mark[lane].wrapping_add(1) < marks.end);
                        mark[lane].cast::<[u32; 2]>().write([at[lane] as u32; 2]);
                    }
                }
            }
            for (number, lane) in lanes.iter_mut().enumerate() {
                (lane.is_stuck, lane.at) = (lane.at == at[number], at[number]);
                stops |=
                    lane.is_stuck | (lane.at >= lane.stop) | (mark[number] >= marks.start.wrapping_add(lane.last_mark));
            }
        }
        for (number, lane) in lanes.iter_mut().enumerate() {
            (lane.state, lane.mark) = (state[number], (mark[number].addr() - marks.start.addr()) / size_of::<u32>());
        }
    }

    /// A run that began at a guess may meet nonsense before it falls into step, so a flaw only ends the block.
    fn step_slowly(&self, lane: &mut Lane, found: &mut Found) {
        let state = self.steps.states[lane.state];
        let start = state.start_of_code(lane.at);
        let step = state.slow_step(self.coding, self.bits.window(start as u32)).unwrap_or_else(|| {
            found.flaws.push(lane.mark / 2);
            step(LONGEST_CODE, COEFFICIENTS)
        });
        (lane.at, lane.state) = (start + usize::from(step & 0xff), usize::from(state.base + (step >> 8)));
        bytemuck::cast_slice_mut(&mut found.blocks)[lane.mark..][..2].fill(lane.at as u32);
    }
}
