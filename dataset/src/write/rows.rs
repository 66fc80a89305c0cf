//! Writing rows: the modes create, append and overwrite.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, is_not_null};
use arrow::datatypes::Schema;

use super::catalog::{Catalog, Column};
use super::classes::{Classes, Numbering};
use super::frames::{Framer, Placing};
use super::given::assign;
use super::index_writer::IndexWriter;
use super::layer_entries::{add_modalities, entry, grow};
use super::merge::merge_last_parts;
use super::shape::with_ids;
use super::{Job, Mode, WriteOptions, basenames};
use crate::commit::{FileKind, NewFiles, Pins, Transaction, already_exists, conflict};
use crate::index::IndexFile;
use crate::manifest::{IndexPart, Manifest, Operation};
use crate::{Dataset, Error, Result, Table};

/// What an update or a delete of one row has to rewrite.
const MAX_PART_ROWS: u64 = 1 << 17;

/// An index file's path, and its number of rows.
type Written = (String, u64);

pub(super) struct RowWriter {
    options: WriteOptions,
    numbering: Numbering,
    first_id: u64,
    rows: u64,
    base: Framer,
    part: Option<IndexWriter>,
    parts: Vec<Written>,
    /// For the columns that live in layers.
    layers: Vec<(Framer, Option<IndexWriter>)>,
    /// For linked blobs that lie in another shard than their row, by modality. Each becomes a layer of that name.
    strays: BTreeMap<String, IndexWriter>,
}

