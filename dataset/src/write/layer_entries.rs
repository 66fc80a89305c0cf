//! A layer's entries in the manifest. It grows by one per commit, and they are merged so that they stay few.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;

use super::by_id::sorted;
use super::catalog::Catalog;
use super::index_writer::IndexWriter;
use super::merge::worth_merging;
use super::shape::{Shape, with_shards_renamed};
use crate::commit::{FileKind, NewFiles, Transaction};
use crate::manifest::{LayerEntry, Manifest, Modality, SHARDS_DIR};
use crate::table::Source;
use crate::{Dataset, Result};

pub(super) fn entry(name: &str, (index, rows): (String, u64), modalities: BTreeMap<String, Modality>) -> LayerEntry {
    LayerEntry { name: name.to_owned(), index, shards_dir: SHARDS_DIR.to_owned(), modalities, rows }
}

/// Of two declarations of a modality the first stands, unless it had seen no content.
pub(super) fn add_modalities(known: &mut BTreeMap<String, Modality>, more: BTreeMap<String, Modality>) {
    for (name, modality) in more {
        let known = known.entry(name).or_default();
        if known == &Modality::default() {
            *known = modality;
        }
    }
}

/// A new file for a layer's entry, with the columns `replacing`, and with each stripe's rows as `change` makes them.
pub(super) fn rewrite_entry(
    dataset: &Dataset,
    files: &NewFiles,
    source: &Source,
    replacing: &[Field],
    mut change: impl FnMut(&Range<u64>, RecordBatch) -> Result<RecordBatch>,
) -> Result<LayerEntry> {
    let (old, shape) = (source.entry().expect("a layer has an entry"), Shape::of_file(source.layout_at(0)?, replacing));
    let rows_of = |ids: &Range<u64>| change(ids, shape.read(source, ids)?);
    let written = IndexWriter::of_stripes(files, FileKind::Layer, &shape, 0..dataset.rows(), rows_of)?;
    let mut modalities = old.modalities.clone();
    add_modalities(&mut modalities, shape.modalities.into_iter().map(|name| (name, Modality::default())).collect());
    Ok(LayerEntry { shards_dir: old.shards_dir.clone(), ..entry(&old.name, written, modalities) })
}

/// Adds entries of one name to their layer, or the layer itself. `catalog` has all its columns.
pub(super) fn grow(
    transaction: &Transaction,
    manifest: &mut Manifest,
    catalog: &Catalog,
    new: Vec<LayerEntry>,
) -> Result<()> {
    let Some(name) = new.first().map(|entry| entry.name.clone()) else { return Ok(()) };
    catalog.declare(Some(&name), manifest)?;
    // Beside its other entries, so that the table's columns keep their order.
    let end =
        manifest.layers.iter().rposition(|entry| entry.name == name).map_or(manifest.layers.len(), |last| last + 1);
    let last = end + new.len() - 1;
    manifest.layers.splice(end..end, new);
    let draft = transaction.draft(manifest)?;
    let entries: Vec<&LayerEntry> = draft.manifest.entries_of(&name).collect();
    // ferroload looks for a modality only in the last entry that declares it.
    let count = match entries.iter().any(|entry| !entry.modalities.is_empty()) {
        true => entries.len(),
        false => worth_merging(entries.iter().rev().map(|entry| Some(manifest.digest(&entry.index)?.size))),
    };
    let merging = &entries[entries.len() - count..];
    if merging.len() < 2 {
        return Ok(());
    }
    let sources = merging.iter().map(|entry| Source::of_entry(&draft, entry)).collect::<Result<Vec<_>>>()?;
    let files = sources.iter().map(|source| source.layout_at(0)).collect::<Result<Vec<_>>>()?;
    let mut shape = Shape::of_columns(catalog.at(Some(&name)), files.iter().any(|file| !file.name_hashes.is_empty()))?;
    shape.row_bytes = files.iter().map(|layout| layout.file.row_bytes()).max().unwrap_or(0);
    let written = IndexWriter::of_stripes(&transaction.files, FileKind::Layer, &shape, 0..draft.rows(), |ids| {
        transaction.progress.check()?;
        let piece = |source: &Source| {
            let (from, to) = (draft.root().resolve(source.shards_dir())?, draft.root().resolve(SHARDS_DIR)?);
            with_shards_renamed(shape.read(source, ids)?, |name| {
                Ok(to.path_to(&from.resolve(name)?).unwrap_or_default())
            })
        };
        let holding = sources.iter().filter(|source| source.may_hold(ids).unwrap_or(true));
        sorted(&shape.schema, &holding.map(piece).collect::<Result<Vec<_>>>()?)
    })?;
    let mut modalities = BTreeMap::new();
    merging.iter().for_each(|entry| add_modalities(&mut modalities, entry.modalities.clone()));
    manifest.layers[last] = entry(&name, written, modalities);
    let merged: HashSet<&str> = merging.iter().map(|entry| entry.index.as_str()).collect();
    manifest.layers.retain(|entry| entry.name != name || !merged.contains(entry.index.as_str()));
    Ok(())
}
