//! Connections, types and vectors in the stable API.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::ptr::null_mut;
use std::sync::OnceLock;

use arrow::datatypes::DataType;
use ferrosql_dataset::{Error, ErrorKind, Result};
use libduckdb_sys::v1::*;

use crate::host::vector::Vector;

const VERSION: &CStr = c"v1.2.0";
/// The release in which they became stable, and so got their fixed place in the table.
const COPY_FUNCTIONS_SINCE: [u32; 3] = [1, 5, 6];

/// `duckdb_vector_assign_string_element_len`, which throws at DuckDB's memory limit. The bindings forbid that.
type AssignString = unsafe extern "C-unwind" fn(duckdb_vector, idx_t, *const c_char, idx_t);
static ASSIGN_STRING: OnceLock<Option<AssignString>> = OnceLock::new();

pub(super) struct Api {
    pub has_copy_functions: bool,
}

/// Loads the API's functions. If it returns `None`, DuckDB has refused the version, and reports that itself.
///
/// # Safety
/// The arguments must be those of the entry point.
pub(super) unsafe fn load(info: duckdb_extension_info, access: &duckdb_extension_access) -> Option<Api> {
    unsafe extern "C" fn hand_back(table: duckdb_extension_info, _: *const c_char) -> *const c_void {
        table.cast()
    }
    // The bindings read a later release's longer table, so they get a copy of this version's part, padded with nulls.
    let mut table = MaybeUninit::<duckdb_ext_api_v1>::zeroed();
    // SAFETY: every release's table starts with that part.
    unsafe {
        let given = access.get_api.map(|get| get(info, VERSION.as_ptr())).filter(|given| !given.is_null())?;
        let copy = |table: &mut MaybeUninit<duckdb_ext_api_v1>, bytes| {
            table.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(given.cast(), bytes);
        };
        copy(&mut table, offset_of!(duckdb_ext_api_v1, duckdb_create_instance_cache));
        let release = CStr::from_ptr(table.assume_init_ref().duckdb_library_version?()).to_string_lossy();
        let numbers = release.trim_start_matches('v').split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
        let has_copy_functions = numbers.ge(COPY_FUNCTIONS_SINCE);
        if has_copy_functions {
            copy(&mut table, offset_of!(duckdb_ext_api_v1, duckdb_copy_function_set_finalize));
        }
        let assign = table.assume_init_ref().duckdb_vector_assign_string_element_len;
        ASSIGN_STRING
            .get_or_init(|| assign.map(|assign| std::mem::transmute::<*const (), AssignString>(assign as *const ())));
        let access = duckdb_extension_access { get_api: Some(hand_back), ..*access };
        (duckdb_rs_extension_api_init(table.as_mut_ptr().cast(), &access, "") == Ok(true))
            .then_some(Api { has_copy_functions })
    }
}

pub(super) fn c_text(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).expect("it has no NUL left")
}

pub(super) unsafe extern "C" fn destroy<T>(boxed: *mut c_void) {
    // SAFETY: DuckDB was given this box with this function, and calls it once.
    drop(unsafe { Box::from_raw(boxed.cast::<T>()) });
}

pub(super) fn refusal(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, format_args!("DuckDB: {what}"))
}

/// It must not outlive loading, because it would keep the database open for ever.
pub(super) struct Connection(pub duckdb_connection);

impl Connection {
    /// # Safety
    /// `database` must be live.
    pub unsafe fn open(database: duckdb_database) -> Result<Self> {
        let mut connection = Self(null_mut());
        // SAFETY: the caller's promise.
        let state = unsafe { duckdb_connect(database, &mut connection.0) };
        if state == DuckDBSuccess { Ok(connection) } else { Err(refusal("it gave no connection")) }
    }

