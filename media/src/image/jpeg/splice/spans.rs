//! Finds where each stretch of an excerpt starts and ends, from the nearest points before.

use std::ops::Range;

use super::dc::{DcCode, Point};
use super::lanes::{Block, Found, Run, Scanner};
use super::seek::Points;

/// Units that follow each other in the file.
pub(super) struct Span<'a> {
    pub start: Point,
    pub end: Point,
    /// Those of the first unit at least. Any after them are copied uncut.
    pub blocks: &'a [Block],
}

pub(super) enum Blocks<'a> {
    /// All from the scan's start.
    Surveyed(&'a [Block]),
    ToBeFound(&'a mut Found),
}

pub(super) struct Locator<'a> {
    pub scanner: &'a Scanner<'a>,
    pub codes: &'a [DcCode],
    pub points: &'a Points,
    pub cuts_blocks: bool,
}

impl Locator<'_> {
    /// `None` if any of `stretches` is flawed or missing.
    pub fn spans<'a>(&self, stretches: &[Range<usize>], blocks: Blocks<'a>) -> Option<Vec<Span<'a>>> {
        let unit = self.scanner.coding.unit_blocks.len();
        let reaches: Vec<[Range<usize>; 2]> = stretches.iter().map(|units| self.reaches(units)).collect();
        let reaches = reaches.as_flattened().iter();
        let found: Vec<&[Block]> = match blocks {
            Blocks::Surveyed(all) => {
                reaches.map(|units| all.get(units.start * unit..units.end * unit)).collect::<Option<_>>()?
            }
            Blocks::ToBeFound(found) => {
                let run =
                    |units: &Range<usize>| Run::of_blocks(self.points.before(units.start).bit, units.len() * unit);
                let runs: Vec<Run> = reaches.map(run).collect();
                self.scanner.scan(&runs, found);
                let found = &*found;
                (0..runs.len()).map(|run| found.sound_blocks(run, 0).get(..runs[run].blocks)).collect::<Option<_>>()?
            }
        };
        stretches.iter().zip(found.as_chunks().0).map(|(units, &[head, tail])| self.span(units, head, tail)).collect()
    }

    /// The units whose blocks must be known. Uncut, a stretch is copied whole, and only its two ends matter.
    fn reaches(&self, units: &Range<usize>) -> [Range<usize>; 2] {
        let (head, tail) = (self.points.unit_before(units.start), self.points.unit_before(units.end - 1));
        if self.cuts_blocks || head == tail {
            [head..units.end, tail..tail]
        } else {
            [head..units.start + 1, tail..units.end]
        }
    }

    fn span<'a>(&self, units: &Range<usize>, head: &'a [Block], tail: &'a [Block]) -> Option<Span<'a>> {
        let (&Scanner { coding, bits, .. }, points, last) = (self.scanner, self.points, units.end - 1);
        let (unit, first) = (coding.unit_blocks.len(), points.unit_before(units.start));
        let (skipped, blocks) = head.split_at((units.start - first) * unit);
        let tail = if tail.is_empty() { &head[(points.unit_before(last) - first) * unit..] } else { tail };
        let start = points.before(units.start).after(skipped, coding, self.codes, bits);
        let end = points.before(last).after(tail, coding, self.codes, bits);
        // An interval that lacks some bits must not borrow those after its restart marker.
        let is_whole = points.after(last).is_none_or(|next| end.bit <= next.bit);
        is_whole.then_some(Span { start, end, blocks: if self.cuts_blocks { blocks } else { &blocks[..unit] } })
    }
}
