//! The commit of new rows, whether one writer has written them or many.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Column};
use super::classes::{Classes, Seen};
use super::index_writer::IndexWriter;
use super::layer_entries::{add_modalities, grow};
use super::merge::merge_last_parts;
use super::rows::MAX_PART_ROWS;
use super::shape::with_ids;
use super::{Mode, WriteOptions};
use crate::commit::{FileKind, Pins, Transaction, already_exists, conflict};
use crate::index::IndexFile;
use crate::manifest::{IndexPart, LayerEntry, Manifest, Modality, Operation};
use crate::{Dataset, Error, Result, Table};

/// An index file's path, and its number of rows.
pub(super) type Written = (String, u64);

/// Finished files, whose ids follow on from the version that the write began on.
#[derive(Serialize, Deserialize)]
pub(super) struct NewRows {
    pub columns: Vec<Column>,
    /// Those of the base.
    pub modalities: BTreeMap<String, Modality>,
    pub shards: u32,
    pub parts: Vec<Written>,
    /// For the columns that live in layers, by layer.
    pub layers: BTreeMap<String, Vec<LayerEntry>>,
    /// For linked blobs that lie in another shard than their row, by modality. Each becomes a layer of that name.
    pub strays: BTreeMap<String, Vec<LayerEntry>>,
    pub classes: Seen,
}

/// The id of a write's first row, unless another commit comes between.
pub(super) fn first_id(start: &Dataset, mode: Mode) -> u64 {
    if mode == Mode::Append { start.rows() } else { 0 }
}

impl NewRows {
    /// Adds the rows that follow these.
    pub fn extend(&mut self, next: Self) {
        self.columns.iter_mut().zip(&next.columns).for_each(|(column, other)| column.widen_to(other));
        add_modalities(&mut self.modalities, next.modalities);
        self.shards += next.shards;
        self.parts.extend(next.parts);
        for (own, more) in [(&mut self.layers, next.layers), (&mut self.strays, next.strays)] {
            more.into_iter().for_each(|(name, entries)| own.entry(name).or_default().extend(entries));
        }
        self.classes.merge(next.classes);
    }

    pub fn commit(&self, transaction: &Transaction, options: &WriteOptions, pins: &Pins) -> Result<u64> {
        let is_first = transaction.start.version() == 0;
        let operation = match options.mode {
            Mode::Append if self.parts.is_empty() && !is_first => return transaction.unchanged(),
            Mode::Append => Operation::Append,
            _ if is_first => Operation::Create,
            _ => Operation::Overwrite,
        };
        transaction.commit(operation, |head| {
            let mut manifest = self.add_to(transaction, options, head)?;
            manifest.extension_mut().files.extend(pins.digests.clone());
            Ok(manifest)
        })
    }

    fn add_to(&self, transaction: &Transaction, options: &WriteOptions, head: &Dataset) -> Result<Manifest> {
        let (mut manifest, mut catalog, mut classes) = foundation(transaction, options, head)?;
        let mut homes = self.columns.iter().filter_map(Column::home);
        if let Some(gone) = homes.find(|layer| catalog.at(Some(layer)).next().is_none()) {
            return Err(conflict(head, format_args!("layer '{gone}' was dropped")));
        }
        catalog.absorb(self.columns.iter(), head)?;
        if !classes.absorb(&self.classes.classes()) {
            return Err(conflict(head, "its classes were given other numbers"));
        }
        catalog.declare(None, &mut manifest)?;
        classes.record(&mut manifest);
        add_modalities(&mut manifest.modalities, self.modalities.clone());
        manifest.shards.count += self.shards;

        let (from, to) = (first_id(&transaction.start, options.mode), manifest.index.rows);
        let part_in_place = |(path, rows): &Written| Ok((moved(transaction, FileKind::Part, path, from, to)?, *rows));
        for (path, rows) in transaction.progress.each(head.root(), &self.parts, part_in_place)? {
            manifest.index_shards.push(IndexPart { path, start_id: manifest.index.rows, rows });
            manifest.index.rows += rows;
        }
        merge_last_parts(transaction, &mut manifest, MAX_PART_ROWS)?;
        let in_place = |entries: &[LayerEntry]| {
            transaction.progress.each(head.root(), entries, |entry| {
                Ok(LayerEntry { index: moved(transaction, FileKind::Layer, &entry.index, from, to)?, ..entry.clone() })
            })
        };
        for entries in self.layers.values() {
            grow(transaction, &mut manifest, &catalog, in_place(entries)?)?;
        }
        for (name, entries) in &self.strays {
            let column = catalog.0.iter().find(|column| column.is_blob() && &column.stored_name == name);
            let column = Column { layer: Some(name.clone()), ..column.expect("it has been absorbed").clone() };
            if catalog.at(Some(name)).next().is_none() {
                catalog.0.push(column);
            } else if !catalog.at(Some(name)).any(|known| known.is(&column)) {
                return Err(Error::argument(format_args!(
                    "the links of column '{name}' need a layer of that name, which has other columns"
                )));
            }
            grow(transaction, &mut manifest, &catalog, in_place(entries)?)?;
        }
        Ok(manifest)
    }
}

/// The manifest that the rows are added to, with its columns and classes.
fn foundation(
    transaction: &Transaction,
    options: &WriteOptions,
    head: &Dataset,
) -> Result<(Manifest, Catalog, Classes)> {
    let mut manifest = Manifest::clone(&head.manifest);
    match options.mode {
        Mode::Create if head.version() > 0 => return Err(already_exists(head.root())),
        Mode::Append if head.version() > 0 => {
            let table = Table::new(head.clone(), None)?;
            return Ok((manifest, Catalog::of(&table), Classes::of(&table)?));
        }
        _ => transaction.require_no_change(head)?,
    }
    (manifest.index.rows, manifest.shards.count, manifest.shards.shard_bytes_target) = (0, 0, options.shard_bytes);
    (manifest.index_shards, manifest.modalities, manifest.schema, manifest.layers) = Default::default();
    let ours = manifest.extension_mut();
    (ours.layers, ours.files) = Default::default();
    ours.numbering = transaction.files.id().to_owned();
    Ok((manifest, Catalog::default(), Classes::default()))
}

/// The same file, or a copy with other ids if other commits have changed the number of rows meanwhile.
fn moved(transaction: &Transaction, kind: FileKind, path: &str, from: u64, to: u64) -> Result<String> {
    if from == to {
        return Ok(path.to_owned());
    }
    let file = IndexFile::open(&transaction.start.root().resolve(path)?)?;
    Ok(IndexWriter::copy(&transaction.files, kind, &[file], |rows| with_ids(&rows, |id| id - from + to))?.0)
}
