//! What a process has read and opened, shared between libraries that each hold a copy of this crate.
//!
//! The Python module and the DuckDB extension are two such libraries. Once one has joined the other's ledger,
//! `io_stats` counts for both, and a reference from either can be read by the other, with the same credentials.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::Location;

#[repr(C)]
pub(crate) struct Counters {
    pub blobs: AtomicU64,
    pub blob_bytes: AtomicU64,
    pub requests: AtomicU64,
    pub bytes: AtomicU64,
}

static COUNTERS: Counters = Counters {
    blobs: AtomicU64::new(0),
    blob_bytes: AtomicU64::new(0),
    requests: AtomicU64::new(0),
    bytes: AtomicU64::new(0),
};

/// Every dataset that this library has opened, by its shown path. A forked child keeps its parent's.
static OPENED: Mutex<BTreeMap<String, Location>> = Mutex::new(BTreeMap::new());

type Reply = unsafe extern "C" fn(*mut c_void, Text<'_>);

/// Both libraries come from one build, so they agree on this layout.
#[repr(C)]
pub struct Ledger {
    counters: &'static Counters,
    note_opened: unsafe extern "C" fn(Text<'_>),
    describe_opened: unsafe extern "C" fn(Text<'_>, Reply, *mut c_void),
}

static OWN: Ledger = Ledger { counters: &COUNTERS, note_opened: note_described, describe_opened };
static JOINED: OnceLock<&'static Ledger> = OnceLock::new();

/// This library's ledger, for another to join.
#[unsafe(no_mangle)]
pub extern "C" fn ferrosql_ledger() -> &'static Ledger {
    &OWN
}

/// From now on, this library writes to `ledger`. Only the first call counts.
#[unsafe(no_mangle)]
pub extern "C" fn ferrosql_join_ledger(ledger: &'static Ledger) {
    if !std::ptr::eq(ledger, &OWN) {
        JOINED.get_or_init(|| ledger);
    }
}

pub(crate) fn counters() -> &'static Counters {
    JOINED.get().map_or(&COUNTERS, |other| other.counters)
}

fn own_roots() -> MutexGuard<'static, BTreeMap<String, Location>> {
    OPENED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn opened_roots() -> Vec<String> {
    own_roots().keys().cloned().collect()
}

pub(crate) fn opened(root: &str) -> Option<Location> {
    let own = own_roots().get(root).cloned();
    match JOINED.get() {
        Some(other) => other.opened(root, own),
        None => own,
    }
}

pub(crate) fn note_opened(root: &Location) {
    JOINED.get().inspect(|other| other.note_opened(root));
    own_roots().insert(root.to_string(), root.clone());
}

impl Ledger {
    fn note_opened(&self, root: &Location) {
        // SAFETY: the function comes from the same build.
        unsafe { (self.note_opened)(Text::of(&describe(root))) }
    }

    /// The dataset as it was last opened by either library. `own` is how this one last opened it.
    fn opened(&self, root: &str, own: Option<Location>) -> Option<Location> {
        unsafe extern "C" fn keep(target: *mut c_void, description: Text<'_>) {
            // SAFETY: it is the string below.
            unsafe { (*target.cast::<String>()).push_str(description.as_str()) };
        }
        let mut description = String::new();
        // SAFETY: the function comes from the same build, and is done with the string when it returns.
        unsafe { (self.describe_opened)(Text::of(root), keep, (&raw mut description).cast()) };
        own.filter(|own| description.is_empty() || describe(own) == description).or_else(|| described(&description))
    }
}

/// A `str` that one library lends to the other.
#[repr(C)]
#[derive(Clone, Copy)]
struct Text<'a>(*const u8, usize, PhantomData<&'a str>);

impl<'a> Text<'a> {
    fn of(text: &'a str) -> Self {
        Self(text.as_ptr(), text.len(), PhantomData)
    }

    fn as_str(self) -> &'a str {
        // SAFETY: `of` made it.
        unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(self.0, self.1)) }
    }
}

/// It holds the credentials. Each library makes its own client of them, because each has its own runtime.
fn describe(root: &Location) -> String {
    format!("{}\0{}", root.store_recipe(), root.path_in_store())
}

fn described(description: &str) -> Option<Location> {
    let (recipe, path) = description.split_once('\0')?;
    Location::of_recipe(recipe).and_then(|store| store.resolve(path)).ok()
}

extern "C" fn note_described(description: Text<'_>) {
    described(description.as_str()).iter().for_each(note_opened);
}

unsafe extern "C" fn describe_opened(root: Text<'_>, reply: Reply, target: *mut c_void) {
    if let Some(root) = opened(root.as_str()) {
        // SAFETY: the caller gave the two together.
        unsafe { reply(target, Text::of(&describe(&root))) };
    }
}
