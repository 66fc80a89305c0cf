//! A mapped file that can be truncated, or lose its disk, without ending the process.
//!
//! To touch such a page raises SIGBUS. During a copy, the handler marks the mapping as lost and puts zeros in its
//! place, so that the copy ends and is thrown away. Any other SIGBUS goes to whoever had the signal before.

use std::cell::Cell;
use std::fs::File;
use std::io::IoSliceMut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence, fence};
use std::{mem, ptr};

use libc::{SIGBUS, c_int, c_void, sigaction, siginfo_t};
use memmap2::{MmapOptions, MmapRaw};

thread_local!(static COPYING: Cell<*const GuardedMap> = const { Cell::new(ptr::null()) });

static EARLIER_ACTION: OnceLock<sigaction> = OnceLock::new();
static WAS_INSTALLED: AtomicBool = AtomicBool::new(false);
static IS_HANDLED: AtomicBool = AtomicBool::new(false);

#[derive(Debug)]
pub(super) struct GuardedMap {
    map: MmapRaw,
    page_bytes: u64,
    is_lost: AtomicBool,
}

impl GuardedMap {
    pub fn new(file: &File) -> Option<Self> {
        if !WAS_INSTALLED.swap(true, SeqCst) {
            install_handler();
        }
        // SAFETY: the call takes no pointer.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        Some(Self {
            map: MmapOptions::new().map_raw_read_only(file).ok()?,
            page_bytes,
            is_lost: AtomicBool::new(false),
        })
    }

    /// Whether `buffers`, of `length` bytes together, now hold the file's bytes from `offset` on.
    pub fn copy(&self, offset: u64, length: u64, buffers: &mut [IoSliceMut<'_>]) -> bool {
        // The rest of the page in which a file has been cut reads as zeros, and only the next page tells.
        let next_page = offset.saturating_add(length).checked_next_multiple_of(self.page_bytes);
        let Some(next_page) = next_page.filter(|&at| at < self.map.len() as u64) else { return false };
        if !IS_HANDLED.load(Relaxed) || self.is_lost.load(Relaxed) {
            return false;
        }
        COPYING.set(self);
        compiler_fence(SeqCst);
        // SAFETY: all that is read lies in the mapping, which the handler keeps readable. No reference to it is made.
        unsafe {
            let mut from = self.map.as_ptr().add(offset as usize);
            for buffer in buffers {
                ptr::copy_nonoverlapping(from, buffer.as_mut_ptr(), buffer.len());
                from = from.add(buffer.len());
            }
            fence(Acquire);
            self.map.as_ptr().add(next_page as usize).read_volatile();
        }
        fence(Acquire);
        compiler_fence(SeqCst);
        COPYING.set(ptr::null());
        !self.is_lost.load(Relaxed)
    }

    /// Whether a fault at `address` was in this mapping, and will not come again.
    fn recover(&self, address: *const u8) -> bool {
        let (start, length) = (self.map.as_mut_ptr(), self.map.len());
        if address.addr().wrapping_sub(start.addr()) >= length {
            return false;
        }
        self.is_lost.store(true, SeqCst);
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it replaces only this mapping, and whoever reads the zeros then sees that it is lost.
        unsafe { libc::mmap(start.cast(), length, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
    }
}

fn current_action() -> sigaction {
    // SAFETY: zeros are a valid action, which the call overwrites.
    unsafe {
        let mut action = mem::zeroed();
        sigaction(SIGBUS, ptr::null(), &mut action);
        action
    }
}

fn install_handler() {
    let mut action = *EARLIER_ACTION.get_or_init(current_action);
    (action.sa_sigaction, action.sa_flags) = (handler_address(), libc::SA_SIGINFO | libc::SA_ONSTACK);
    // SAFETY: the handler makes only calls that are safe in one.
    unsafe { sigaction(SIGBUS, &action, ptr::null_mut()) };
    check_handler();
}

/// A program may take the signal over, as Python's `faulthandler` and torch's workers do. No mapping is read then.
pub(super) fn check_handler() {
    let is_handled = WAS_INSTALLED.load(Relaxed) && current_action().sa_sigaction == handler_address();
    if IS_HANDLED.load(Relaxed) != is_handled {
        IS_HANDLED.store(is_handled, Relaxed);
    }
}

fn handler_address() -> usize {
    on_bus_error as *const () as usize
}

extern "C" fn on_bus_error(_: c_int, about: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel gives valid particulars, and `COPYING` is set only while its mapping is borrowed.
    unsafe {
        let is_fault = (*about).si_code > 0;
        if is_fault && COPYING.get().as_ref().is_some_and(|map| map.recover((*about).si_addr().cast())) {
            return;
        }
        IS_HANDLED.store(false, Relaxed);
        sigaction(SIGBUS, EARLIER_ACTION.get().map_or(ptr::null(), ptr::from_ref), ptr::null_mut());
        // A fault comes again by itself.
        if !is_fault {
            libc::raise(SIGBUS);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_copy_gives_the_bytes_of_the_file_or_declines_wherever_it_is_cut() {
        let random = &mut StdRng::seed_from_u64(3);
        let content: Vec<u8> = (0..400_000).map(|_| random.random_range(1..=255)).collect();
        for _ in 0..200 {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&content).unwrap();
            let map = GuardedMap::new(&file).unwrap();
            let (start, length) = (random.random_range(0..200_000), random.random_range(2..20_000));
            let copied = || {
                let mut bytes = vec![0; length];
                let (first, second) = bytes.split_at_mut(length / 2);
                let buffers = &mut [IoSliceMut::new(first), IoSliceMut::new(second)];
                map.copy(start as u64, length as u64, buffers).then_some(bytes)
            };
            assert_eq!(copied().as_deref(), Some(&content[start..][..length]));
            file.set_len(random.random_range(start..start + length) as u64).unwrap();
            assert_eq!((copied(), copied()), (None, None));
        }
    }
}
