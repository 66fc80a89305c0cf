//! Ctrl-C for work that DuckDB runs on its own threads.
//!
//! While Python's thread only waits for them, DuckDB 2.0 can leave a signal unseen for over a minute, in which a
//! `COPY` would commit. Python tells no other thread of a signal, so a handler of ours goes before its own meanwhile.

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use libc::{SIGINT, sigaction};

static PRESSES: AtomicUsize = AtomicUsize::new(0);
static PYTHONS_HANDLER: AtomicUsize = AtomicUsize::new(0);
static WATCHES: Mutex<usize> = Mutex::new(0);

/// Notices Ctrl-C on any thread, for as long as it lives.
pub struct Watch {
    earlier_presses: usize,
}

extern "C" fn count_press(signal: c_int) {
    PRESSES.fetch_add(1, SeqCst);
    // SAFETY: it was set before this handler was, to a function of this type.
    unsafe { std::mem::transmute::<usize, extern "C" fn(c_int)>(PYTHONS_HANDLER.load(SeqCst))(signal) };
}

impl Watch {
    /// For a statement of which [`super::stops_this_thread`] was true.
    pub fn start() -> Self {
        let mut watches = WATCHES.lock().unwrap_or_else(PoisonError::into_inner);
        *watches += 1;
        let (watch, is_first) = (Self { earlier_presses: PRESSES.load(SeqCst) }, *watches == 1);
        replace_handler(|action| {
            let is_plain_function = ![libc::SIG_DFL, libc::SIG_IGN, ours()].contains(&action.sa_sigaction)
                && action.sa_flags & libc::SA_SIGINFO == 0;
            (is_first && is_plain_function).then(|| {
                PYTHONS_HANDLER.store(action.sa_sigaction, SeqCst);
                ours()
            })
        });
        watch
    }

    /// A test of whether it has seen Ctrl-C.
    pub(super) fn alarm(&self) -> impl Fn() -> bool + use<> {
        let earlier_presses = self.earlier_presses;
        move || PRESSES.load(SeqCst) != earlier_presses
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watches = WATCHES.lock().unwrap_or_else(PoisonError::into_inner);
        *watches -= 1;
        replace_handler(|action| {
            (*watches == 0 && action.sa_sigaction == ours()).then(|| PYTHONS_HANDLER.load(SeqCst))
        });
    }
}

fn ours() -> usize {
    count_press as *const () as usize
}

/// Keeps the flags and the mask.
fn replace_handler(choose: impl FnOnce(&sigaction) -> Option<usize>) {
    // SAFETY: the action is the system's own, with another handler of the same type.
    unsafe {
        let mut action: sigaction = zeroed();
        if sigaction(SIGINT, null(), &mut action) == 0
            && let Some(handler) = choose(&action)
        {
            action.sa_sigaction = handler;
            sigaction(SIGINT, &action, null_mut());
        }
    }
}
