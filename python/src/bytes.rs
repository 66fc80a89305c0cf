//! Undecoded blobs are read straight into `bytes` objects, on the loader's threads.

use std::sync::Mutex;

use ferrosql_dataset::{Error, ErrorKind, Result};
use ferrosql_loader::BlobList;
use pyo3::ffi;
use pyo3::prelude::*;

pub struct BytesList {
    pub objects: Vec<Option<Py<PyAny>>>,
    /// The address and length of each object's content.
    contents: Vec<(usize, usize)>,
}

pub fn allocate(lengths: &[Option<usize>]) -> Result<Box<dyn BlobList>> {
    let allocate_all = |py: Python<'_>| {
        let mut list = BytesList { objects: Vec::new(), contents: Vec::new() };
        for &length in lengths {
            let size = length.unwrap_or(0);
            // SAFETY: with no source, Python leaves the content for the caller to fill before anyone sees the object.
            let (object, content) = unsafe {
                let object = ffi::PyBytes_FromStringAndSize(std::ptr::null(), size as ffi::Py_ssize_t);
                let object = Bound::from_owned_ptr_or_err(py, object).ok()?;
                let content = ffi::PyBytes_AsString(object.as_ptr());
                (object, content)
            };
            list.objects.push(length.map(|_| object.unbind()));
            list.contents.push((content.expose_provenance(), size));
        }
        Some(Box::new(list) as Box<dyn BlobList>)
    };
    let list = Python::attach(allocate_all);
    list.ok_or_else(|| Error::new(ErrorKind::MemoryLimit, "there is no memory left for a batch's blobs"))
}

impl BlobList for BytesList {
    fn buffers(&mut self) -> Vec<&mut [u8]> {
        // SAFETY: the list alone holds the objects. Python shares only the empty one, of which nothing is lent.
        let lend = |&(address, length)| unsafe {
            std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address), length)
        };
        self.contents.iter().map(lend).collect()
    }

    fn bytes(&self) -> usize {
        self.contents.iter().map(|(_, length)| length).sum()
    }

    fn retain(&mut self, kept: &[bool]) {
        let (mut for_objects, mut for_contents) = (kept.iter(), kept.iter());
        self.objects.retain(|_| for_objects.next() == Some(&true));
        self.contents.retain(|_| for_contents.next() == Some(&true));
    }
}

/// Holds on to the blob that lies highest in glibc's heap. Otherwise the heap shrinks whenever the topmost batch is
/// freed, and to fault its pages in again takes longer than to fill them.
#[derive(Default)]
pub struct HeapAnchor(Mutex<Option<Py<PyAny>>>);

impl HeapAnchor {
    pub fn raise(&self, py: Python<'_>, list: &BytesList) {
        let (address, end) = (|object: &Py<PyAny>| object.as_ptr().addr(), heap_end());
        let highest = list.objects.iter().flatten().filter(|blob| address(blob) < end).max_by_key(|blob| address(blob));
        if let Ok(mut anchor) = self.0.try_lock()
            && highest.map(address) > anchor.as_ref().map(address)
        {
            *anchor = highest.map(|blob| blob.clone_ref(py));
        }
    }
}

fn heap_end() -> usize {
    #[cfg(target_env = "gnu")]
    // SAFETY: with 0 it only reports.
    return unsafe { libc::sbrk(0) }.addr();
    #[cfg(not(target_env = "gnu"))]
    0
}
