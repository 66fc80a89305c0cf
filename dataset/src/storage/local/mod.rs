//! An open file on the local disk, read by position.

#[cfg(target_os = "linux")]
mod guarded;
#[cfg(target_os = "linux")]
mod resident;

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::AsRawFd;

use crate::{Error, Result};

/// The most buffers that one `preadv` takes on Linux and macOS.
const MAX_BUFFERS: usize = 1024;

#[derive(Debug)]
pub(super) struct LocalFile {
    pub file: File,
    #[cfg(target_os = "linux")]
    resident: resident::Resident,
}

impl LocalFile {
    pub fn new(file: File) -> Self {
        Self {
            file,
            #[cfg(target_os = "linux")]
            resident: resident::Resident::new(),
        }
    }

    /// Fills `buffers`, which have `length` bytes together, from the bytes that start at `offset`.
    pub fn read_into(&self, mut offset: u64, length: u64, mut buffers: &mut [IoSliceMut<'_>]) -> Result<()> {
        #[cfg(target_os = "linux")]
        if self.resident.copy(&self.file, offset, length, buffers) {
            return Ok(());
        }
        let end = offset + length;
        while offset < end {
            let count = buffers.len().min(MAX_BUFFERS) as libc::c_int;
            // SAFETY: `IoSliceMut` has the layout of `iovec`, and `count` of them are borrowed mutably.
            let read = unsafe { libc::preadv(self.file.as_raw_fd(), buffers.as_ptr().cast(), count, offset as i64) };
            match read {
                0 => return Err(Error::corrupt(format_args!("it is truncated at byte {offset}"))),
                1.. => {
                    offset += read as u64;
                    IoSliceMut::advance_slices(&mut buffers, read as usize);
                }
                _ => match io::Error::last_os_error() {
                    error if error.kind() == io::ErrorKind::Interrupted => {}
                    error => return Err(error.into()),
                },
            }
        }
        Ok(())
    }
}
