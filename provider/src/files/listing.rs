//! From paths to the files of one table.

use std::collections::HashSet;

use ferrosql_dataset::{Access, Error, ErrorKind, OpenFile, Result};

use super::{FileRequest, Format, TABLE_FILES};
use crate::paths::urls::before_and_query;
use crate::paths::{self, Found, Wanted, folder_and_name, stem_and_extension};

const ANY_FILES: Wanted = Wanted { what: "files", endings: &[""] };
/// What lies beside tables and describes them, by the stems of its names.
const COMPANIONS: [&str; 7] =
    ["readme", "license", "licence", "citation", "dataset_info", "dataset_infos", "dataset_dict"];

pub(super) struct Listing {
    pub format: Format,
    /// There is at least one.
    pub files: Vec<Found>,
}

pub(super) fn list(request: &FileRequest, access: &Access) -> Result<Listing> {
    let (paths, given) = (&request.paths, request.options.format);
    let found = match paths::expand(paths, TABLE_FILES, access) {
        Err(error) if error.kind() == ErrorKind::NotFound && given.is_some() => {
            paths::expand(paths, ANY_FILES, access)?
        }
        found => found?,
    };
    let named: HashSet<&str> = paths.iter().map(|path| folder_and_name(before_and_query(path).0).1).collect();
    let is_named = |file: &Found| named.contains(file.location.name());
    let places = paths.iter().map(|path| Ok(access.locate(path)?.to_string())).collect::<Result<Vec<_>>>()?;
    let written: HashSet<&str> = places.iter().flat_map(|place| place.split('/')).collect();
    let all: HashSet<String> = found.iter().map(|file| file.location.to_string()).collect();
    if let Some(index) = found.iter().find(|file| !is_named(file) && is_of_a_dataset(file, &written)) {
        let why = "is the index of a Ferroload dataset, or what a failed write has left of one, and no table by itself";
        return Err(Error::not_found(format_args!("{} {why}", index.location)));
    }
    if let Some(log) = found.iter().find(|file| !is_named(file) && file.location.to_string().contains("/_delta_log/")) {
        let why =
            "is the log of a Delta Lake table, whose folder also holds rows that were deleted; it is not read here";
        return Err(Error::new(ErrorKind::Unsupported, format_args!("{} {why}", log.location)));
    }
    let mut files: Vec<Found> =
        found.into_iter().filter(|file| is_named(file) || !is_companion(file, &all, &written)).collect();

    let by_name = |file: &Found| Format::of_name(file.location.name());
    // Notes often lie beside tables.
    let best = given.or_else(|| files.iter().filter_map(by_name).find(|format| *format != Format::Text));
    if files.iter().any(|file| by_name(file) == best) {
        let is_other = |file: &Found| by_name(file) != best && (given.is_some() || by_name(file) == Some(Format::Text));
        files.retain(|file| is_named(file) || !is_other(file));
    }
    let Some(first) = files.first() else {
        return Err(Error::not_found(format_args!("{} holds no {}", places[0], TABLE_FILES.what)));
    };
    let format = match given.or_else(|| by_name(first)) {
        Some(format) => format,
        None => OpenFile::open(&first.location)
            .and_then(|file| Format::of_content(&file))
            .map_err(|error| error.at(&first.location))?,
    };
    if let Some(other) = files.iter().find(|file| given.is_none() && by_name(file).is_some_and(|own| own != format)) {
        return Err(Error::argument(format_args!(
            "{} and {} differ in format; choose with a glob, or as in read_files(path, format => '{}')",
            first.location,
            other.location,
            format.name()
        )));
    }
    Ok(Listing { format, files })
}

/// Who writes `index` in the path means it.
fn is_of_a_dataset(file: &Found, written: &HashSet<&str>) -> bool {
    let path = file.location.to_string();
    let (folder, name) = folder_and_name(&path);
    folder.ends_with("/index") && name.starts_with("part-") && name.ends_with(".parquet") && !written.contains("index")
}

/// Also the bookkeeping of Spark, which starts with an underscore, and that of Hugging Face's `save_to_disk`.
fn is_companion(file: &Found, all: &HashSet<String>, written: &HashSet<&str>) -> bool {
    let path = file.location.to_string();
    let (folder, name) = folder_and_name(&path);
    let is_saved = || all.contains(&format!("{folder}/dataset_info.json"));
    path.split('/').any(|part| part.starts_with('_') && !part.contains('=') && !written.contains(part))
        || COMPANIONS.contains(&&*stem_and_extension(name).0.to_lowercase())
        || ((name == "state.json" || name.starts_with("cache-")) && is_saved())
}
