use std::fs::{File, TryLockError};
use std::io;

/// A lock on a file or a folder, which ends with its process, however that ends.
pub(crate) struct FileLock(File);

impl FileLock {
    pub fn wait_for(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }

    pub fn if_free(file: File) -> Result<Self, TryLockError> {
        file.try_lock().map(|()| Self(file))
    }

    /// Any number of processes can hold this at once.
    pub fn shared(file: File) -> io::Result<Self> {
        file.lock_shared().map(|()| Self(file))
    }

    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough where a forked child has the descriptor too.
        let _ = self.0.unlock();
    }
}
