//! Drafting later steps early, where their rows are taken from files in a store and no decoder must wait for them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ferrosql_dataset::{Error, Result, runtime};

use crate::EpochOptions;
use crate::draft::Draft;
use crate::step::Picker;

const BYTES_AHEAD: u64 = 128 << 20;
const MOST_STEPS_AHEAD: u64 = 16;

type Slot = Arc<OnceLock<Mutex<Option<Result<Draft>>>>>;

pub(crate) struct DraftsAhead {
    picker: Arc<Picker>,
    steps_ahead: u64,
    /// The first step that has not been started, and those that have and were not yet asked for.
    started: Mutex<(u64, BTreeMap<u64, Slot>)>,
}

impl DraftsAhead {
    /// `None` where no row is taken from a store.
    pub fn new(picker: &Arc<Picker>) -> Option<Self> {
        let (taken, options) = (picker.feed.source.taken, picker.options);
        let step_bytes = taken.row_bytes.saturating_mul(options.schedule.batch_size).max(1);
        taken.is_remote.then(|| Self {
            picker: Arc::clone(picker),
            steps_ahead: (BYTES_AHEAD / step_bytes).min(MOST_STEPS_AHEAD),
            started: Mutex::new((options.first_step, BTreeMap::new())),
        })
    }

    /// Each step asks once.
    pub fn wait_for(&self, step: u64) -> Result<Draft> {
        let EpochOptions { schedule, stride, first_step, .. } = self.picker.options;
        // The first batch is not to queue behind the requests of later ones.
        let last = step + self.steps_ahead.min((step - first_step) / stride as u64) * stride as u64;
        let mut guard = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        let (next, started) = &mut *guard;
        while *next <= last && *next < schedule.steps() {
            started.insert(*next, self.start(*next));
            *next += stride as u64;
        }
        let slot = started.remove(&step).expect("it has been started");
        drop(guard);
        slot.wait().lock().unwrap_or_else(PoisonError::into_inner).take().expect("it is asked for once")
    }

    fn start(&self, step: u64) -> Slot {
        let (slot, picker) = (Slot::default(), Arc::clone(&self.picker));
        let own = Arc::clone(&slot);
        runtime::handle().spawn_blocking(move || {
            own.get_or_init(|| Mutex::new(Some(Error::catching(|| Draft::new(&picker.feed, picker.picks(step))))));
        });
        slot
    }
}
