//! WebDataset tars as a table. The blobs of a plain tar are cells, so they are fetched late and can be linked.

mod archive;
mod findings;
mod input;
mod samples;
mod survey;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use ferrosql_dataset::blob::{ListedTar, cells_of_bytes};
use ferrosql_dataset::{BlobReader, Error, Result};

pub(super) use self::findings::Findings;
use self::samples::Samples;
use self::survey::Shard;
use super::fields::{Part, Value};
use super::layout::Layout;
use super::table::{BATCH_BYTES, BATCH_ROWS, Emit, Source};
use crate::formats::names::Names;
use crate::paths::{Wanted, folder_and_name, is_clutter, splits};

pub(super) const TARS: Wanted = Wanted { what: "tar files", endings: &[".tar", ".tgz", ".tar.gz", ".tar.zst"] };

/// `__MACOSX`, and WebDataset's own names such as `__meta__`.
fn is_reserved(part: &str) -> bool {
    part == "__MACOSX" || (part.starts_with("__") && part.ends_with("__"))
}

/// A member's key ends at the first dot of its last part. `None` if it belongs to no sample.
fn key_and_field(name: &str) -> Option<(&str, &str)> {
    let name = name.trim_start_matches("./");
    let (_, field) = folder_and_name(name).1.split_once('.').filter(|(_, field)| !field.is_empty())?;
    let is_hidden = name.split('/').any(|part| !matches!(part, "." | "..") && (is_clutter(part) || is_reserved(part)));
    (!is_hidden).then(|| (&name[..name.len() - field.len() - 1], field))
}

fn changed() -> Error {
    Error::corrupt("it has changed since it was first read; call read_webdataset again")
}

/// Its columns are `basename`, those of the layout, and `split` if the shards are of several.
pub(super) struct WebDataset {
    /// Each with the means to make its cells, if it is plain.
    shards: Vec<(Shard, Option<ListedTar>)>,
    known: BlobReader,
    layout: Layout,
    schema: SchemaRef,
}

impl Findings {
    /// With the warnings about it.
    pub(super) fn into_source(self) -> (WebDataset, Vec<String>) {
        let (warnings, known, layout) = (self.warnings(), BlobReader::default(), Layout::new(self.fields));
        let splits: HashSet<_> = self.shards.iter().map(|shard| splits::of_shard(&shard.path)).collect();
        let schema = schema(&layout, splits.len() > 1 && !splits.contains(&None));
        let with_cells = |shard: Shard| {
            let listed = shard.is_plain.then(|| ListedTar::new(&known, shard.path.clone()));
            (shard, listed)
        };
        let shards = self.shards.into_iter().map(with_cells).collect();
        (WebDataset { shards, known, layout, schema }, warnings)
    }
}

fn schema(layout: &Layout, has_splits: bool) -> SchemaRef {
    let mut names = Names::for_import();
    let mut fields = vec![Field::new(names.take("basename"), DataType::Utf8, false)];
    for column in &layout.columns {
        let wanted = column.field.name();
        let name = if column.is_blob() { names.take_for_blob(wanted) } else { names.take(wanted) };
        fields.push(column.field.clone().with_name(name));
    }
    fields.extend(has_splits.then(|| Field::new(names.take("split"), DataType::Utf8, true)));
    Arc::new(Schema::new(fields))
}

impl WebDataset {
    /// The position in the layout of a column of the table.
    fn in_layout(&self, column: usize) -> Option<usize> {
        column.checked_sub(1).filter(|&position| position < self.layout.columns.len())
    }

    fn arrays(&self, shard: &Shard, columns: &[usize], keys: StringArray, rows: &[Vec<Part>]) -> Result<Vec<ArrayRef>> {
        let mut of_fields = self.layout.arrays(columns.iter().filter_map(|&at| self.in_layout(at)), rows)?.into_iter();
        let array = |&column: &usize| -> ArrayRef {
            match self.in_layout(column).and_then(|_| of_fields.next()) {
                Some(bytes) if self.has_cells(column) && !shard.is_plain => Arc::new(cells_of_bytes(bytes.as_binary())),
                Some(values) => values,
                None if column == 0 => Arc::new(keys.clone()),
                None => Arc::new(StringArray::from(vec![splits::of_shard(&shard.path).as_deref(); rows.len()])),
            }
        };
        Ok(columns.iter().map(array).collect())
    }

    fn scan_shard(&self, samples: &Samples<'_>, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        let (mut keys, mut rows, mut bytes) = (StringBuilder::new(), Vec::new(), 0);
        let mut flush = |keys: &mut StringBuilder, rows: Vec<Vec<Part>>| {
            let (arrays, count) = (self.arrays(samples.shard, columns, keys.finish(), &rows)?, rows.len());
            drop(rows);
            emit(arrays, count)
        };
        samples.read(&mut |key, parts| {
            let size = |part: &Part| match &part.value {
                Value::Blob(bytes) => bytes.len(),
                Value::Text(text) => text.len(),
            };
            bytes += key.len() + parts.iter().map(size).sum::<usize>();
            keys.append_value(key);
            rows.push(parts);
            if rows.len() < BATCH_ROWS && bytes < BATCH_BYTES {
                return Ok(());
            }
            bytes = 0;
            flush(&mut keys, std::mem::take(&mut rows))
        })?;
        if rows.is_empty() { Ok(()) } else { flush(&mut keys, rows) }
    }
}

impl Source for WebDataset {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn rows(&self) -> usize {
        self.shards.iter().map(|(shard, _)| shard.samples).sum()
    }

    fn has_cells(&self, column: usize) -> bool {
        self.schema.field(column).data_type() == &DataType::LargeBinary
            && self.shards.iter().any(|(shard, _)| shard.is_plain)
    }

    fn blobs(&self) -> Option<&BlobReader> {
        Some(&self.known)
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        self.scan_files(0..self.shards.len(), columns, emit)
    }

    fn files(&self) -> Option<Vec<(u64, u64)>> {
        Some(self.shards.iter().map(|(shard, _)| (shard.samples as u64, shard.edition.size)).collect())
    }

    fn scan_files(&self, files: Range<usize>, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        let (fields, mut needed) = (&self.layout.fields, vec![false; self.layout.fields.known.len()]);
        for position in columns.iter().filter_map(|&column| self.in_layout(column)) {
            self.layout.columns[position].sources.iter().for_each(|&field| needed[field] = true);
        }
        self.shards[files].iter().try_for_each(|(shard, listed)| {
            let samples = Samples { shard, listed: *listed, fields, needed: &needed };
            self.scan_shard(&samples, columns, emit).map_err(|error| error.at(&shard.path))
        })
    }
}
