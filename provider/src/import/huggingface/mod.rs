//! A Hugging Face dataset as one table: the hub's Parquet files, or the Arrow files of `save_to_disk`.

mod classes;
mod in_place;
pub(crate) mod media;
mod read;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use ferrosql_dataset::take::{self, Layout};
use ferrosql_dataset::{DerivedCache, Edition, Error, Location, OpenFile, Result, is_blob};

use self::classes::Classes;
use super::table::{Emit, Source};
use crate::files::ipc;
use crate::formats::names::Names;
use crate::formats::parquet::ParquetFile;
use crate::formats::widen::{settled, united};
use crate::in_place::FileBacked;
use crate::interrupt::Interrupt;
use crate::jobs::Job;
use crate::paths::{self, Found, Wanted, splits};
use crate::work;

pub(super) const PARQUET_FILES: Wanted = Wanted { what: "Parquet files", endings: &[".parquet"] };
pub(super) const FILES: Wanted = Wanted { what: "Parquet or Arrow files", endings: &[".parquet", ".arrow"] };

struct Shard {
    path: Location,
    edition: Edition,
    rows: usize,
    split: Option<String>,
    /// For each ClassLabel column, the table's number for each of the file's.
    classes: HashMap<String, Arc<[i64]>>,
}

/// What a column is made from. Each but the split names a column of the files.
enum Content {
    Basename(String),
    Path(String),
    Blob(String),
    Class(String),
    ClassName(String),
    Value(String),
    Split,
}

impl Content {
    fn stored(&self) -> Option<&String> {
        use Content::*;
        match self {
            Basename(name) | Path(name) | Blob(name) | Class(name) | ClassName(name) | Value(name) => Some(name),
            Split => None,
        }
    }
}

pub(super) struct HuggingFace {
    layout: Layout,
    shards: Vec<Shard>,
    classes: HashMap<String, Classes>,
    schema: SchemaRef,
    contents: Vec<Content>,
}

/// Leaves out the Arrow files that are only caches: those of `map`, and any beside Parquet files.
fn choose_layout(files: &mut Vec<Found>) -> Result<Layout> {
    let is_arrow = |file: &Found| file.location.name().ends_with(".arrow");
    let layout = if files.iter().all(is_arrow) { Layout::Arrow } else { Layout::Parquet };
    files.retain(|file| !is_arrow(file) || (layout == Layout::Arrow && !file.location.name().starts_with("cache-")));
    if files.is_empty() { Err(Error::not_found("the only Arrow files are caches of map")) } else { Ok(layout) }
}

/// A file's edition, schema and number of rows.
fn describe(path: &Location, layout: Layout) -> Result<(Edition, SchemaRef, usize)> {
    let file = OpenFile::open(path)?;
    let edition = file.edition.clone();
    if layout == Layout::Arrow {
        let schema = ipc::schema(&file)?;
        let rows = layout.rows(&take::Source::open(path, Some(&edition), &DerivedCache::default())?)?;
        return Ok((edition, schema, rows as usize));
    }
    let footer = ParquetFile::open(file)?.footer;
    Ok((edition, Arc::clone(footer.schema()), footer.metadata().file_metadata().num_rows() as usize))
}

/// Reads every file's metadata.
pub(super) fn survey(mut files: Vec<Found>, interrupt: Interrupt) -> Result<HuggingFace> {
    let layout = choose_layout(&mut files)?;
    let splits = splits::of_files(&files);
    let (mut shards, mut stored) = (Vec::<Shard>::new(), Fields::empty());
    let mut classes: HashMap<String, Classes> = HashMap::new();
    let job = |Found { location: path, .. }| {
        let work = move || Ok((describe(&path, layout).map_err(|error| error.at(&path))?, path));
        Job { bytes: 0, work }
    };
    work::all(interrupt, paths::parallelism(&files), files.into_iter().map(job).collect(), |(described, path)| {
        let (edition, schema, rows) = described;
        stored = united(&stored, schema.fields()).map_err(|error| error.at(&path))?;
        let mut own = HashMap::new();
        for (column, names) in classes::declared(&schema).map_err(|error| error.at(&path))? {
            let numbers = classes.entry(column.clone()).or_default().add(names);
            // Thousands of files have one list of thousands of classes.
            let same = shards.last().and_then(|last| last.classes.get(&column)).filter(|last| last[..] == numbers);
            own.insert(column, same.cloned().unwrap_or_else(|| numbers.into()));
        }
        shards.push(Shard { split: splits[shards.len()].clone(), path, edition, rows, classes: own });
        Ok(())
    })?;
    let (fields, contents) = columns(&stored, &classes, shards.iter().any(|shard| shard.split.is_some()));
    Ok(HuggingFace { layout, shards, classes, schema: Arc::new(Schema::new(fields)), contents })
}

/// The files' own columns keep their names, and those that are added make way.
fn columns(stored: &Fields, classes: &HashMap<String, Classes>, has_splits: bool) -> (Vec<Field>, Vec<Content>) {
    let holds_blobs = |field: &Field| is_blob(field.data_type()) || media::is_media(field.data_type());
    let mut names = Names::for_import();
    let of_blobs: Vec<Option<String>> =
        stored.iter().map(|field| holds_blobs(field).then(|| names.take_for_blob(field.name()))).collect();
    let own: Vec<String> = of_blobs
        .into_iter()
        .zip(stored)
        .map(|(name, field)| name.unwrap_or_else(|| names.take(field.name())))
        .collect();

    let mut columns: Vec<(Field, Content)> = Vec::new();
    let column = |name: String, data_type, content| (Field::new(name, data_type, true), content);
    for (field, name) in stored.iter().zip(own) {
        let source = || field.name().clone();
        let of_classes =
            |of_one| Classes::data_type(field.data_type(), of_one).filter(|_| classes.contains_key(field.name()));
        if media::is_media(field.data_type()) {
            let path = format!("{name}_path");
            columns.push(column(name, DataType::LargeBinary, Content::Blob(source())));
            if names.is_free("basename") {
                columns.insert(0, column(names.take("basename"), DataType::Utf8, Content::Basename(source())));
            } else {
                columns.push(column(names.take(&path), DataType::Utf8, Content::Path(source())));
            }
        } else if let Some((numbers, words)) = of_classes(DataType::Int64).zip(of_classes(DataType::Utf8)) {
            let words = column(names.take(&format!("{name}_name")), words, Content::ClassName(source()));
            columns.extend([column(name, numbers, Content::Class(source())), words]);
        } else if holds_blobs(field) {
            columns.push(column(name, DataType::LargeBinary, Content::Value(source())));
        } else {
            columns.push((settled(field).with_name(name), Content::Value(source())));
        }
    }
    columns.extend(has_splits.then(|| column(names.take("split"), DataType::Utf8, Content::Split)));
    columns.into_iter().unzip()
}

impl Source for HuggingFace {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn rows(&self) -> usize {
        self.shards.iter().map(|shard| shard.rows).sum()
    }

    fn backing(self: Arc<Self>) -> Option<Arc<dyn FileBacked>> {
        Some(Arc::new(self))
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        self.scan_files(0..self.shards.len(), columns, emit)
    }

    fn files(&self) -> Option<Vec<(u64, u64)>> {
        Some(self.shards.iter().map(|shard| (shard.rows as u64, shard.edition.size)).collect())
    }

    fn scan_files(&self, files: Range<usize>, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        self.shards[files]
            .iter()
            .try_for_each(|shard| self.read(shard, columns, emit).map_err(|error| error.at(&shard.path)))
    }
}
