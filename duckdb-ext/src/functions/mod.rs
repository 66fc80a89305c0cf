//! Every scalar function, from Arrow arrays to Arrow arrays. Both of DuckDB's APIs register this one list.

mod columns;
mod cosine;
mod credentials;
mod expand;
mod lists;
mod media;
mod output;
mod select;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use ferrosql_dataset::Result;
use ferrosql_dataset::blob::{cells_of_references, reference_type};

pub use self::columns::{COMPLETE_BLOB, Carrier};
pub use self::credentials::NOTE_SECRETS;
pub use self::expand::{BATCH_ROWS, EXPAND, expand, names_dataset};
pub use self::output::Output;
use crate::state::State;

pub const READ: &str = "ferrosql_read";

pub type Body = Box<dyn Fn(&mut State, &[ArrayRef]) -> Result<Output> + Send + Sync>;

pub struct Function {
    pub name: &'static str,
    /// `Null` stands for an argument of any type, which only has to be evaluated.
    pub parameters: Vec<DataType>,
    /// How many of the first arguments are the same in every row. The body gets only one row of them.
    pub constants: usize,
    pub result: DataType,
    /// Set for those that users call themselves. The others serve our macros, and DuckDB is told that they never fail.
    pub media: Option<&'static ferrosql_media::functions::Function>,
    pub body: Body,
}

pub fn all() -> Vec<Function> {
    let read = Function {
        name: READ,
        parameters: vec![reference_type(), DataType::Null],
        constants: 0,
        result: DataType::LargeBinary,
        media: None,
        body: Box::new(|state, arguments| {
            cells_of_references(&arguments[0], &state.blobs, &state.settings.access()).map(Output::cells)
        }),
    };
    let complete_blob = Function { name: COMPLETE_BLOB, ..Carrier::Blob.function() };
    [read, complete_blob, expand::function(), columns::row_filter()]
        .into_iter()
        .chain(Carrier::ALL.map(Carrier::function))
        .chain(credentials::functions())
        .chain(media::functions())
        .chain(cosine::overloads())
        .collect()
}

pub fn text_list() -> DataType {
    DataType::new_list(DataType::Utf8, true)
}

/// One row of a [`text_list`], or `None` if it is NULL or holds a NULL.
pub fn texts_at(lists: &ArrayRef, row: usize) -> Option<Vec<String>> {
    let items = lists.is_valid(row).then(|| lists.as_list::<i32>().value(row))?;
    let items: &StringArray = items.as_string();
    items.iter().map(|item| item.map(str::to_owned)).collect()
}
