//! Writing rows: the modes create, append and overwrite.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, is_not_null};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::classes::{Classes, Numbering};
use super::frames::{Framer, Placing};
use super::given::assign;
use super::index_writer::IndexWriter;
use super::layer_entries::entry;
use super::row_commit::{NewRows, Written, first_id};
use super::{Job, Mode, WriteOptions, basenames};
use crate::commit::{FileKind, NewFiles, Pins, Transaction};
use crate::{Dataset, Result, Table};

/// What an update or a delete of one row has to rewrite.
pub(super) const MAX_PART_ROWS: u64 = 1 << 17;

/// What comes before a writer's rows in a write that it shares with others.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Before {
    pub rows: u64,
    pub shards: u32,
    /// All that the write adds to the dataset's.
    pub classes: Classes,
}

pub(super) struct RowWriter {
    options: WriteOptions,
    numbering: Numbering,
    pub next_id: u64,
    base: Framer,
    part: Option<IndexWriter>,
    parts: Vec<Written>,
    /// For the columns that live in layers.
    layers: Vec<(Framer, Option<IndexWriter>)>,
    /// For linked blobs that lie in another shard than their row, by modality.
    strays: BTreeMap<String, IndexWriter>,
}

impl RowWriter {
    pub fn new(
        start: &Dataset,
        schema: &Schema,
        placing: &Placing,
        options: WriteOptions,
        before: Before,
    ) -> Result<Self> {
        let (catalog, table, first_shard) = if options.mode == Mode::Append {
            let table = Table::new(start.clone(), None)?;
            (Catalog::of(&table), Some(table), start.manifest.shards.count)
        } else {
            Default::default()
        };
        let mut numbering = Numbering::new(table)?;
        numbering.learn(before.classes);
        let schema = numbering.apply(&RecordBatch::new_empty(Arc::new(schema.clone())))?.schema();
        let mut by_home: BTreeMap<Option<String>, Vec<_>> = BTreeMap::new();
        for given in assign(&schema, &catalog, None, |_, _| Ok(()))? {
            by_home.entry(given.column.layer.clone()).or_default().push(given);
        }
        let base = Framer::new(by_home.remove(&None).unwrap_or_default(), placing, first_shard + before.shards)?;
        let layers =
            by_home.into_values().map(|givens| Ok((Framer::new(givens, placing, 0)?, None))).collect::<Result<_>>()?;
        Ok(Self {
            next_id: first_id(start, options.mode) + before.rows,
            options,
            numbering,
            base,
            part: None,
            parts: Vec::new(),
            layers,
            strays: BTreeMap::new(),
        })
    }

    fn write_base(&mut self, files: &NewFiles, mut rows: RecordBatch) -> Result<()> {
        while rows.num_rows() > 0 {
            let part = IndexWriter::in_slot(&mut self.part, files, FileKind::Part, rows.schema_ref())?;
            let taken = rows.num_rows().min((MAX_PART_ROWS - part.rows) as usize);
            part.write(&rows.slice(0, taken))?;
            rows = rows.slice(taken, rows.num_rows() - taken);
            if let Some(full) = self.part.take_if(|part| part.rows == MAX_PART_ROWS) {
                self.parts.push(full.finish(files)?);
            }
        }
        Ok(())
    }

    fn framers(&self) -> impl Iterator<Item = &Framer> {
        std::iter::once(&self.base).chain(self.layers.iter().map(|(framer, _)| framer))
    }

    /// Closes its files.
    pub fn finish(&mut self, transaction: &Transaction) -> Result<NewRows> {
        let (files, mut layers, mut strays) = (&transaction.files, BTreeMap::new(), BTreeMap::new());
        self.base.finish(transaction)?;
        self.parts.extend(self.part.take().map(|part| part.finish(files)).transpose()?);
        for (framer, index) in &mut self.layers {
            framer.finish(transaction)?;
            if let Some((name, index)) = framer.home().zip(index.take()) {
                layers.insert(name.to_owned(), vec![entry(name, index.finish(files)?, framer.modalities())]);
            }
        }
        for (name, index) in std::mem::take(&mut self.strays) {
            let modality = self.framers().flat_map(Framer::modalities).filter(|(own, _)| own == &name).collect();
            strays.insert(name.clone(), vec![entry(&name, index.finish(files)?, modality)]);
        }
        Ok(NewRows {
            columns: self.framers().flat_map(Framer::columns).cloned().collect(),
            modalities: self.base.modalities(),
            shards: self.base.shard_names().len() as u32,
            parts: std::mem::take(&mut self.parts),
            layers,
            strays,
            classes: std::mem::take(&mut self.numbering.seen),
        })
    }
}

/// A row whose values for a layer are all NULL stays outside it, so that `add_layer` computes them.
fn with_any_value(rows: &RecordBatch) -> Result<RecordBatch> {
    let mut has_value = BooleanBuffer::new_unset(rows.num_rows());
    for (array, _) in rows.columns().iter().zip(rows.schema_ref().fields()).filter(|(_, field)| field.is_nullable()) {
        has_value = &has_value | is_not_null(array)?.values();
    }
    Ok(filter_record_batch(rows, &BooleanArray::new(has_value, None))?)
}

impl Job for RowWriter {
    fn write(&mut self, transaction: &Transaction, batch: &RecordBatch) -> Result<()> {
        let (files, first) = (&transaction.files, self.next_id);
        let (basenames, batch) = (basenames::given_or_made(batch, first)?, self.numbering.apply(batch)?);
        let ids: ArrayRef = Arc::new(UInt64Array::from_iter_values(first..first + batch.num_rows() as u64));
        let base = self.base.frames(transaction, &ids, &basenames, &batch)?;
        let mut strays = base.strays;
        self.write_base(files, base.rows)?;
        for (framer, index) in &mut self.layers {
            let frames = framer.frames(transaction, &ids, &basenames, &batch)?;
            strays.extend(frames.strays);
            let rows = with_any_value(&frames.rows)?;
            if rows.num_rows() > 0 {
                IndexWriter::in_slot(index, files, FileKind::Layer, rows.schema_ref())?.write(&rows)?;
            }
        }
        for (modality, rows) in strays {
            let mut index = self.strays.remove(&modality);
            IndexWriter::in_slot(&mut index, files, FileKind::Layer, rows.schema_ref())?.write(&rows)?;
            self.strays.extend(index.map(|index| (modality, index)));
        }
        self.next_id += batch.num_rows() as u64;
        Ok(())
    }

    fn commit(mut self: Box<Self>, transaction: &Transaction) -> Result<u64> {
        let rows = self.finish(transaction)?;
        let pins = Pins::new(transaction, self.framers().flat_map(Framer::linked_shards), self.options.pin)?;
        rows.commit(transaction, &self.options, &pins)
    }
}
