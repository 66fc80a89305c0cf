//! The functions that give a table's columns by row position.
//!
//! Each takes a handle, a column, `file_index`, `file_row_number` and a spare argument, which a call never reads.
//! For a blob it is one more of the scan's columns, because DuckDB delays a projection past a top-N only if this spares
//! it a column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::{DataType, Int64Type, UInt64Type};
use ferrosql_dataset::blob::reference_type;
use ferrosql_dataset::{Error, Result, Table, convert};

use super::lists::Lists;
use super::{Function, Output};
use crate::scan::Scan;
use crate::signals;
use crate::sql::castable_text;
use crate::state::State;

/// [`Carrier::Blob`] for a column without NULLs. Told so, DuckDB reads nothing for `count(image)` or `image IS NULL`.
pub const COMPLETE_BLOB: &str = "ferrosql_complete_blob";
pub(super) const KEEPS_ROW: &str = "ferrosql_keeps_row";

/// The type in which a column's values reach DuckDB, which then casts them. The stable API fixes a function's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Blob,
    Reference,
    Boolean,
    Integer,
    Float,
    /// Lists of floats, such as embeddings. The v2 API makes them arrays, of the size that the spare argument gives.
    Singles,
    Doubles,
    Text,
}

impl Carrier {
    pub const ALL: [Self; 8] = [
        Self::Blob,
        Self::Reference,
        Self::Boolean,
        Self::Integer,
        Self::Float,
        Self::Singles,
        Self::Doubles,
        Self::Text,
    ];

    pub fn of(table: &Table, column: usize) -> Self {
        match table.schema().field(column).data_type() {
            _ if table.yields_cells(column) => Self::Blob,
            _ if table.length_column(column).is_some() => Self::Reference,
            DataType::Boolean => Self::Boolean,
            integer if integer.is_integer() && integer != &DataType::UInt64 => Self::Integer,
            float if float.is_floating() => Self::Float,
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)
                if item.data_type().is_floating() =>
            {
                if item.data_type() == &DataType::Float64 {
                    Self::Doubles
                } else {
                    Self::Singles
                }
            }
            _ => Self::Text,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Blob => "ferrosql_blob",
            Self::Reference => "ferrosql_reference",
            Self::Boolean => "ferrosql_boolean",
            Self::Integer => "ferrosql_integer",
            Self::Float => "ferrosql_float",
            Self::Singles => "ferrosql_singles",
            Self::Doubles => "ferrosql_doubles",
            Self::Text => "ferrosql_text",
        }
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Blob => DataType::LargeBinary,
            Self::Reference => reference_type(),
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Singles => DataType::new_list(DataType::Float32, true),
            Self::Doubles => DataType::new_list(DataType::Float64, true),
            Self::Text => DataType::Utf8,
        }
    }

    /// Whether `function` is the carrier of a list.
    pub fn gives_lists(function: &Function) -> bool {
        [Self::Singles.name(), Self::Doubles.name()].contains(&function.name)
    }

    pub(super) fn function(self) -> Function {
        Function {
            name: self.name(),
            parameters: vec![DataType::Int64, DataType::Int64, DataType::UInt64, DataType::Int64, DataType::Null],
            constants: 2,
            result: self.data_type(),
            media: None,
            body: Box::new(move |state, arguments| self.carry(state, arguments)),
        }
    }

    fn carry(self, state: &mut State, arguments: &[ArrayRef]) -> Result<Output> {
        let (scan, column) = (scan_of(state, &arguments[..4])?, first(&arguments[1]) as usize);
        let table = &scan.table;
        if column >= table.schema().fields().len() || Self::of(table, column) != self {
            return Err(Error::argument(format_args!("{} cannot give column {column}", self.name())));
        }
        let (ids, blobs) = (sample_ids(&scan, &arguments[2], &arguments[3])?, &state.blobs);
        if matches!(self, Self::Singles | Self::Doubles) {
            return Ok(Output::Lists(Lists { scan, column, ids }));
        }
        let read = || scan.read(Some(column), &ids, |ids| table.take(ids, column, blobs));
        let values = signals::stoppable(state.watch.as_ref(), read)?;
        Ok(match self {
            Self::Blob => Output::cells(values),
            Self::Text => Output::Values(castable_text(&values, table.schema().field(column))?),
            _ => Output::Values(convert(&values, &self.data_type())?),
        })
    }
}

/// Tells the rows of the index that are the table's: those of each slice, and in a layer those that it covers.
pub(super) fn row_filter() -> Function {
    Function {
        name: KEEPS_ROW,
        parameters: vec![DataType::Int64, DataType::UInt64, DataType::Int64],
        constants: 1,
        result: DataType::Boolean,
        media: None,
        body: Box::new(|state, arguments| {
            let scan = scan_of(state, arguments)?;
            let ids = sample_ids(&scan, &arguments[1], &arguments[2])?;
            let files = arguments[1].as_primitive::<UInt64Type>().values().iter();
            let mut kept =
                files.zip(&ids).map(|(&file, id)| scan.survey.slices[file as usize].ids.contains(id)).collect();
            if scan.table.exact_rows().is_none() {
                let read = || scan.read(None, &ids, |ids| scan.table.holds(ids));
                kept = &kept & signals::stoppable(state.watch.as_ref(), read)?.as_boolean().values();
            }
            Ok(Output::Values(Arc::new(BooleanArray::new(kept, None))))
        }),
    }
}

fn scan_of(state: &mut State, arguments: &[ArrayRef]) -> Result<Arc<Scan>> {
    if arguments.iter().any(|argument| argument.null_count() > 0) {
        return Err(Error::argument("the handle and the position of a row cannot be NULL"));
    }
    state.scan(first(&arguments[0]))
}

fn first(constant: &ArrayRef) -> i64 {
    constant.as_primitive::<Int64Type>().value(0)
}

fn sample_ids(scan: &Scan, files: &ArrayRef, rows: &ArrayRef) -> Result<Vec<u64>> {
    let (files, rows) = (files.as_primitive::<UInt64Type>().values(), rows.as_primitive::<Int64Type>().values());
    let mut ids = Vec::with_capacity(rows.len());
    for run in files.chunk_by(|a, b| a == b) {
        let slice = scan.survey.slices.get(run[0] as usize);
        let slice = slice.ok_or_else(|| Error::argument(format_args!("the table has no file {}", run[0])))?;
        let rows = &rows[ids.len()..][..run.len()];
        ids.extend(rows.iter().map(|&row| slice.first_id_of_file.wrapping_add(row as u64)));
    }
    Ok(ids)
}
