//! The `metadata.csv` and its like of all folders, as one table.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, FieldRef, Fields};
use ferrosql_dataset::{Error, Result, concatenated};

use super::lookup::Lookup;
use super::metadata_file::MetadataFile;
use crate::formats::widen::{conformed, settled, united};
use crate::import::tree::Tree;
use crate::paths::folder_and_name;

const FILE_NAMES: [&str; 4] = ["metadata.csv", "metadata.tsv", "metadata.jsonl", "metadata.parquet"];

pub(in crate::import) fn is_metadata_file(path: &str) -> bool {
    FILE_NAMES.iter().any(|known| folder_and_name(path).1.eq_ignore_ascii_case(known))
}

pub(super) type Columns = Vec<(Field, ArrayRef)>;

/// The files of one row, each with its column. There is at least one, and the first stands for the row.
pub(super) struct Entry {
    pub files: Vec<(Arc<str>, usize)>,
}

pub(super) struct Metadata {
    pub entries: Vec<Entry>,
    /// With a value for each entry.
    pub columns: Columns,
}

impl Metadata {
    /// `None` if there is no such file.
    pub fn read(tree: &Tree, skip_missing: bool, warnings: &mut Vec<String>) -> Result<Option<Self>> {
        let paths: Vec<_> = tree.files.iter().enumerate().filter(|(_, file)| is_metadata_file(file)).collect();
        if paths.is_empty() {
            return Ok(None);
        }
        let (lookup, mut by_folder) = (Lookup::new(&tree.root, &tree.files), HashMap::new());
        let (mut entries, mut tables, mut fields) = (Vec::new(), Vec::new(), Fields::empty());
        for (position, path) in paths {
            let (whole, folder) = (tree.path(position), folder_and_name(path).0);
            let blame = |error: Error| error.at(whole.display());
            if let Some(other) = by_folder.insert(folder, path) {
                return Err(blame(Error::argument(format_args!("{other} is beside it; keep one metadata file"))));
            }
            let mut file = tree.open(position).and_then(|file| MetadataFile::parse(path, file)).map_err(blame)?;
            let (named, columns) =
                file.resolve(|name| lookup.find(folder, name), skip_missing, &fields).map_err(blame)?;
            fields = united(&fields, &columns.iter().map(|(field, _)| field.clone()).collect()).map_err(blame)?;
            warnings.extend(file.parsed.warnings.iter().map(|warning| format!("{}: {warning}", whole.display())));
            tables.push((whole, named.len(), columns));
            entries.extend(named);
        }
        let column = |field: &FieldRef| {
            let field = settled(field);
            let piece = |(path, rows, columns): &(PathBuf, usize, Columns)| {
                let values = columns.iter().find(|(own, _)| own.name() == field.name()).map(|(_, values)| values);
                conformed(values, &field, *rows).map_err(|error| error.at(path.display()))
            };
            let pieces = tables.iter().map(piece).collect::<Result<Vec<_>>>()?;
            Ok((field, concatenated(&pieces)?))
        };
        Ok(Some(Self { entries, columns: fields.iter().map(column).collect::<Result<_>>()? }))
    }
}
