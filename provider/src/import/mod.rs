//! Media folders, WebDataset tars and Hugging Face Parquet, as tables.
//!
//! Each importer surveys its input once, to learn the schema and refuse what is wrong, and then scans it per query.

mod fields;
mod folder;
mod huggingface;
mod kind;
mod layout;
mod part;
mod recognise;
mod table;
mod tally;
mod tree;
mod webdataset;

use std::sync::Arc;

use ferrosql_dataset::{Result, wire};

pub use self::folder::FolderOptions;
pub(crate) use self::huggingface::media;
pub use self::recognise::SourceKind;
pub(crate) use self::table::{Emit, ImportExec, ImportTable, Source};
use self::webdataset::Findings;
use crate::paths::{self, Found, Wanted};
use crate::{Query, Session, work};

pub struct Imported {
    pub query: Query,
    /// What was read, but perhaps not as its author meant. The user must be shown these.
    pub warnings: Vec<String>,
}

impl Session {
    pub fn read_folder(&self, path: &str, options: FolderOptions) -> Result<Imported> {
        self.import("folder", folder::list(self.access().locate(path)?, options, self.interrupt)?)
    }

    /// `paths` are files, folders, globs or brace ranges. The fields with the extensions in `raw` stay blobs.
    pub fn read_webdataset(&self, paths: &[String], raw: &[String]) -> Result<Imported> {
        let findings = Findings::of(self.expand(paths, webdataset::TARS)?, raw, self.interrupt)?;
        self.import("webdataset", findings.into_source())
    }

    /// The first of three steps that do the same, and whose second can be shared among processes. Their results hold
    /// the credentials for the tars.
    pub fn list_tars(&self, paths: &[String]) -> Result<Vec<Vec<u8>>> {
        self.expand(paths, webdataset::TARS)?.iter().map(wire::pack).collect()
    }

    /// Reads some consecutive tars of the list.
    pub fn survey_tars(&self, tars: &[Vec<u8>], raw: &[String]) -> Result<Vec<u8>> {
        let tars = tars.iter().map(|tar| wire::unpack(tar)).collect::<Result<_>>()?;
        wire::pack(&Findings::of(tars, raw, self.interrupt)?)
    }

    /// Takes the surveys in order, and reads nothing.
    pub fn read_surveyed_tars(&self, surveys: &[Vec<u8>], raw: &[String]) -> Result<Imported> {
        let mut findings = Findings::new(raw);
        surveys.iter().try_for_each(|survey| findings.merge(wire::unpack(survey)?))?;
        self.import("webdataset", findings.into_source())
    }

    /// `paths` are files, folders, globs or brace ranges.
    pub fn read_huggingface(&self, paths: &[String]) -> Result<Imported> {
        let source = huggingface::survey(self.expand(paths, huggingface::FILES)?, self.interrupt)?;
        self.import("huggingface", (source, Vec::new()))
    }

    pub fn source_kind(&self, paths: &[String]) -> Result<SourceKind> {
        let (paths, access) = (paths.to_vec(), self.access().clone());
        work::one(self.interrupt, move || recognise::kind_of(&paths, &access))
    }

    fn expand(&self, patterns: &[String], wanted: Wanted) -> Result<Vec<Found>> {
        let (patterns, access) = (patterns.to_vec(), self.access().clone());
        work::one(self.interrupt, move || paths::expand(&patterns, wanted, &access))
    }

    fn import(&self, kind: &'static str, (source, warnings): (impl Source, Vec<String>)) -> Result<Imported> {
        Ok(Imported {
            query: self.read_table(kind, Arc::new(ImportTable { kind, source: Arc::new(source) }))?,
            warnings,
        })
    }
}
