//! A folder of media as a table. Listing reads sidecars and metadata, and no media.

mod columns;
mod labels;
mod lookup;
mod metadata;
mod metadata_file;
mod samples;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use ferrosql_dataset::{BlobReader, Error, Location, Result, runtime};

use self::metadata::Metadata;
pub(super) use self::metadata::is_metadata_file;
use self::samples::Row;
use super::fields::{Fields, Part, Value};
use super::kind::Kind;
use super::layout::Layout;
use super::table::{BATCH_ROWS, Emit, Source};
use super::tally::Tally;
use super::tree::Tree;
use crate::interrupt::Interrupt;
use crate::jobs::Job;
use crate::work;

/// How many rows' files one job looks at.
const ROWS_PER_JOB: usize = 1024;

#[derive(Clone, Debug)]
pub struct FolderOptions {
    /// Whether `metadata.csv` and its like are joined on.
    pub metadata: bool,
    /// Whether files named like a media file become columns.
    pub sidecars: bool,
    /// The extensions of sidecars that stay blobs.
    pub raw: Vec<String>,
    /// Whether a metadata row that names no file is left out, with a warning. If not, it is an error.
    pub skip_missing: bool,
}

impl Default for FolderOptions {
    fn default() -> Self {
        Self { metadata: true, sidecars: true, raw: Vec::new(), skip_missing: false }
    }
}

/// What the names of the files, and the metadata, say.
struct Listing {
    tree: Tree,
    metadata: Option<Metadata>,
    rows: Vec<Row>,
    fields: Fields,
    warnings: Vec<String>,
}

pub(super) struct Folder {
    blobs: BlobReader,
    table: RecordBatch,
}

pub(super) fn list(location: Location, options: FolderOptions, interrupt: Interrupt) -> Result<(Folder, Vec<String>)> {
    let listing = Arc::new(work::one(interrupt, move || Listing::of(location, &options))?);
    let job = |start: usize| {
        let listing = Arc::clone(&listing);
        Job { bytes: 0, work: move || listing.parts(start) }
    };
    let (mut all_fields, mut samples) = (listing.fields.clone(), Vec::with_capacity(listing.rows.len()));
    let jobs = (0..listing.rows.len()).step_by(ROWS_PER_JOB).map(job).collect();
    work::all(interrupt, runtime::cores(), jobs, |(fields, parts)| {
        samples.extend(parts);
        all_fields.merge(fields)
    })?;
    work::one(interrupt, move || {
        let mut warnings = listing.warnings.clone();
        let table = columns::table(&listing, &Layout::new(all_fields), samples, &mut warnings);
        let (location, blobs) = (&listing.tree.location, BlobReader::of_folder(&listing.tree.location));
        Ok((Folder { table: table.map_err(|error| error.at(location))?, blobs }, warnings))
    })
}

impl Listing {
    fn of(location: Location, options: &FolderOptions) -> Result<Self> {
        let matters = |file: &str| Kind::of_path(file).is_media() || (options.metadata && is_metadata_file(file));
        let tree = Tree::list(location, matters)?;
        let (mut fields, mut warnings) = (Fields::new(&options.raw), Vec::new());
        let metadata =
            if options.metadata { Metadata::read(&tree, options.skip_missing, &mut warnings)? } else { None };
        let entries = metadata.as_ref().map_or(&[][..], |metadata| &metadata.entries);
        let rows = samples::rows(&tree.files, entries, options.sidecars, &mut fields);
        let rows = rows.map_err(|error| error.at(&tree.location))?;
        if rows.is_empty() {
            return Err(Error::not_found(format_args!("{} holds no images, audio or video", tree.location)));
        }
        let mut omitted = Tally::default();
        for row in rows.iter().filter(|row| metadata.is_some() && row.entry.is_none()) {
            omitted.add(1, || tree.path(row.file).display().to_string());
        }
        warnings.extend(omitted.told("files that no metadata row names have NULL in its columns"));
        Ok(Self { tree, metadata, rows, fields, warnings })
    }

    /// The sizes of the blobs and the text of the sidecars, for one job's rows.
    fn parts(&self, start: usize) -> Result<(Fields, Vec<Vec<Part>>)> {
        let (mut fields, rows) = (self.fields.clone(), self.rows[start..].iter().take(ROWS_PER_JOB));
        let texts = rows.clone().flat_map(|row| &row.parts).filter(|(field, _)| !fields.known[*field].kind.is_blob());
        let mut texts = self.tree.readers(texts.map(|&(_, file)| file).collect());
        let mut value = |field: usize, file: usize| {
            let field = &mut fields.known[field];
            if field.kind.is_blob() {
                return self.tree.cell(file).map(Value::Blob);
            }
            let mut text = field.read_text(texts.next().expect("each text has its reader")?, 1024)?;
            // Editors end a file with a line break.
            text.truncate(text.trim_end_matches(['\n', '\r']).len());
            field.note(&text).map(|()| Value::Text(text))
        };
        let mut part = |&(field, file): &(usize, usize)| {
            let blame = |error: Error| error.at(self.tree.path(file).display());
            value(field, file).map(|value| Part { field, value }).map_err(blame)
        };
        let samples = rows.map(|row| row.parts.iter().map(&mut part).collect()).collect::<Result<_>>()?;
        Ok((fields, samples))
    }
}

impl Source for Folder {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn rows(&self) -> usize {
        self.table.num_rows()
    }

    /// Real bytes from a metadata file are held in another binary type, so that they are never taken for cells.
    fn has_cells(&self, column: usize) -> bool {
        self.table.column(column).data_type() == &DataType::LargeBinary
    }

    fn blobs(&self) -> Option<&BlobReader> {
        Some(&self.blobs)
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        (0..self.rows()).step_by(BATCH_ROWS).try_for_each(|start| {
            let rows = BATCH_ROWS.min(self.rows() - start);
            emit(columns.iter().map(|&column| self.table.column(column).slice(start, rows)).collect(), rows)
        })
    }
}
