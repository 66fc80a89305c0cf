//! Commits that bring no new values: deleting rows, dropping a layer, and going back to a version.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;

use super::adoption::adopt;
use super::catalog::Catalog;
use super::classes::Classes;
use super::index_writer::IndexWriter;
use super::layer_entries::rewrite_entry;
use super::shape::{Shape, ids_of, with_ids};
use crate::commit::{FileKind, Transaction};
use crate::manifest::{IndexPart, Manifest, Operation};
use crate::table::Source;
use crate::{Dataset, Progress, Result, Table, Version};

/// Which rows stay, and the ids that they get.
struct Survivors {
    kept: BooleanBuffer,
    /// Each 64 rows' bits, and how many stay before them.
    words: Vec<(u64, u64)>,
}

impl Survivors {
    fn new(kept: BooleanBuffer) -> Self {
        let count = |before: &mut u64, word: u64| {
            Some((word, std::mem::replace(before, *before + u64::from(word.count_ones()))))
        };
        Self { words: kept.bit_chunks().iter_padded().scan(0, count).collect(), kept }
    }

    /// How many stay before `id`.
    fn new_id(&self, id: u64) -> u64 {
        let (word, before) = self.words[(id / 64) as usize];
        before + u64::from((word & ((1 << (id % 64)) - 1)).count_ones())
    }

    fn of(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let stays = BooleanArray::from_iter(ids_of(rows).iter().map(|&id| self.kept.value(id as usize)));
        with_ids(&filter_record_batch(rows, &stays)?, |&id| self.new_id(id))
    }
}

impl Dataset {
    /// Commits this version without the rows whose ids, in `Int64` arrays, are given. The others are renumbered.
    pub fn delete(&self, ids: impl Iterator<Item = Result<ArrayRef>>, progress: &Progress) -> Result<u64> {
        let mut kept = BooleanBufferBuilder::new(self.rows() as usize);
        kept.append_n(self.rows() as usize, true);
        for ids in ids {
            ids?.as_primitive::<Int64Type>().values().iter().for_each(|&id| kept.set_bit(id as usize, false));
        }
        let (survivors, transaction) =
            (Survivors::new(kept.finish()), Transaction::begin(self.clone(), adopt, progress)?);
        let Some(first) = survivors.kept.iter().position(|stays| !stays) else { return transaction.unchanged() };
        let (renumbered, files) = (first as u64..self.rows(), &transaction.files);
        transaction.commit(Operation::Delete, |head| {
            transaction.require_no_change(head)?;
            let (mut manifest, table) = (Manifest::clone(&head.manifest), Table::new(head.clone(), None)?);
            // Neither a column's type nor a class may depend on the rows that go.
            let catalog = Catalog::of(&table);
            for home in std::iter::once(None).chain(head.layer_names().into_iter().map(Some)) {
                catalog.declare(home, &mut manifest)?;
            }
            Classes::of(&table)?.record(&mut manifest);

            let base = &table.sources[0];
            let parts = progress.each(head.root(), &head.manifest.index_shards, |part| {
                let ids = part.start_id..part.start_id + part.rows;
                if ids.end <= renumbered.start {
                    return Ok(Some(part.clone()));
                } else if survivors.kept.slice(ids.start as usize, part.rows as usize).count_set_bits() == 0 {
                    return Ok(None);
                }
                let shape = Shape::of_file(base.layout_at(ids.start)?, &[]);
                let rows_of = |ids: &Range<u64>| survivors.of(&shape.read(base, ids)?);
                let (path, rows) = IndexWriter::of_stripes(files, FileKind::Part, &shape, ids, rows_of)?;
                Ok(Some(IndexPart { path, start_id: survivors.new_id(part.start_id), rows }))
            })?;
            manifest.index_shards = parts.into_iter().flatten().collect();
            manifest.index.rows = survivors.kept.count_set_bits() as u64;
            manifest.layers = progress.each(head.root(), &table.sources[1..], |layer| match layer.entry() {
                Some(entry) if !layer.may_hold(&renumbered)? => Ok(entry.clone()),
                _ => rewrite_entry(head, files, layer, &[], |_, rows| {
                    progress.check().and_then(|()| survivors.of(&rows))
                }),
            })?;
            manifest.extension_mut().numbering = files.id().to_owned();
            transaction.forget_unused_shards(&mut manifest).map(|()| manifest)
        })
    }

    pub fn drop_layer(&self, name: &str) -> Result<u64> {
        self.require_layer(name)?;
        let transaction = Transaction::begin(self.clone(), adopt, &Progress::default())?;
        transaction.commit(Operation::DropLayer, |head| {
            head.require_layer(name)?;
            let mut manifest = Manifest::clone(&head.manifest);
            manifest.layers.retain(|entry| entry.name != name);
            manifest.extension_mut().layers.remove(name);
            transaction.forget_unused_shards(&mut manifest).map(|()| manifest)
        })
    }

    /// Commits a version that has the content of an earlier one.
    pub fn restore(&self, version: &Version) -> Result<u64> {
        let number = self.find(version)?.version();
        let transaction = Transaction::begin(self.clone(), adopt, &Progress::default())?;
        let earlier = transaction.start.at(number)?;
        let _hold = earlier.hold()?;
        // Fails for a layer that ferroload has since grown in place.
        for entry in &earlier.manifest.layers {
            Source::of_entry(&earlier, entry)?.may_hold(&(0..earlier.rows()))?;
        }
        transaction.commit(Operation::Restore, |head| {
            transaction.require_no_change(head)?;
            let (mut manifest, latest) =
                (Manifest::clone(&earlier.manifest), head.manifest.extension().cloned().unwrap_or_default());
            let ours = manifest.extension_mut();
            ours.layers.retain(|name, _| {
                earlier.manifest.entries_of(name).all(|entry| earlier.manifest.layer_facts(entry).is_some())
            });
            ours.adopted = latest.adopted;
            ours.files.extend(latest.files);
            // Otherwise a later append would give other rows the ids that the head has now.
            if (&ours.numbering, earlier.rows()) != (&latest.numbering, head.rows()) {
                ours.numbering = transaction.files.id().to_owned();
            }
            transaction.forget_unused_shards(&mut manifest).map(|()| manifest)
        })
    }
}
