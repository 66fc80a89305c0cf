//! One metadata file: which files each row names, and its other columns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType, Fields};
use ferrosql_dataset::{Error, ErrorKind, OpenFile, Result};

use super::metadata::{Columns, Entry};
use crate::formats::chunks::Chunks;
use crate::formats::names::Names;
use crate::formats::parquet::ParquetFile;
use crate::formats::text::quoted;
use crate::formats::{Parsed, WITHOUT_KEY, csv, json};
use crate::import::tally::Tally;
use crate::paths::stem_and_extension;

/// Columns that mean something here, in whatever way a header spells them.
const KNOWN_COLUMNS: [&str; 3] = ["label", "label_name", "split"];

fn snake_case(title: &str) -> String {
    title.trim().to_lowercase().replace([' ', '-'], "_")
}

/// For `file_name` nothing, and for `mask_file_name` "mask".
fn file_column(title: &str) -> Option<String> {
    let title = snake_case(title);
    let rest = title.strip_suffix("file_name").or(title.strip_suffix("filename"))?;
    if rest.is_empty() { Some(String::new()) } else { rest.strip_suffix('_').map(str::to_owned) }
}

pub(super) struct MetadataFile {
    pub parsed: Parsed,
    /// What `parsed.lines` counts.
    unit: &'static str,
}

/// A column of file names, and the files that they name.
struct Key {
    position: usize,
    column: Arc<str>,
    names: StringArray,
    files: Vec<Option<usize>>,
}

impl MetadataFile {
    pub fn parse(path: &str, file: OpenFile) -> Result<Self> {
        let extension = stem_and_extension(path).1.to_lowercase();
        if extension == "parquet" {
            let rows = ParquetFile::open(file)?.read_whole()?;
            let lines = (1..=rows.num_rows()).collect();
            return Ok(Self { parsed: Parsed { rows, lines, warnings: Vec::new() }, unit: "row" });
        }
        let (chunks, is_key) = (Chunks::open(&file, None)?, |title: &str| file_column(title).is_some());
        let parsed = if extension == "jsonl" { json::read(chunks) } else { csv::read(chunks, "file_name", &is_key) };
        Ok(Self { parsed: parsed?, unit: "line" })
    }

    fn place(&self, row: usize) -> String {
        format!("{} {}", self.unit, self.parsed.lines[row])
    }

    fn keys(&mut self, find: impl Fn(&str) -> Option<usize>) -> Result<Vec<Key>> {
        let (rows, mut keys): (&RecordBatch, _) = (&self.parsed.rows, Vec::new());
        for (position, field) in rows.schema_ref().fields().iter().enumerate() {
            if let Some(column) = file_column(field.name()).filter(|_| !field.data_type().is_nested()) {
                let names = cast(rows.column(position), &DataType::Utf8)?.as_string::<i32>().clone();
                let files = names.iter().map(|name| find(name?)).collect();
                keys.push(Key { position, column: column.into(), names, files });
            }
        }
        keys.sort_by_key(|key| !key.column.is_empty());
        let Some(first) = keys.first().map(|key| key.position) else {
            let names: Vec<String> = rows.schema_ref().fields().iter().map(|field| quoted(field.name())).collect();
            let names = names.join(", ");
            return Err(Error::argument(format_args!("it has no column file_name; it has {names}; {WITHOUT_KEY}")));
        };
        // `original_file_name` may well be a note.
        for note in keys.extract_if(.., |key| key.position != first && key.files.iter().all(Option::is_none)) {
            if note.names.iter().any(|name| name.is_some()) {
                let name = quoted(rows.schema_ref().field(note.position).name());
                self.parsed.warnings.push(format!("column {name} names no file of the folder, and is kept as text"));
            }
        }
        Ok(keys)
    }

    /// The rows that name a file, and their other columns, spelled as in `earlier` files.
    pub fn resolve(
        &mut self,
        find: impl Fn(&str) -> Option<usize>,
        skip_missing: bool,
        earlier: &Fields,
    ) -> Result<(Vec<Entry>, Columns)> {
        let keys = self.keys(find)?;
        let entries = self.entries(&keys, skip_missing)?;
        let kept: BooleanArray = entries.iter().map(|entry| Some(entry.is_some())).collect();
        let (rows, mut names, mut columns) = (&self.parsed.rows, Names::default(), Vec::new());
        for (position, field) in rows.schema_ref().fields().iter().enumerate() {
            if keys.iter().all(|key| key.position != position) {
                let known = KNOWN_COLUMNS.into_iter().find(|known| *known == snake_case(field.name()));
                let mut spellings = earlier.iter().map(|field| field.name().as_str());
                let spelling = known.or_else(|| spellings.find(|name| name.eq_ignore_ascii_case(field.name())));
                let name = names.take(spelling.unwrap_or(field.name()));
                columns.push((field.as_ref().clone().with_name(name), filter(rows.column(position), &kept)?));
            }
        }
        Ok((entries.into_iter().flatten().collect(), columns))
    }

    fn entries(&mut self, keys: &[Key], skip_missing: bool) -> Result<Vec<Option<Entry>>> {
        let (mut missing, mut repeated, mut backslashes) = (Tally::default(), Tally::default(), Tally::default());
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        for row in 0..self.parsed.lines.len() {
            let (mut files, mut is_lost) = (Vec::new(), false);
            for key in keys.iter().filter(|key| key.names.is_valid(row)) {
                let name = key.names.value(row);
                let example = || format!("{} on {}", quoted(name), self.place(row));
                if let Some(file) = key.files[row] {
                    backslashes.add(usize::from(name.contains('\\')), example);
                    files.push((Arc::clone(&key.column), file));
                } else {
                    missing.add(1, example);
                    is_lost |= files.is_empty();
                }
            }
            match files.first() {
                _ if is_lost => {}
                None => missing.add(1, || format!("an empty name on {}", self.place(row))),
                Some((_, file)) => repeated.add(usize::from(!seen.insert(*file)), || self.place(row)),
            }
            entries.push((!is_lost && !files.is_empty()).then_some(Entry { files }));
        }
        if let Some(message) = missing.told("names that match no file of the folder").filter(|_| !skip_missing) {
            let fix = "correct them, or set on_missing to skip";
            return Err(Error::new(ErrorKind::NotFound, format_args!("{message}; {fix}")));
        }
        self.parsed.warnings.extend(missing.told("names that match no file of the folder are left out"));
        self.parsed.warnings.extend(repeated.told("rows that name a file again repeat its sample"));
        self.parsed.warnings.extend(backslashes.told("names with backslashes are read as paths"));
        Ok(entries)
    }
}