impl RowWriter {
    pub fn new(start: &Dataset, schema: &Schema, placing: &Placing, options: WriteOptions) -> Result<Self> {
        if options.mode == Mode::Overwrite && options.read_version.is_some_and(|read| read != start.version()) {
            return Err(conflict(start, "the rows that the query reads were changed"));
        }
        let (catalog, table, first_id, first_shard) = if options.mode == Mode::Append {
            let table = Table::new(start.clone(), None)?;
            (Catalog::of(&table), Some(table), start.rows(), start.manifest.shards.count)
        } else {
            Default::default()
        };
        let mut numbering = Numbering::new(table)?;
        let schema = numbering.apply(&RecordBatch::new_empty(Arc::new(schema.clone())))?.schema();
        let mut by_home: BTreeMap<Option<String>, Vec<_>> = BTreeMap::new();
        for given in assign(&schema, &catalog, None, |_, _| Ok(()))? {
            by_home.entry(given.column.layer.clone()).or_default().push(given);
        }
        let base = Framer::new(by_home.remove(&None).unwrap_or_default(), placing, first_shard)?;
        let layers =
            by_home.into_values().map(|givens| Ok((Framer::new(givens, placing, 0)?, None))).collect::<Result<_>>()?;
        Ok(Self {
            options,
            numbering,
            first_id,
            rows: 0,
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

    /// The manifest that the rows are added to, with its columns and classes.
    fn foundation(&self, transaction: &Transaction, head: &Dataset) -> Result<(Manifest, Catalog, Classes)> {
        let mut manifest = Manifest::clone(&head.manifest);
        match self.options.mode {
            Mode::Create if head.version() > 0 => return Err(already_exists(head.root())),
            Mode::Append if head.version() > 0 => {
                let table = Table::new(head.clone(), None)?;
                return Ok((manifest, Catalog::of(&table), Classes::of(&table)?));
            }
            _ => transaction.require_no_change(head)?,
        }
        (manifest.index.rows, manifest.shards.count, manifest.shards.shard_bytes_target) =
            (0, 0, self.options.shard_bytes);
        (manifest.index_shards, manifest.modalities, manifest.schema, manifest.layers) = Default::default();
        let ours = manifest.extension_mut();
        (ours.layers, ours.files) = Default::default();
        ours.numbering = transaction.files.id().to_owned();
        Ok((manifest, Catalog::default(), Classes::default()))
    }

    /// `layers` has the file for each of `self.layers` that has rows, and `strays` those of `self.strays`.
    fn add_to(
        &self,
        transaction: &Transaction,
        head: &Dataset,
        layers: &[Option<Written>],
        strays: &[(String, Written)],
    ) -> Result<Manifest> {
        let (mut manifest, mut catalog, mut classes) = self.foundation(transaction, head)?;
        if let Some(gone) =
            self.framers().filter_map(Framer::home).find(|layer| catalog.at(Some(layer)).next().is_none())
        {
            return Err(conflict(head, format_args!("layer '{gone}' was dropped")));
        }
        catalog.absorb(self.framers().flat_map(Framer::columns), head)?;
        if !classes.absorb(&self.numbering.used()) {
            return Err(conflict(head, "its classes were given other numbers"));
        }
        catalog.declare(None, &mut manifest)?;
        classes.record(&mut manifest);
        add_modalities(&mut manifest.modalities, self.base.modalities());
        manifest.shards.count += self.base.shard_names().len() as u32;

        let (from, to) = (self.first_id, manifest.index.rows);
        let in_place = |kind, file: &Written| moved(transaction, kind, file, from, to);
        for (path, rows) in
            transaction.progress.each(head.root(), &self.parts, |part| in_place(FileKind::Part, part))?
        {
            manifest.index_shards.push(IndexPart { path, start_id: manifest.index.rows, rows });
            manifest.index.rows += rows;
        }
        merge_last_parts(transaction, &mut manifest, MAX_PART_ROWS)?;
        for ((framer, _), file) in self.layers.iter().zip(layers) {
            if let Some((name, file)) = framer.home().zip(file.as_ref()) {
                grow(
                    transaction,
                    &mut manifest,
                    &catalog,
                    entry(name, in_place(FileKind::Layer, file)?, framer.modalities()),
                )?;
            }
        }
        for (name, file) in strays {
            let column = catalog.0.iter().find(|column| column.is_blob() && &column.stored_name == name);
            let column = Column { layer: Some(name.clone()), ..column.expect("it has been absorbed").clone() };
            if catalog.at(Some(name)).next().is_none() {
                catalog.0.push(column);
            } else if !catalog.at(Some(name)).any(|known| known.is(&column)) {
                return Err(Error::argument(format_args!(
                    "the links of column '{name}' need a layer of that name, which has other columns"
                )));
            }
            let modality =
                self.framers().flat_map(Framer::modalities).filter(|(modality, _)| modality == name).collect();
            grow(transaction, &mut manifest, &catalog, entry(name, in_place(FileKind::Layer, file)?, modality))?;
        }
        Ok(manifest)
    }
}

/// The same file, or a copy with other ids if other commits have changed the number of rows meanwhile.
fn moved(transaction: &Transaction, kind: FileKind, written: &Written, from: u64, to: u64) -> Result<Written> {
    if from == to {
        return Ok(written.clone());
    }
    let file = IndexFile::open(&transaction.start.root().resolve(&written.0)?)?;
    IndexWriter::copy(&transaction.files, kind, &[file], |rows| with_ids(&rows, |id| id - from + to))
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
        let (files, first) = (&transaction.files, self.first_id + self.rows);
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
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn commit(mut self: Box<Self>, transaction: &Transaction) -> Result<u64> {
        let (start, files) = (&transaction.start, &transaction.files);
        let operation = match self.options.mode {
            _ if start.version() == 0 && self.options.mode != Mode::Append => Operation::Create,
            Mode::Append if self.rows == 0 && start.version() > 0 => return transaction.unchanged(),
            Mode::Append => Operation::Append,
            _ => Operation::Overwrite,
        };
        self.base.finish(transaction)?;
        self.parts.extend(self.part.take().map(|part| part.finish(files)).transpose()?);
        let finish_layer = |(framer, index): &mut (Framer, Option<IndexWriter>)| {
            framer.finish(transaction)?;
            index.take().map(|index| index.finish(files)).transpose()
        };
        let layers = self.layers.iter_mut().map(finish_layer).collect::<Result<Vec<_>>>()?;
        let strays = std::mem::take(&mut self.strays).into_iter().map(|(name, index)| Ok((name, index.finish(files)?)));
        let strays = strays.collect::<Result<Vec<_>>>()?;
        let pins = Pins::new(start, self.framers().flat_map(Framer::linked_shards), self.options.pin)?;
        transaction.commit(operation, |head| {
            let mut manifest = self.add_to(transaction, head, &layers, &strays)?;
            manifest.extension_mut().files.extend(pins.digests.clone());
            Ok(manifest)
        })
    }
}
