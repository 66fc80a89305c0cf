//! How a table lies in its files, for engines that have a Parquet reader of their own.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use arrow::datatypes::{DataType, Fields};
use xxhash_rust::xxh3::Xxh3;

use super::Table;
use super::columns::Content;
use super::layout::{Layout, Stored};
use crate::storage::Object;
use crate::{Error, Location, Result};

/// The index parts that have rows, in order. A row's id is its part's first id plus its position.
#[derive(Debug)]
pub struct StoredTable {
    pub parts: Vec<(Location, Range<u64>)>,
    /// The number of columns in the first part.
    pub width: usize,
    /// Per column of the table, `None` where only [`Table::take`] can give its values.
    pub columns: Vec<Option<StoredColumn>>,
    /// Differs whenever one of the files does.
    pub fingerprint: u64,
}

/// A column that every part stores alike, with statistics that can be trusted, and that no layer adds to.
#[derive(Debug)]
pub struct StoredColumn {
    /// In the first part. Each other part has it under the same name.
    pub position: usize,
    /// May differ from the table's type, to which it still has to be cast.
    pub data_type: DataType,
}

impl Table {
    /// Opens every index file.
    pub fn stored(&self) -> Result<StoredTable> {
        let base = self.sources[0].layouts()?;
        let mut fingerprint = Xxh3::new();
        self.schema.hash(&mut fingerprint);
        for source in self.sources.iter().chain(&self.lacked) {
            source.layouts()?.iter().for_each(|layout| layout.file.stamp().hash(&mut fingerprint));
        }
        let mut next_id = 0;
        let parts = base.iter().map(|layout| {
            let start = next_id;
            next_id += layout.file.rows();
            (layout.file.location().clone(), start..next_id)
        });
        // Readers rename namesakes as they see fit, which is only safe where every part has the same ones.
        let names_agree = base.iter().all(|layout| layout.file.fields() == base[0].file.fields())
            || base.iter().all(|layout| names_are_distinct(layout.file.fields()));
        let columns = self.columns.iter().map(|column| {
            let stored = match &column.content {
                Content::Blob { .. } => return None,
                _ if column.sources != [0] || !names_agree => return None,
                Content::SampleId => Stored::SampleId,
                Content::Basename => Stored::Basename,
                Content::BlobLength { modality } => Stored::Length(modality),
                Content::Value { stored_name } => Stored::Value(stored_name),
            };
            stored_alike(&base, stored)
        });
        Ok(StoredTable {
            parts: parts.collect(),
            width: base.first().map_or(0, |layout| layout.file.fields().len()),
            columns: columns.collect(),
            fingerprint: Hasher::finish(&fingerprint),
        })
    }

    /// Fails if a part is no longer the file that this table opened, so that another reader would see other rows.
    pub fn check_parts_unchanged(&self) -> Result<()> {
        self.sources[0].layouts()?.iter().try_for_each(|layout| {
            let (location, stamp) = (layout.file.location(), layout.file.stamp());
            let changed = || Error::changed().at(location);
            (&Object::open(location)?.stamp == stamp).then_some(()).ok_or_else(changed)
        })
    }
}

fn names_are_distinct(fields: &Fields) -> bool {
    let mut seen = HashSet::new();
    fields.iter().all(|field| seen.insert(field.name().to_lowercase()))
}

fn stored_alike(parts: &[&Layout], stored: Stored<'_>) -> Option<StoredColumn> {
    let position = parts.first()?.position(stored)?;
    let data_type = parts[0].file.fields()[position].data_type();
    let is_alike = |part: &&Layout| {
        part.position(stored)
            .is_some_and(|at| part.file.fields()[at].data_type() == data_type && !part.file.holds_nan(at))
    };
    parts.iter().all(is_alike).then(|| StoredColumn { position, data_type: data_type.clone() })
}
