//! Which importer some paths are for.

use std::collections::HashSet;
use std::io::Read;

use ferrosql_dataset::{Access, Dataset, Error, OpenFile, Result};

use super::folder::is_metadata_file;
use super::huggingface::PARQUET_FILES;
use super::kind::Kind;
use super::tree::{Tree, is_folder};
use super::webdataset::TARS;
use crate::files::TABLE_FILES;
use crate::paths::splits::is_saved;
use crate::paths::{self, folder_and_name, stem_and_extension};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Dataset,
    Folder,
    WebDataset,
    HuggingFace,
    /// Tables that `read_files` reads.
    Files,
}

impl SourceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dataset => "ferroload",
            Self::Folder => "folder",
            Self::WebDataset => "webdataset",
            Self::HuggingFace => "huggingface",
            Self::Files => "files",
        }
    }
}

pub(super) fn kind_of(patterns: &[String], access: &Access) -> Result<SourceKind> {
    let first = patterns.first().ok_or_else(|| Error::argument("the list of paths is empty"))?;
    let location = access.locate(first)?;
    // One who may read a remote file need not be allowed to look for anything else.
    let names_files = location.is_remote() && [TARS, TABLE_FILES].iter().any(|kind| kind.matches(location.name()));
    if !names_files && Dataset::is_at(&location) {
        return Ok(SourceKind::Dataset);
    }
    if !names_files && is_folder(&location)? {
        let tree = Tree::list(location, |_| false)?;
        return of_folder(&tree.files).map_err(|error| error.at(tree.location));
    }
    let expand = |wanted| paths::expand(std::slice::from_ref(first), wanted, access);
    let files = expand(TARS).or_else(|error| expand(PARQUET_FILES).or_else(|_| expand(TABLE_FILES)).or(Err(error)))?;
    let has = |kind: paths::Wanted| files.iter().any(|file| kind.matches(file.location.name()));
    // The importer of Hugging Face's files would drop the values of hive partitions.
    let is_partitioned =
        paths::is_glob(first) && files.iter().any(|file| is_in_a_partition(&file.location.to_string()));
    if (has(PARQUET_FILES) || files.iter().any(|file| is_saved(file.location.name()))) && !is_partitioned {
        return Ok(SourceKind::HuggingFace);
    }
    if has(TABLE_FILES) && !has(TARS) {
        return Ok(SourceKind::Files);
    }
    let (file, mut magic) = (&files[0].location, Vec::new());
    let read = OpenFile::open(file).and_then(|file| Ok(file.reader().take(4).read_to_end(&mut magic)?));
    read.map_err(|error| error.at(file))?;
    Ok(if magic == b"PAR1" { SourceKind::HuggingFace } else { SourceKind::WebDataset })
}

fn is_in_a_partition(path: &str) -> bool {
    folder_and_name(folder_and_name(path).0).1.contains('=')
}

fn of_folder(files: &[String]) -> Result<SourceKind> {
    let tars: HashSet<&str> =
        files.iter().filter(|file| TARS.matches(file)).map(|file| stem_and_extension(file).0).collect();
    let example = |kind, is_one: &dyn Fn(&str) -> bool| Some((kind, files.iter().find(|file| is_one(file))?));
    // img2dataset writes a table of each tar's samples beside it.
    let is_data = |file: &str| {
        is_saved(file)
            || (PARQUET_FILES.matches(file) && !is_metadata_file(file) && !tars.contains(stem_and_extension(file).0))
    };
    let found = [
        example(SourceKind::Folder, &|file| Kind::of_path(file).is_media()),
        example(SourceKind::WebDataset, &|file| TARS.matches(file)),
        example(SourceKind::HuggingFace, &is_data),
    ];
    match found.into_iter().flatten().collect::<Vec<_>>()[..] {
        [] if files.iter().any(|file| is_metadata_file(file)) => Ok(SourceKind::Folder),
        [] if files.iter().any(|file| TABLE_FILES.matches(file)) => Ok(SourceKind::Files),
        [] => Err(Error::not_found("it holds no dataset, media files, tars or tables")),
        [(SourceKind::HuggingFace, file)] if is_in_a_partition(file) => Ok(SourceKind::Files),
        [(kind, _)] => Ok(kind),
        [(one, a), (other, b), ..] => Err(Error::argument(format_args!(
            "it holds both {a} and {b}; choose with --from {} or --from {}",
            one.name(),
            other.name()
        ))),
    }
}
