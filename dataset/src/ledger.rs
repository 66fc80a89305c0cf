//! What a process has read and opened, shared between libraries that each hold a copy of this crate.
//!
//! The Python module and the DuckDB extension are two such libraries. Once one has joined the other's ledger,
//! `io_stats` counts for both, and a reference from either can be read by the other.

use std::sync::OnceLock;

use crate::io_stats::{self, Counters};
use crate::{Location, access};

/// Both libraries come from one build, so they agree on this layout.
#[repr(C)]
pub struct Ledger {
    pub(crate) counters: &'static Counters,
    note_opened: unsafe extern "C" fn(*const u8, usize),
    has_opened: unsafe extern "C" fn(*const u8, usize) -> bool,
}

static OWN: Ledger = Ledger { counters: &io_stats::OWN, note_opened, has_opened };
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

pub(crate) fn joined() -> Option<&'static Ledger> {
    JOINED.get().copied()
}

impl Ledger {
    pub(crate) fn note_opened(&self, root: &str) {
        // SAFETY: the pointer and the length are those of a `str`.
        unsafe { (self.note_opened)(root.as_ptr(), root.len()) }
    }

    pub(crate) fn has_opened(&self, root: &str) -> bool {
        // SAFETY: as above.
        unsafe { (self.has_opened)(root.as_ptr(), root.len()) }
    }
}

unsafe extern "C" fn note_opened(text: *const u8, length: usize) {
    // SAFETY: only `Ledger::note_opened` calls this.
    let root = unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(text, length)) };
    if let Ok(root) = Location::parse(root) {
        access::note_opened(&root);
    }
}

unsafe extern "C" fn has_opened(text: *const u8, length: usize) -> bool {
    // SAFETY: only `Ledger::has_opened` calls this.
    access::opened(unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(text, length)) }).is_some()
}