    /// Runs a statement, and tells whether it gave any row.
    pub fn run(&self, statement: &str) -> Result<bool> {
        let mut result = MaybeUninit::<duckdb_result>::zeroed();
        // SAFETY: the connection is live, and `duckdb_query` sets the result whether it fails or not.
        unsafe {
            let state = duckdb_query(self.0, c_text(statement).as_ptr(), result.as_mut_ptr());
            let mut result = result.assume_init();
            let outcome = if state == DuckDBSuccess {
                let mut chunk = duckdb_fetch_chunk(result);
                let has_rows = !chunk.is_null();
                duckdb_destroy_data_chunk(&mut chunk);
                Ok(has_rows)
            } else {
                Err(refusal(CStr::from_ptr(duckdb_result_error(&mut result)).to_string_lossy()))
            };
            duckdb_destroy_result(&mut result);
            outcome
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: we own it.
        unsafe { duckdb_disconnect(&mut self.0) }
    }
}

pub(super) struct LogicalType(pub duckdb_logical_type);

impl LogicalType {
    /// `Null` gives `ANY`.
    pub fn of(data_type: &DataType) -> Self {
        let id = match data_type {
            DataType::Null => DUCKDB_TYPE_DUCKDB_TYPE_ANY,
            DataType::Boolean => DUCKDB_TYPE_DUCKDB_TYPE_BOOLEAN,
            DataType::Int8 => DUCKDB_TYPE_DUCKDB_TYPE_TINYINT,
            DataType::Int16 => DUCKDB_TYPE_DUCKDB_TYPE_SMALLINT,
            DataType::Int32 => DUCKDB_TYPE_DUCKDB_TYPE_INTEGER,
            DataType::Int64 => DUCKDB_TYPE_DUCKDB_TYPE_BIGINT,
            DataType::UInt8 => DUCKDB_TYPE_DUCKDB_TYPE_UTINYINT,
            DataType::UInt16 => DUCKDB_TYPE_DUCKDB_TYPE_USMALLINT,
            DataType::UInt32 => DUCKDB_TYPE_DUCKDB_TYPE_UINTEGER,
            DataType::UInt64 => DUCKDB_TYPE_DUCKDB_TYPE_UBIGINT,
            DataType::Float32 => DUCKDB_TYPE_DUCKDB_TYPE_FLOAT,
            DataType::Float64 => DUCKDB_TYPE_DUCKDB_TYPE_DOUBLE,
            DataType::Utf8 => DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR,
            DataType::LargeBinary | DataType::BinaryView => DUCKDB_TYPE_DUCKDB_TYPE_BLOB,
            DataType::List(item) | DataType::LargeListView(item) => {
                // SAFETY: the item's type lives until the end of the statement.
                return Self(unsafe { duckdb_create_list_type(Self::of(item.data_type()).0) });
            }
            DataType::Struct(fields) => {
                let members: Vec<_> = fields.iter().map(|of| (c_text(of.name()), Self::of(of.data_type()))).collect();
                let (mut names, mut types): (Vec<_>, Vec<_>) =
                    members.iter().map(|(name, of)| (name.as_ptr(), of.0)).unzip();
                // SAFETY: `members` outlives the call.
                return Self(unsafe {
                    duckdb_create_struct_type(types.as_mut_ptr(), names.as_mut_ptr(), names.len() as u64)
                });
            }
            other => unreachable!("no function has the type {other}"),
        };
        // SAFETY: each of these ids is a whole type.
        Self(unsafe { duckdb_create_logical_type(id) })
    }
}

impl Drop for LogicalType {
    fn drop(&mut self) {
        // SAFETY: we own it.
        unsafe { duckdb_destroy_logical_type(&mut self.0) }
    }
}

/// This API flattens a function's arguments itself.
pub(super) struct Lent(pub duckdb_vector);

// SAFETY: every pointer comes from DuckDB, and a `Lent` lives only inside a callback.
unsafe impl Vector for Lent {
    fn view(&self, _: usize) -> Result<(*const u8, *const u64)> {
        // SAFETY: the vector is live.
        Ok(unsafe { (duckdb_vector_get_data(self.0).cast(), duckdb_vector_get_validity(self.0)) })
    }

    fn field(&self, position: usize) -> Result<Self> {
        // SAFETY: it is a struct with this field.
        Ok(Self(unsafe { duckdb_struct_vector_get_child(self.0, position as u64) }))
    }

    fn items(&self) -> Result<(Self, usize)> {
        // SAFETY: it is a list.
        Ok(unsafe { (Self(duckdb_list_vector_get_child(self.0)), duckdb_list_vector_get_size(self.0) as usize) })
    }

    fn resize_items(&self, count: usize) -> Result<()> {
        // SAFETY: it is a list.
        let states =
            unsafe { [duckdb_list_vector_reserve, duckdb_list_vector_set_size].map(|call| call(self.0, count as u64)) };
        if states == [DuckDBSuccess; 2] { Ok(()) } else { Err(refusal("it has no room for a list")) }
    }

    fn values_mut(&self) -> Result<*mut u8> {
        Ok(self.view(0)?.0.cast_mut())
    }

    fn validity_mut(&self) -> Result<*mut u64> {
        // SAFETY: the vector is live.
        unsafe { duckdb_vector_ensure_validity_writable(self.0) };
        Ok(self.view(0)?.1.cast_mut())
    }

    fn set_strings<'a>(&self, strings: impl Iterator<Item = (usize, &'a [u8])>) -> Result<()> {
        let assign = ASSIGN_STRING.get().copied().flatten().ok_or_else(|| refusal("its API lacks a function"))?;
        for (row, bytes) in strings {
            // SAFETY: the vector has this row, and DuckDB copies the bytes.
            unsafe { assign(self.0, row as u64, bytes.as_ptr().cast(), bytes.len() as u64) };
        }
        Ok(())
    }
}
