//! Splits and classes, from the folders on the way to each row's file.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use ferrosql_dataset::{Error, Result};
use icu_normalizer::ComposingNormalizerBorrowed;

use super::lookup::composed;
use crate::formats::text::quoted;
use crate::paths::splits::is_split;

/// The name of the folder `depth` levels down on the way to the file.
fn folder(path: &str, depth: usize) -> Option<&str> {
    path.rsplit_once('/')?.0.split('/').nth(depth)
}

/// `None` unless the top folders are splits.
pub(super) fn splits(paths: &[&str]) -> Result<Option<ArrayRef>> {
    let tops: BTreeSet<&str> = paths.iter().filter_map(|path| folder(path, 0)).collect();
    let (splits, others): (Vec<&str>, Vec<&str>) = tops.iter().partition(|top| is_split(top));
    match others.first() {
        None if !splits.is_empty() => {
            Ok(Some(Arc::new(paths.iter().map(|path| Some(folder(path, 0)?.to_lowercase())).collect::<StringArray>())))
        }
        Some(other) if splits.len() > 1 => Err(Error::argument(format_args!(
            "the top folders {splits:?} look like splits, but '{other}' does not; move or rename it, or read each \
             folder by itself"
        ))),
        // One such name may well be a class, as "train" is among vehicles.
        _ => Ok(None),
    }
}

/// The numbers and the names of the classes, if there are at least `least` folders at this depth.
pub(super) fn classes(paths: &[&str], depth: usize, least: usize) -> Option<[ArrayRef; 2]> {
    let names: StringArray = paths.iter().map(|path| folder(path, depth).map(composed)).collect();
    let classes: Vec<&str> = names.iter().flatten().collect::<BTreeSet<_>>().into_iter().collect();
    let numbers: Int64Array = names.iter().map(|name| Some(classes.binary_search(&name?).ok()? as i64)).collect();
    (classes.len() >= least).then(|| [Arc::new(numbers) as ArrayRef, Arc::new(names.clone())])
}

/// Class names as they were typed, without the differences that cannot be seen.
pub(super) fn tidied(names: &StringArray) -> ArrayRef {
    Arc::new(names.iter().map(|name| Some(composed(name?.trim()))).collect::<StringArray>())
}

/// The first row whose class differs from an earlier one only in case, width or a full stop, and a message.
pub(super) fn near_twin(names: &StringArray) -> Option<(usize, String)> {
    let (mut seen, mut by_folded) = (BTreeSet::new(), HashMap::new());
    names.iter().enumerate().find_map(|(row, name)| {
        let name = name.filter(|name| seen.insert(*name))?;
        let folded = ComposingNormalizerBorrowed::new_nfkc().normalize(name.trim_end_matches('.')).to_lowercase();
        let earlier = by_folded.insert(folded, name)?;
        Some((row, format!("{} and {} count as two classes", quoted(name), quoted(earlier))))
    })
}
