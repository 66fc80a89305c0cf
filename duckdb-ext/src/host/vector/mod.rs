//! Copying between DuckDB's vectors and Arrow's arrays. Both APIs lay vectors out alike.

mod read;
mod write;

use std::mem::MaybeUninit;
use std::slice;

use ferrosql_dataset::Result;

pub(super) use self::read::read;
pub(super) use self::write::{write, write_nulls};

/// A row of a list: where its items start, and their number.
type ListEntry = [u64; 2];

/// A vector that DuckDB has lent to a callback.
///
/// # Safety
/// The pointers must be DuckDB's own, good for as long as the value lives.
pub(super) unsafe trait Vector: Sized {
    /// The values, and the mask of valid rows, which is null if all are, for the first `rows` rows.
    fn view(&self, rows: usize) -> Result<(*const u8, *const u64)>;
    /// A field of a struct, or at 0 the items of an array, which only the v2 API is asked for.
    fn field(&self, position: usize) -> Result<Self>;
    /// A list's items, and their number.
    fn items(&self) -> Result<(Self, usize)>;
    /// Makes room for this many items in a list, and keeps those that it has.
    fn resize_items(&self, count: usize) -> Result<()>;
    fn values_mut(&self) -> Result<*mut u8>;
    fn validity_mut(&self) -> Result<*mut u64>;
    fn set_strings<'a>(&self, strings: impl Iterator<Item = (usize, &'a [u8])>) -> Result<()>;

    /// For a vector of blobs. The stable API has none.
    fn arena(&self) -> Result<Option<Arena>> {
        Ok(None)
    }
}

/// The memory that lives as long as a vector's strings.
pub(super) struct Arena {
    pub rows: *mut RawString,
    pub allocator: Box<dyn Fn(usize) -> Result<*mut u8>>,
}

impl Arena {
    #[expect(clippy::mut_from_ref, reason = "each call gives new memory")]
    pub fn allocate(&self, bytes: usize) -> Result<&mut [MaybeUninit<u8>]> {
        // SAFETY: DuckDB has just given us that many bytes.
        Ok(unsafe { slice::from_raw_parts_mut((self.allocator)(bytes.max(1))?.cast(), bytes) })
    }

    /// # Safety
    /// The vector must have this row, and `bytes` must be from this arena, unless they are short enough to be inline.
    pub unsafe fn set(&self, row: usize, bytes: &[u8]) {
        let mut raw = RawString { length: bytes.len() as u32, bytes: [0; RawString::INLINE_BYTES] };
        if let Some(inline) = raw.bytes.get_mut(..bytes.len()) {
            inline.copy_from_slice(bytes);
        } else {
            let (prefix, pointer) = raw.bytes.split_at_mut(RawString::PREFIX_BYTES);
            prefix.copy_from_slice(&bytes[..RawString::PREFIX_BYTES]);
            pointer.copy_from_slice(&(bytes.as_ptr() as usize).to_ne_bytes());
        }
        // SAFETY: the caller's promise.
        unsafe { self.rows.add(row).write(raw) };
    }
}

/// How DuckDB holds a string or a blob: its length, then either its bytes, or four of them and a pointer to all.
#[repr(C, align(8))]
pub(super) struct RawString {
    pub length: u32,
    pub bytes: [u8; Self::INLINE_BYTES],
}

impl RawString {
    pub const INLINE_BYTES: usize = 12;
    pub const PREFIX_BYTES: usize = 4;

    /// # Safety
    /// It must be a valid row of a live vector.
    unsafe fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length as usize).unwrap_or_else(|| {
            // SAFETY: a string too long to be inline has a pointer after its prefix.
            unsafe {
                let start = self.bytes.as_ptr().add(Self::PREFIX_BYTES).cast::<*const u8>().read();
                slice::from_raw_parts(start, self.length as usize)
            }
        })
    }
}
