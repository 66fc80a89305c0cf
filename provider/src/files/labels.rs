//! Columns that a file's path gives: hive partitions, the split and the path itself.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use ferrosql_dataset::{Access, Result};
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;

use super::FileRequest;
use crate::formats::csv;
use crate::paths::{Found, is_glob, splits};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each has a value for each file.
pub(super) fn of(files: &[Found], request: &FileRequest, access: &Access) -> Result<Vec<(String, ArrayRef)>> {
    let written: Vec<String> =
        request.paths.iter().map(|path| Ok(access.locate(path)?.to_string())).collect::<Result<_>>()?;
    let paths: Vec<String> = files.iter().map(|file| file.location.to_string()).collect();
    let mut labels = partitions(&paths, &written);

    let splits = splits::of_files(files);
    let is_folder = |path: &String| !is_glob(path) && paths[0].starts_with(&format!("{}/", path.trim_end_matches('/')));
    let is_telling = splits.iter().collect::<HashSet<_>>().len() > 1 || written.iter().all(is_folder);
    if is_telling && splits.iter().any(Option::is_some) && !labels.iter().any(|(name, _)| name == "split") {
        labels.push(("split".to_owned(), Arc::new(StringArray::from(splits))));
    }
    Ok(labels)
}

pub(super) fn paths(files: &[Found]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(files.iter().map(|file| file.location.to_string())))
}

/// From the folders named `key=value` below those that all `written` paths lead through.
fn partitions(paths: &[String], written: &[String]) -> Vec<(String, ArrayRef)> {
    let shared = |a: &str, b: &str| a.split('/').zip(b.split('/')).take_while(|(a, b)| a == b).count();
    let fixed = written.iter().map(|path| shared(path, &written[0])).min().unwrap_or(0);
    let mut columns: IndexMap<String, Vec<Option<String>>> = IndexMap::new();
    for (file, path) in paths.iter().enumerate() {
        let folders = path.rsplit_once('/').map_or("", |(folder, _)| folder).split('/');
        for folder in folders.skip(fixed.min(shared(path, &written[0]))) {
            let Some((key, value)) = folder.split_once('=').filter(|(key, _)| !key.is_empty()) else { continue };
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let values = columns.entry(decoded(key)).or_insert_with(|| vec![None; paths.len()]);
            values[file] = (value != NULL_PARTITION).then(|| decoded(value));
        }
    }
    columns.into_iter().map(|(key, values)| (key, csv::typed(values.into()))).collect()
}
