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
    /// The largest batch so far.
    largest: Option<usize>,
    /// Whether batches wait for room. Their drafts hold no blobs, so those run further ahead.
    has_drafts: bool,
}

impl Queue {
    pub fn new(steps: StepBy<Range<u64>>, at_once: usize) -> Self {
        Self { unstarted: steps, slots: VecDeque::new(), at_once, largest: None, has_drafts: false }
    }

    pub fn is_finished(&self) -> bool {
        self.slots.is_empty() && self.unstarted.size_hint().0 == 0
    }

    /// A step that the caller must now start, if there is room for one.
    pub fn start_next(&mut self) -> Option<u64> {
        let least = LEAST_AHEAD.max(self.at_once) * if self.has_drafts { 2 } else { 1 };
        let has_room = |largest: usize| {
            let running = self.slots.iter().filter(|slot| matches!(slot.state, State::Running)).count();
            let held: usize = self.slots.iter().map(|slot| slot.bytes).sum();
            self.slots.len() < MOST_AHEAD && running < least && held + (running + 1) * largest <= MOST_BYTES
        };
        if self.slots.len() >= least && !self.largest.is_some_and(has_room) {
            return None;
        }
        let step = self.unstarted.next()?;
        self.slots.push_back(Slot { step, state: State::Running, bytes: 0 });
        Some(step)
    }

    fn set(&mut self, step: u64, state: State, bytes: usize) {
        self.largest = self.largest.max(Some(bytes));
        if let Some(slot) = self.slots.iter_mut().find(|slot| slot.step == step) {
            *slot = Slot { step, state, bytes };
        }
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
        let mut held = 0usize;
        let is_within_bounds = |(at, slot): &(usize, &Slot)| {
            held = held.saturating_add(slot.bytes);
            *at < LEAST_AHEAD.max(self.at_once) || held <= MOST_BYTES
        };
        let mut due = self.slots.iter().enumerate().take_while(is_within_bounds);
        due.position(|(_, slot)| matches!(slot.state, State::Drafted(_)))
    }

    /// A draft that the caller must now give room and send on.
    pub fn take_draft(&mut self) -> Option<(u64, Draft)> {
        let at = self.due_draft()?;
        let slot = &mut self.slots[at];
        let State::Drafted(draft) = std::mem::replace(&mut slot.state, State::Running) else { return None };
        Some((slot.step, draft))
    }

    pub fn take_done(&mut self) -> Option<Result<Delivery>> {
        let slot = self.slots.pop_front_if(|slot| matches!(slot.state, State::Done(_)))?;
        if let State::Done(outcome) = slot.state { Some(outcome) } else { None }
    }

    /// Whether the taker has something to do.
    pub fn needs_taker(&self) -> bool {
        self.slots.front().is_none_or(|slot| matches!(slot.state, State::Done(_))) || self.due_draft().is_some()
    }
}
