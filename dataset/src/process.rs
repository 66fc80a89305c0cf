use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

/// A static that starts afresh in a forked child, which inherits locks but not the threads that hold them.
pub struct PerProcess<T: 'static> {
    slot: AtomicPtr<(u32, OnceLock<T>)>,
    make: fn() -> T,
}

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self { slot: AtomicPtr::new(std::ptr::null_mut()), make }
    }

    pub fn get(&self) -> &'static T {
        let process = std::process::id();
        loop {
            let seen = self.slot.load(Ordering::Acquire);
            // SAFETY: the slot holds null or a leaked box, which is never freed.
            if let Some((owner, value)) = unsafe { seen.as_ref() }
                && *owner == process
            {
                return value.get_or_init(self.make);
            }
            // The parent's value is leaked: dropping it could wait for threads that do not exist here.
            let fresh = Box::leak(Box::new((process, OnceLock::new())));
            let _ = self.slot.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
        }
    }
}
