//! The batches of an epoch that have been started and not yet taken, and how many of them there may be.

use std::collections::VecDeque;
use std::iter::StepBy;
use std::ops::Range;

use ferrosql_dataset::Result;

use crate::Delivery;
use crate::draft::Draft;

/// Batches in the making or waiting to be taken, whatever their size.
pub(crate) const LEAST_AHEAD: usize = 3;
/// Small batches run further ahead, within these bounds, so that threads keep working while the taker is held up.
const MOST_AHEAD: usize = 64;
const MOST_BYTES: usize = 16 << 20;
/// Rows in the making, for each thread.
const ROWS_A_THREAD: usize = 4;
/// Many threads run further ahead still, so that they keep working while one slow row holds up its batch.
const MOST_ROWS_A_THREAD: usize = 32;
const MOST_BYTES_A_THREAD: usize = 2 << 20;

enum State {
    Running,
    /// Waits for the taker to give it room.
    Drafted(Draft),
    Done(Result<Delivery>),
}

struct Slot {
    step: u64,
    state: State,
    /// As far as they are known.
    bytes: usize,
}

pub(crate) struct Queue {
    unstarted: StepBy<Range<u64>>,
    slots: VecDeque<Slot>,
    /// How many batches it takes to keep all threads busy.
    at_once: usize,
    most_ahead: usize,
    most_bytes: usize,
    /// Of all slots.
    running: usize,
    bytes: usize,
    /// The largest batch so far.
    largest: Option<usize>,
    /// Whether batches wait for room. Their drafts hold no blobs, so those run further ahead.
    has_drafts: bool,
}

impl Queue {
    pub fn new(steps: StepBy<Range<u64>>, batch_size: usize, threads: usize) -> Self {
        Self {
            unstarted: steps,
            slots: VecDeque::new(),
            at_once: (ROWS_A_THREAD * threads).div_ceil(batch_size).max(LEAST_AHEAD),
            most_ahead: (MOST_ROWS_A_THREAD * threads / batch_size).max(MOST_AHEAD),
            most_bytes: (MOST_BYTES_A_THREAD * threads).max(MOST_BYTES),
            running: 0,
            bytes: 0,
            largest: None,
            has_drafts: false,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.slots.is_empty() && self.unstarted.size_hint().0 == 0
    }

    /// Whether a step is left, and there is room for it.
    pub fn can_start(&self) -> bool {
        let least = self.at_once * if self.has_drafts { 2 } else { 1 };
        let fits =
            |largest: usize| self.bytes.saturating_add(largest.saturating_mul(self.running + 1)) <= self.most_bytes;
        let has_room = self.slots.len() < self.most_ahead && self.largest.is_some_and(fits);
        self.unstarted.size_hint().0 > 0 && (self.slots.len() < least || has_room)
    }

    /// A step that the caller must now start.
    pub fn start_next(&mut self) -> Option<u64> {
        let step = if self.can_start() { self.unstarted.next()? } else { return None };
        self.slots.push_back(Slot { step, state: State::Running, bytes: 0 });
        self.running += 1;
        Some(step)
    }

    /// For a step that is running.
    fn set(&mut self, step: u64, state: State, bytes: usize) {
        let at = self.slots.partition_point(|slot| slot.step < step);
        let before = std::mem::replace(&mut self.slots[at], Slot { step, state, bytes });
        // A damaged index can claim any size.
        self.bytes = self.bytes.wrapping_sub(before.bytes).wrapping_add(bytes);
        (self.largest, self.running) = (self.largest.max(Some(bytes)), self.running - 1);
    }

    pub fn set_drafted(&mut self, step: u64, draft: Draft, bytes: usize) {
        self.has_drafts = true;
        self.set(step, State::Drafted(draft), bytes);
    }

    pub fn set_done(&mut self, step: u64, outcome: Result<Delivery>) {
        let bytes = outcome.iter().flat_map(|delivery| &delivery.batch).map(|(_, column)| column.bytes()).sum();
        self.set(step, State::Done(outcome), bytes);
    }

    fn due_draft(&self) -> Option<usize> {
        let mut held = self.has_drafts.then_some(0usize)?;
        let is_within_bounds = |(at, slot): &(usize, &Slot)| {
            held = held.saturating_add(slot.bytes);
            *at < self.at_once || held <= self.most_bytes
        };
        let mut due = self.slots.iter().enumerate().take_while(is_within_bounds);
        due.position(|(_, slot)| matches!(slot.state, State::Drafted(_)))
    }

    /// A draft that the caller must now give room and send on.
    pub fn take_draft(&mut self) -> Option<(u64, Draft)> {
        let at = self.due_draft()?;
        let slot = &mut self.slots[at];
        let State::Drafted(draft) = std::mem::replace(&mut slot.state, State::Running) else { return None };
        self.running += 1;
        Some((slot.step, draft))
    }

    pub fn take_done(&mut self) -> Option<Result<Delivery>> {
        let slot = self.slots.pop_front_if(|slot| matches!(slot.state, State::Done(_)))?;
        self.bytes = self.bytes.wrapping_sub(slot.bytes);
        if let State::Done(outcome) = slot.state { Some(outcome) } else { None }
    }

    /// Whether the taker has something to do.
    pub fn needs_taker(&self) -> bool {
        let has_batch = self.slots.front().is_some_and(|slot| matches!(slot.state, State::Done(_)));
        has_batch || self.is_finished() || self.due_draft().is_some()
    }
}
