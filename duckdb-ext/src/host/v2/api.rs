//! Errors, handles and vectors in the v2 API.

use std::ptr::null_mut;

use ferrosql_dataset::{Error, ErrorKind, Result};
use libduckdb_sys::v2::*;

use crate::host::vector::{Arena, RawString, Vector};

/// Calls an API function, adding the error slot, and gives a `Result`. With `=> _`, also adds the function's
/// out-parameter, and gives its value.
///
/// Every handle passed must be live, and every pointer good for the call.
macro_rules! duck {
    ($function:ident($($argument:expr),*)) => {{
        let mut error = std::ptr::null_mut();
        // SAFETY: the rule above.
        let status = unsafe { $function($($argument,)* &mut error) };
        $crate::host::v2::api::outcome(status, error)
    }};
    ($function:ident($($argument:expr),*) => _) => {{
        let mut out = std::mem::MaybeUninit::zeroed();
        // SAFETY: a call that succeeds has set its out-parameter.
        duck!($function($($argument,)* out.as_mut_ptr())).map(|()| unsafe { out.assume_init() })
    }};
}
pub(super) use duck;

pub(super) fn outcome(status: DUCKDB_V2_ERROR, mut error: duckdb_v2_error_info_handle) -> Result<()> {
    if status == DUCKDB_V2_ERROR::DUCKDB_V2_ERROR_NONE {
        return Ok(());
    }
    let mut message = duckdb_v2_str::default();
    // SAFETY: the failed call gave us `error`, and its text is copied before it is destroyed. Null is accepted.
    let message = unsafe {
        duckdb_v2_error_info_get_text(error, &mut message);
        let message = owned_text(message);
        duckdb_v2_error_info_destroy(&mut error);
        message
    };
    Err(Error::new(ErrorKind::Internal, format_args!("DuckDB: {message}")))
}

/// Runs a callback's work, and hands its error or panic to DuckDB.
pub(super) fn report(slot: *mut duckdb_v2_error_info_handle, work: impl FnOnce() -> Result<()>) {
    let Err(error) = Error::catching(work) else { return };
    // "Invalid input" and its like, from a function that is marked infallible, would invalidate the whole database.
    let code = match error.kind() {
        ErrorKind::Access => DUCKDB_V2_ERROR::DUCKDB_V2_ERROR_CONFIGURATION_PERMISSION,
        // Only functions that may fail give this, and TRY catches it.
        ErrorKind::Decode => DUCKDB_V2_ERROR::DUCKDB_V2_ERROR_INPUT_INVALID,
        ErrorKind::Interrupted => DUCKDB_V2_ERROR::DUCKDB_V2_ERROR_RUNTIME_INTERRUPT,
        _ => DUCKDB_V2_ERROR::DUCKDB_V2_ERROR_IO_GENERAL,
    };
    // SAFETY: DuckDB gives every callback a live slot.
    unsafe {
        duckdb_v2_error_info_set_code(*slot, code);
        duckdb_v2_error_info_set_text(*slot, &text(&error.to_string()));
    }
}

pub(super) fn text(text: &str) -> duckdb_v2_str {
    text.into()
}

/// # Safety
/// `text` must be null or live.
pub(super) unsafe fn owned_text(text: duckdb_v2_str) -> String {
    if text.ptr.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text.ptr.cast(), text.len as usize) }).into_owned()
}

pub(super) fn printed(value: duckdb_v2_value_handle) -> Result<String> {
    let length = duck!(duckdb_v2_value_to_string(value, null_mut(), 0) => _)?;
    let mut bytes = vec![0u8; length as usize + 1];
    duck!(duckdb_v2_value_to_string(value, bytes.as_mut_ptr().cast(), length + 1) => _)?;
    Ok(String::from_utf8_lossy(&bytes[..length as usize]).into_owned())
}

/// A handle, with the function that destroys it.
pub(super) struct Owned<H>(pub H, pub unsafe extern "C" fn(*mut H) -> DUCKDB_V2_ERROR);

impl<H> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: we own the handle.
        unsafe { (self.1)(&mut self.0) };
    }
}

/// Hands `value` to DuckDB, which drops it.
pub(super) fn opaque<T>(value: T) -> duckdb_v2_opaque {
    unsafe extern "C" fn destroy<T>(boxed: *mut std::ffi::c_void) {
        // SAFETY: it is the box below, and DuckDB calls this once.
        drop(unsafe { Box::from_raw(boxed.cast::<T>()) });
    }
    duckdb_v2_opaque { ptr: Box::into_raw(Box::new(value)).cast(), destroy: Some(destroy::<T>), equals: None }
}

pub(super) struct Lent(pub duckdb_v2_vector_handle);

// SAFETY: every pointer comes from DuckDB, and a `Lent` lives only inside a callback.
unsafe impl Vector for Lent {
    fn view(&self, rows: usize) -> Result<(*const u8, *const u64)> {
        let constant = DUCKDB_V2_VECTOR_TYPE::DUCKDB_V2_VECTOR_TYPE_CONSTANT;
        if rows > 1 || duck!(duckdb_v2_vector_get_vector_type(self.0) => _)? != constant {
            duck!(duckdb_v2_vector_flatten(self.0))?;
        }
        let view = duck!(duckdb_v2_vector_get_view(self.0) => _)?;
        Ok((view.data.cast(), view.validity))
    }

    fn field(&self, position: usize) -> Result<Self> {
        duck!(duckdb_v2_vector_get_child(self.0, position as u64) => _).map(Self)
    }

    fn items(&self) -> Result<(Self, usize)> {
        let items = self.field(0)?;
        let count = duck!(duckdb_v2_vector_get_size(items.0) => _)?;
        Ok((items, count as usize))
    }

    fn resize_items(&self, count: usize) -> Result<()> {
        let items = self.field(0)?;
        duck!(duckdb_v2_vector_set_size(items.0, count as u64))
    }

    fn values_mut(&self) -> Result<*mut u8> {
        Ok(duck!(duckdb_v2_vector_get_data_mutable(self.0) => _)?.cast())
    }

    fn validity_mut(&self) -> Result<*mut u64> {
        duck!(duckdb_v2_vector_flat_get_validity_mutable(self.0) => _)
    }

    fn set_strings<'a>(&self, strings: impl Iterator<Item = (usize, &'a [u8])>) -> Result<()> {
        let arena = self.arena()?.expect("this API has arenas");
        for (row, mut bytes) in strings {
            if bytes.len() > RawString::INLINE_BYTES {
                bytes = arena.allocate(bytes.len())?.write_copy_of_slice(bytes);
            }
            // SAFETY: the vector has this row, and longer strings have been copied to the arena.
            unsafe { arena.set(row, bytes) };
        }
        Ok(())
    }

    fn arena(&self) -> Result<Option<Arena>> {
        let arena = duck!(duckdb_v2_vector_get_arena(self.0) => _)?;
        let allocator = Box::new(move |bytes: usize| {
            let mut start = null_mut();
            duck!(duckdb_v2_arena_allocate(arena, bytes as u64, &mut start)).map(|()| start)
        });
        Ok(Some(Arena { rows: self.values_mut()?.cast(), allocator }))
    }
}
