//! A dataset as one table: which columns it has, and their values for any run of sample ids.

mod columns;
mod entry;
mod layer;
mod layout;
mod read;
mod source;
mod spans;
mod stored;
mod summary;
mod take;
mod types;
mod vectors;
mod weight;

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};

pub use self::columns::free_name;
pub(crate) use self::columns::{Column, Content, STRUCTURAL_NAMES};
pub(crate) use self::layout::{Layout, NAME_HASH_SUFFIX, Stored};
pub use self::read::Rows;
pub(crate) use self::source::Source;
use self::source::{Base, opening_threads};
pub use self::stored::{StoredColumn, StoredTable};
pub use self::summary::{Bounds, Nulls, Summary};
pub use self::types::widen;
use crate::parallel::concurrently;
use crate::{Dataset, Result, blob};

#[derive(Debug)]
pub struct Table {
    dataset: Dataset,
    /// The base first, and then the layers in the manifest's order.
    pub(crate) sources: Vec<Source>,
    pub(crate) columns: Vec<Column>,
    schema: SchemaRef,
    /// Whether the rows are only those that the layers cover.
    covered_only: bool,
    /// The entries of a layer whose rows are left out.
    lacked: Vec<Source>,
}

impl Table {
    /// The most rows in one read, and the size of a row group.
    pub const STRIPE_ROWS: u64 = 8192;

    /// The dataset with the named layers joined on, or with all of them. Other layers are not opened.
    pub fn new(dataset: Dataset, layers: Option<&[String]>) -> Result<Self> {
        Self::resolve(dataset, layers, false)
    }

    /// One layer alone: the rows that it covers, with `sample_id` and `basename`.
    pub fn of_layer(dataset: Dataset, layer: &str) -> Result<Self> {
        Self::resolve(dataset, Some(&[layer.to_owned()]), true)
    }

    /// Keeps only the rows that `layer` does not cover.
    pub fn lacking(mut self, layer: &str) -> Result<Self> {
        self.lacked = Source::of_layer(&self.dataset, layer)?;
        Ok(self)
    }

    fn resolve(dataset: Dataset, layers: Option<&[String]>, covered_only: bool) -> Result<Self> {
        layers.into_iter().flatten().try_for_each(|name| dataset.require_layer(name))?;
        let (base, manifest) = (Source::Base(Base::new(&dataset)?), &dataset.manifest);
        let entries = manifest.layers.iter().filter(|entry| layers.is_none_or(|wanted| wanted.contains(&entry.name)));
        // Where the manifest does not give the base's columns, its footers come in the same round as the layers'.
        let needs_parts = !covered_only && manifest.extension().is_none_or(|ours| ours.columns.is_none());
        let to_open: Vec<_> = needs_parts.then_some(None).into_iter().chain(entries.map(Some)).collect();
        let opened = concurrently(&to_open, opening_threads(&dataset), |entry| match entry {
            Some(entry) => Source::of_entry(&dataset, entry).map(Some),
            None => base.layouts().map(|_| None),
        })?;
        let sources: Vec<Source> = std::iter::once(base).chain(opened.into_iter().flatten()).collect();
        let columns = columns::resolve(&dataset, &sources, !covered_only)?;
        let schema = Arc::new(Schema::new(columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>()));
        Ok(Self { dataset, sources, columns, schema, covered_only, lacked: Vec::new() })
    }

    /// Shows each blob column as a reference struct, in place of its bytes.
    #[must_use]
    pub fn with_references(mut self) -> Self {
        for column in &mut self.columns {
            if let Content::Blob { as_reference, .. } = &mut column.content {
                *as_reference = true;
                column.field = Field::new(column.field.name(), blob::reference_type(), true);
            }
        }
        self.schema = Arc::new(Schema::new(self.columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>()));
        self
    }

    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// `sample_id` is always the first column.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of rows, where it is known without reading.
    pub fn exact_rows(&self) -> Option<u64> {
        (!self.covered_only && self.lacked.is_empty()).then(|| self.dataset.rows())
    }

    /// Whether `read` gives this column as [cells](crate::blob::Cell), which still have to be fetched.
    pub fn yields_cells(&self, column: usize) -> bool {
        matches!(self.columns[column].content, Content::Blob { as_reference: false, .. })
    }

    /// The `<m>_len` of a blob column, which is NULL in the same rows.
    pub fn length_column(&self, column: usize) -> Option<usize> {
        matches!(self.columns[column].content, Content::Blob { .. }).then_some(column + 1)
    }

    /// Cuts all ids into runs of up to `stripes` row groups. None crosses an index part.
    pub fn runs(&self, stripes: u64) -> impl Iterator<Item = Range<u64>> + '_ {
        self.dataset.manifest.index_shards.iter().flat_map(move |part| {
            cut(part.start_id..part.start_id + part.rows, part.start_id, stripes * Self::STRIPE_ROWS)
        })
    }

    /// Cuts ids of one run into the pieces that `read` takes.
    pub fn stripes(&self, ids: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let parts = &self.dataset.manifest.index_shards;
        let part = parts.partition_point(|part| part.start_id <= ids.start);
        cut(ids, parts[..part].last().map_or(0, |part| part.start_id), Self::STRIPE_ROWS)
    }
}

/// Splits `ids` at every multiple of `step` after `origin`.
fn cut(ids: Range<u64>, origin: u64, step: u64) -> impl Iterator<Item = Range<u64>> {
    let first = ids.start - (ids.start - origin) % step;
    (first..ids.end).step_by(step as usize).map(move |start| start.max(ids.start)..(start + step).min(ids.end))
}
