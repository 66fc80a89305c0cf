//! What counts as a fault. Each kind is reported once and the search goes on. libFuzzer itself stops at a crash or a hang.

use std::alloc::{GlobalAlloc, Layout, System};
use std::backtrace::Backtrace;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ferrosql_dataset::{ErrorKind, Result};
use xxhash_rust::xxh3::xxh3_64;

/// No stated limit lets a small input ask for more at once.
const MAX_ALLOCATION_BYTES: usize = 2 << 30;

static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static IS_NEW: AtomicBool = AtomicBool::new(false);

fn note(kind: String, detail: impl std::fmt::Display) {
    if SEEN.lock().expect("nothing panics with it").insert(kind.clone()) {
        eprintln!("FINDING {kind}: {detail}");
        IS_NEW.store(true, Relaxed);
    }
}

/// A panic in our own code is a fault even if it is caught. A library's is one only if it is not.
pub fn watch() {
    std::panic::set_hook(Box::new(|panic| {
        if let Some(place) = panic.location().filter(|place| !place.file().contains("/registry/")) {
            note(format!("panic at {place}"), panic.payload_as_str().unwrap_or_default());
        }
    }));
}

/// Runs `target`, and saves an input that shows a new fault.
pub fn keep(input: &[u8], target: fn(&[u8])) {
    outcome(ferrosql_dataset::Error::catching(|| {
        target(input);
        Ok(())
    }));
    if IS_NEW.swap(false, Relaxed) {
        let name = format!("finding-{:016x}", xxh3_64(input));
        std::fs::write(&name, input).expect("the working folder is writable");
        eprintln!("FINDING saved as {name}");
    }
}

/// Any error will do but an internal one.
pub fn outcome<T>(result: Result<T>) -> Option<T> {
    if let Some(error) = result.as_ref().err().filter(|error| error.kind() == ErrorKind::Internal) {
        note(error.to_string().replace(char::is_numeric, ""), error);
    }
    result.ok()
}

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

fn note_size(bytes: usize) {
    if bytes > MAX_ALLOCATION_BYTES {
        let trace = Backtrace::force_capture().to_string();
        let callers = trace.lines().filter(|line| !line.trim_start().starts_with("at ")).take(14);
        note(format!("allocation in\n{}", Vec::from_iter(callers).join("\n")), format_args!("{bytes} bytes"));
    }
}

// SAFETY: each call goes on to the system's allocator as it came.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note_size(layout.size());
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note_size(layout.size());
        // SAFETY: as the caller promises.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        note_size(bytes);
        // SAFETY: as the caller promises.
        unsafe { System.realloc(pointer, layout, bytes) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}
