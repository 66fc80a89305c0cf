//! Which importer some paths are for.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;

use ferrosql_dataset::{Dataset, Error, Location, Result};

use super::folder::is_metadata_file;
use super::huggingface::PARQUET_FILES;
use super::kind::{Kind, stem_and_extension};
use super::webdataset::TARS;
use super::work::Stop;
use super::{paths, walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Dataset,
    Folder,
    WebDataset,
    HuggingFace,
}

impl SourceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dataset => "ferroload",
            Self::Folder => "folder",
            Self::WebDataset => "webdataset",
            Self::HuggingFace => "huggingface",
        }
    }
}

pub(super) fn kind_of(patterns: &[String], stop: &Stop) -> Result<SourceKind> {
    let first = patterns.first().ok_or_else(|| Error::argument("the list of paths is empty"))?;
    if Dataset::is_at(&Location::parse(first)?) {
        return Ok(SourceKind::Dataset);
    }
    let path = paths::local(first)?;
    if path.is_dir() {
        return of_folder(&walk::files(&path, |_| false, stop)?).map_err(|error| error.at(first));
    }
    let tars = paths::expand(std::slice::from_ref(first), TARS, stop);
    let files = tars.or_else(|error| paths::expand(std::slice::from_ref(first), PARQUET_FILES, stop).or(Err(error)))?;
    if files.iter().any(|file| PARQUET_FILES.matches(file)) {
        return Ok(SourceKind::HuggingFace);
    }
    let mut magic = Vec::new();
    let read = File::open(&files[0]).and_then(|file| file.take(4).read_to_end(&mut magic));
    read.map_err(|error| Error::from(error).at(&files[0]))?;
    Ok(if magic == b"PAR1" { SourceKind::HuggingFace } else { SourceKind::WebDataset })
}

fn of_folder(files: &[String]) -> Result<SourceKind> {
    let tars: HashSet<&str> =
        files.iter().filter(|file| TARS.matches(file)).map(|file| stem_and_extension(file).0).collect();
    let example = |kind, is_one: &dyn Fn(&str) -> bool| Some((kind, files.iter().find(|file| is_one(file))?));
    // img2dataset writes a table of each tar's samples beside it.
    let is_data = |file: &str| {
        PARQUET_FILES.matches(file) && !is_metadata_file(file) && !tars.contains(stem_and_extension(file).0)
    };
    let found = [
        example(SourceKind::Folder, &|file| Kind::of_path(file).is_media()),
        example(SourceKind::WebDataset, &|file| TARS.matches(file)),
        example(SourceKind::HuggingFace, &is_data),
    ];
    match found.into_iter().flatten().collect::<Vec<_>>()[..] {
        [] if files.iter().any(|file| is_metadata_file(file)) => Ok(SourceKind::Folder),
        [] => Err(Error::not_found("it holds no dataset, media files, tars or Parquet files")),
        [(kind, _)] => Ok(kind),
        [(one, a), (other, b), ..] => Err(Error::argument(format_args!(
            "it holds both {a} and {b}; choose with --from {} or --from {}",
            one.name(),
            other.name()
        ))),
    }
}
