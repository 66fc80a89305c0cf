//! The names of splits, in folders and files.

use ferrosql_dataset::Location;

use super::{Found, folder_and_name};

const SPLITS: [&str; 9] = ["train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"];

/// `train` and `val2017` are; `train_station` is not.
pub(crate) fn is_split(name: &str) -> bool {
    let word = name.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches(['_', '-']);
    SPLITS.iter().any(|split| word.eq_ignore_ascii_case(split))
}

/// Whether it is named as Hugging Face's `save_to_disk` names its tables.
pub(crate) fn is_saved(path: &str) -> bool {
    let name = folder_and_name(path).1;
    name.starts_with("data-") && name.contains("-of-") && name.ends_with(".arrow")
}

/// Each one's split. `save_to_disk` gives each split a folder of its name, which may be any.
pub(crate) fn of_files(files: &[Found]) -> Vec<Option<String>> {
    let folder = |file: &Found| {
        let path = file.location.to_string();
        is_saved(&path).then(|| Some(folder_and_name(folder_and_name(&path).0).1.to_owned()))
    };
    let saved = files.iter().map(folder).collect::<Option<Vec<_>>>();
    let saved = saved.filter(|splits| splits.iter().any(|split| *split != splits[0]));
    saved.unwrap_or_else(|| files.iter().map(|file| of_shard(&file.location)).collect())
}

/// From a word of a shard's name, from its folder, or from a name such as `extra-00000-of-00004`.
pub(crate) fn of_shard(shard: &Location) -> Option<String> {
    let path = shard.to_string();
    let (folder, name) = folder_and_name(&path);
    let counted = match name.rsplitn(4, '-').collect::<Vec<_>>()[..] {
        [_, "of", _, split] if !["data", "part", "shard"].contains(&split) => Some(split),
        _ => None,
    };
    let word = || name.split(['-', '_', '.']).find(|word| is_split(word));
    let of_folder = Some(folder_and_name(folder).1.trim_start_matches("partial-")).filter(|name| is_split(name));
    // `test.clean` and `test.other` are two splits.
    let whole = counted.filter(|split| split.split(['-', '_', '.']).next().is_some_and(is_split));
    whole.or_else(word).or(of_folder).or(counted).map(str::to_lowercase)
}
