//! Image, Audio and Video columns, which are structs of `bytes` and `path`.

use std::path::{Component, Path};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, StringArray, new_null_array};
use arrow::compute::{cast, is_null, nullif};
use arrow::datatypes::DataType;
use ferrosql_dataset::{Error, ErrorKind, Location, OpenFile, Result, parallel};

use crate::formats::text::quoted;
use crate::import::kind::Kind;
use crate::paths::stem_and_extension;

pub(crate) fn is_media(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let has = |name, is_right: fn(&DataType) -> bool| {
        fields.find(name).is_some_and(|(_, field)| field.data_type().is_null() || is_right(field.data_type()))
    };
    fields.len() == 2 && has("bytes", DataType::is_binary) && has("path", DataType::is_string)
}

fn child(media: &ArrayRef, name: &str, data_type: &DataType) -> Result<ArrayRef> {
    let Some(values) = media.as_struct_opt().and_then(|media| media.column_by_name(name)) else {
        return Ok(new_null_array(data_type, media.len()));
    };
    Ok(nullif(&cast(values, data_type)?, &is_null(media)?)?)
}

pub(crate) fn paths(media: &ArrayRef) -> Result<ArrayRef> {
    child(media, "path", &DataType::Utf8)
}

pub(super) fn basenames(media: &ArrayRef) -> Result<ArrayRef> {
    let paths = paths(media)?;
    let stems = paths.as_string::<i32>().iter().map(|path| Some(stem_and_extension(path?).0));
    Ok(Arc::new(stems.map(|stem| stem.filter(|stem| !stem.is_empty())).collect::<StringArray>()))
}

/// Whether some row has a path and no bytes.
pub(super) fn names_files(column: &ArrayRef) -> bool {
    let Some(media) = column.as_struct_opt().filter(|_| is_media(column.data_type())) else { return false };
    let [bytes, paths] = ["bytes", "path"].map(|name| media[name].logical_nulls());
    let has_path = |row| paths.as_ref().is_none_or(|paths| paths.is_valid(row));
    bytes.is_some_and(|bytes| (0..media.len()).any(|row| bytes.is_null(row) && has_path(row)))
}

/// The bytes, for a table of which it is not known where it lies.
pub(crate) fn embedded(media: &ArrayRef) -> Result<ArrayRef> {
    if names_files(media) {
        return Err(Error::argument("a row has a path and no bytes; read_huggingface reads the files that rows name"));
    }
    child(media, "bytes", &DataType::LargeBinary)
}

/// Where a row has a path and no bytes, they are read from that file, below the folder of `table`.
pub(super) fn blobs(media: &ArrayRef, table: &Location) -> Result<ArrayRef> {
    let bytes = child(media, "bytes", &DataType::LargeBinary)?;
    if !names_files(media) {
        return Ok(bytes);
    }
    let (paths, folder) = (paths(media)?, table.resolve("..")?);
    let (bytes, paths) = (bytes.as_binary::<i64>(), paths.as_string::<i32>());
    let files = parallel::concurrently(&Vec::from_iter(0..media.len()), media.len(), |&row| {
        let path = (bytes.is_null(row) && paths.is_valid(row)).then(|| paths.value(row));
        path.map(|path| read_below(&folder, path).map_err(|error| error.at(quoted(path)))).transpose()
    })?;
    Ok(Arc::new(bytes.iter().zip(&files).map(|(own, file)| own.or(file.as_deref())).collect::<LargeBinaryArray>()))
}

/// A downloaded table must not make us read the user's other files.
fn read_below(folder: &Location, path: &str) -> Result<Vec<u8>> {
    let descends = Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !descends || path.contains("://") || !Kind::of_path(path).is_media() {
        let message = "the row has no bytes, and only media files below the table's own folder are read";
        return Err(Error::new(ErrorKind::Access, message));
    }
    OpenFile::open(&folder.resolve(path)?)?.read_whole()
}
