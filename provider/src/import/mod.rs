//! Media folders, WebDataset tars and Hugging Face Parquet, as tables.
//!
//! Each importer surveys its input once, to learn the schema and refuse what is wrong, and then scans it per query.

mod fields;
mod folder;
mod huggingface;
mod kind;
mod layout;
mod paths;
mod recognise;
mod splits;
mod table;
mod tally;
mod walk;
mod webdataset;
mod work;

use std::sync::Arc;

use ferrosql_dataset::Result;

pub use self::folder::FolderOptions;
pub use self::recognise::SourceKind;
pub(crate) use self::table::ImportExec;
use self::table::{ImportTable, Source};
use crate::{Query, Session};

pub struct Imported {
    pub query: Query,
    /// What was read, but perhaps not as its author meant. The user must be shown these.
    pub warnings: Vec<String>,
}

impl Session {
    pub fn read_folder(&self, path: &str, options: FolderOptions) -> Result<Imported> {
        self.import("folder", folder::list(path, options, self.interrupt)?)
    }

    /// `paths` are files, folders, globs or brace ranges. The fields with the extensions in `raw` stay blobs.
    pub fn read_webdataset(&self, paths: &[String], raw: &[String]) -> Result<Imported> {
        self.import("webdataset", webdataset::survey(paths, raw, self.interrupt)?)
    }

    /// `paths` are files, folders, globs or brace ranges.
    pub fn read_huggingface(&self, paths: &[String]) -> Result<Imported> {
        let paths = paths.to_vec();
        let source = work::one(self.interrupt, move |stop| huggingface::survey(&paths, stop))?;
        self.import("huggingface", (source, Vec::new()))
    }

    pub fn source_kind(&self, paths: &[String]) -> Result<SourceKind> {
        let paths = paths.to_vec();
        work::one(self.interrupt, move |stop| recognise::kind_of(&paths, stop))
    }

    fn import(&self, kind: &'static str, (source, warnings): (impl Source, Vec<String>)) -> Result<Imported> {
        Ok(Imported {
            query: self.read_table(kind, Arc::new(ImportTable { kind, source: Arc::new(source) }))?,
            warnings,
        })
    }
}
