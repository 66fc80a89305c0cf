//! Finds the blocks of a scan from its start, with nothing known of it.
//!
//! Huffman codes resynchronise: a run that starts at any bit soon falls into step with the true one. So all runs but
//! the first start at a guess, and each counts from the first unit that ends where a true unit ends.

use super::lanes::{Block, Found, LANES, Run, Scanner};

/// Keeps what the runs write in the processor's cache.
const MOST_BLOCKS_A_RUN: usize = 8192;
/// Shorter runs would spend much of their way falling into step.
const LEAST_BLOCKS_A_RUN: usize = 256;
/// How far a run goes into the next one, which has usually fallen into step by then.
const OVERLAP_UNITS: usize = 12;

pub(super) struct Survey<'a> {
    pub scanner: &'a Scanner<'a>,
    pub guessed: &'a mut Found,
    pub bridged: &'a mut Found,
    /// Always whole units.
    pub blocks: &'a mut Vec<Block>,
    /// In blocks.
    pub wanted: usize,
}

impl Survey<'_> {
    /// Finds the wanted blocks, or as many as there are before a flaw or the end of the bits.
    pub fn run(mut self) {
        self.blocks.clear();
        while self.blocks.len() < self.wanted && self.round(self.wanted - self.blocks.len()).is_some() {}
        self.blocks.truncate(self.wanted);
    }

    fn unit(&self) -> usize {
        self.scanner.coding.unit_blocks.len()
    }

    fn end(&self) -> u32 {
        self.blocks.last().map_or(0, |block| block.end)
    }

    /// `None` if the survey can go no further.
    fn round(&mut self, wanted: usize) -> Option<()> {
        let (unit, start, count) = (self.unit(), self.end(), self.scanner.bits.count());
        let blocks_left = self.scanner.coding.blocks() - self.blocks.len();
        let bits_of =
            |blocks: usize| (u64::from(count - start) * blocks.min(blocks_left) as u64 / blocks_left as u64) as u32;
        let lanes = (wanted / LEAST_BLOCKS_A_RUN).clamp(1, LANES);
        let blocks = wanted.div_ceil(lanes).min(MOST_BLOCKS_A_RUN);
        let (length, overlap) = (bits_of(blocks), bits_of(OVERLAP_UNITS * unit));
        let run = |lane: u32| Run {
            start: start + lane * length,
            stop: start + (lane + 1) * length + overlap,
            blocks: 3 * blocks,
        };
        let runs: Vec<Run> = (0..lanes as u32).map(run).collect();
        self.scanner.scan(&runs, self.guessed);
        for (number, run) in runs.iter().enumerate() {
            self.join(number, run.start)?;
        }
        if self.end() == start { self.bridge(1) } else { Some(()) }
    }

    /// Takes over a run's blocks from where it is in step, if it ever is.
    fn join(&mut self, run: usize, start: u32) -> Option<()> {
        let (unit, mut bridge) = (self.unit(), 2);
        loop {
            let (end, blocks) = (self.end(), self.guessed.blocks(run));
            let passed = blocks.partition_point(|block| block.end <= end);
            if passed == blocks.len() || self.blocks.len() >= self.wanted {
                return Some(());
            }
            if passed.is_multiple_of(unit) && blocks[..passed].last().map_or(start, |block| block.end) == end {
                let sound = self.guessed.sound_blocks(run, passed);
                self.blocks.extend_from_slice(&sound[..sound.len() / unit * unit]);
                return Some(());
            }
            self.bridge(bridge)?;
            bridge = (bridge + bridge / 2).min(MOST_BLOCKS_A_RUN);
        }
    }

    /// Goes on alone for a few units.
    fn bridge(&mut self, units: usize) -> Option<()> {
        let unit = self.unit();
        self.scanner.scan(&[Run::of_blocks(self.end(), units * unit)], self.bridged);
        let sound = self.bridged.sound_blocks(0, 0);
        self.blocks.extend_from_slice(&sound[..sound.len() / unit * unit]);
        (sound.len() >= unit).then_some(())
    }
}
