//! Opening a table: its files, their columns and their labels.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields};
use ferrosql_dataset::{Access, Edition, Error, OpenFile, Result, free_name, parallel, runtime};
use xxhash_rust::xxh3::Xxh3;

use super::columns::Columns;
use super::listing::{self, Listing};
use super::options::Options;
use super::table::{DataFile, FileTable, Reader};
use super::{FileRequest, Format, ipc, labels, parquet, text};
use crate::formats::text::quoted;
use crate::paths::{self, Found};
use crate::work;

/// So many footers are in memory at once.
const FILES_AT_ONCE: usize = 256;

/// What a file says of itself.
pub(super) struct About {
    pub fields: Fields,
    pub rows: Option<u64>,
}

/// A file's kind, as [`Columns`] numbers them, its edition and its rows.
type Seen = (usize, Option<Edition>, Option<u64>);

impl FileTable {
    /// Also gives what was read one way and could have meant another.
    pub fn open(request: &FileRequest, access: &Access) -> Result<(Self, Vec<String>)> {
        let (request, access) = (request.clone(), access.clone());
        work::one(Some(runtime::check_interrupt), move || survey(request, &access))
    }
}

fn survey(request: FileRequest, access: &Access) -> Result<(FileTable, Vec<String>)> {
    let (Listing { format, files }, options) = (listing::list(&request, access)?, &request.options);
    options.check_for(format)?;
    let (mut columns, mut warnings) = (Columns::default(), Vec::new());
    let (reader, seen) = match format {
        Format::Parquet => (Reader::Parquet, ask_each(&files, parquet::about, options, &mut columns)?),
        Format::Arrow => (Reader::Arrow, ask_each(&files, ipc::about, options, &mut columns)?),
        _ => {
            let surveyed = text::survey(format, &files, options)?;
            let kind = columns.add(&surveyed.fields, &Options::default())?;
            warnings = surveyed.warnings;
            (Reader::Text(surveyed.layout), vec![(kind, None, None); files.len()])
        }
    };
    let mut labels = labels::of(&files, &request, access)?;
    let is_known = |name: &str| columns.find(name).is_some() || labels.iter().any(|(label, _)| label == name);
    let chosen = options.columns.iter().flatten().map(|name| ("columns", name, Some(name.as_str())));
    let mut named = chosen.chain(options.rename.iter().map(|(old, _)| ("rename", old, options.name_of(old))));
    if let Some((option, unknown, _)) = named.find(|(_, _, name)| name.is_some_and(|name| !is_known(name))) {
        let (name, hint) = (quoted(unknown), "DESCRIBE the path to see their columns");
        return Err(Error::argument(format_args!("{option} names {name}, which no file has; {hint}")));
    }
    let stamp = stamp(&files, options, &labels)?;
    if options.filename {
        let name = free_name("filename", |name| !is_known(name));
        labels.push((name, labels::paths(&files)));
    }
    let (schema, origins) = columns.finish(&labels)?;
    let file = |(Found { location, size }, (kind, edition, rows)): (Found, Seen)| DataFile {
        location,
        size,
        edition,
        rows,
        origins: Arc::clone(&origins[kind]),
    };
    let files = files.into_iter().zip(seen).map(file).collect();
    let labels = labels.into_iter().map(|(_, values)| values).collect();
    Ok((FileTable { schema, format, reader, files, labels, stamp, in_place: None }, warnings))
}

/// For the formats whose files declare their columns.
fn ask_each(
    files: &[Found],
    ask: fn(OpenFile) -> Result<About>,
    options: &Options,
    columns: &mut Columns,
) -> Result<Vec<Seen>> {
    let (mut seen, mut kinds) = (Vec::new(), HashMap::<Fields, usize>::new());
    for group in files.chunks(FILES_AT_ONCE) {
        let answers = parallel::concurrently(group, paths::parallelism(files), |Found { location, .. }| {
            runtime::check_stop()?;
            super::reading(location, || {
                OpenFile::open(location).and_then(|file| Ok((file.edition.clone(), ask(file)?)))
            })
        })?;
        for (file, (edition, About { fields, rows })) in group.iter().zip(answers) {
            if !kinds.contains_key(&fields) {
                let kind = columns.add(&fields, options).map_err(|error| error.at(&file.location))?;
                kinds.insert(fields.clone(), kind);
            }
            seen.push((kinds[&fields], Some(edition), rows));
        }
    }
    Ok(seen)
}

/// It is the same for a copy of the files elsewhere, and JSON holds it exactly.
fn stamp(files: &[Found], options: &Options, labels: &[(String, ArrayRef)]) -> Result<u64> {
    let mut hasher = Xxh3::new();
    files.iter().for_each(|file| (file.location.name(), file.size).hash(&mut hasher));
    format!("{options:?}").hash(&mut hasher);
    for (_, values) in labels {
        cast(values, &DataType::Utf8)?.as_string::<i32>().iter().for_each(|value| value.hash(&mut hasher));
    }
    Ok(hasher.finish() >> 11)
}
