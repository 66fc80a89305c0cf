//! Changing small columns where they live. Only the index files that hold a changed row are rewritten.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave};
use arrow::datatypes::{Field, Schema};

use super::Job;
use super::by_id::{ById, Sorter, check_keys, keys, require_keys};
use super::catalog::{Catalog, Column, Home};
use super::classes::{CLASS_COLUMNS, Classes};
use super::given::{Given, assign};
use super::index_writer::IndexWriter;
use super::layer_entries::{entry, grow, rewrite_entry};
use super::shape::{BASENAME, Shape, ids_of};
use crate::commit::{FileKind, Transaction, conflict};
use crate::manifest::{IndexPart, Manifest, Operation};
use crate::table::Source;
use crate::{BlobReader, Dataset, Error, Result, Table, convert, is_blob};

pub(super) struct Updater {
    table: Table,
    /// An earlier version, from which the new values may have been computed.
    read: Option<Table>,
    /// In the shape's order.
    givens: Vec<Given>,
    /// That of a layer with just these columns.
    shape: Shape,
    sorter: Sorter,
}

impl Updater {
    /// With `layer`, the columns must be that layer's.
    pub fn new(start: &Dataset, schema: &Schema, layer: Home<'_>, read: Option<Dataset>) -> Result<Self> {
        require_keys(schema)?;
        layer.map_or(Ok(()), |layer| start.require_layer(layer))?;
        let table = Table::new(start.clone(), None)?;
        let mut givens = assign(schema, &Catalog::of(&table), layer, |field, known| {
            let why = match known {
                None => "the dataset has no such column; add it as a new layer".to_owned(),
                Some(known) if known.is_blob() || is_blob(field.data_type()) => "it is a blob; leave it out".to_owned(),
                Some(known) if layer.is_some() && known.home() != layer => format!("it lives in {}", known.place()),
                Some(_) => return Ok(()),
            };
            Err(Error::argument(format_args!("dataset {}: cannot update '{}': {why}", start.root(), field.name())))
        })?;
        if givens.is_empty() {
            return Err(Error::argument("the source has no column to update besides sample_id and basename"));
        }
        let shape = Shape::of_columns(givens.iter().map(|given| &given.column), false)?;
        givens.sort_by_cached_key(|given| shape.position(&given.column.stored_name));
        let read = read.map(|version| Table::new(version, None)).transpose()?;
        Ok(Self { read, sorter: Sorter::new(start, &shape.schema)?, table, givens, shape })
    }
}

impl Job for Updater {
    fn write(&mut self, transaction: &Transaction, batch: &RecordBatch) -> Result<()> {
        let (ids, basenames) = keys(&transaction.start, batch)?;
        let values = self.givens.iter_mut().map(|given| given.take(batch)).collect::<Result<_>>()?;
        self.sorter.push(self.shape.without_blobs(ids, Arc::new(basenames), values)?)
    }

    fn commit(self: Box<Self>, transaction: &Transaction) -> Result<u64> {
        let (changes, start) = (self.sorter.finish()?, &transaction.start);
        if !changes.has_any(&(0..start.rows())) {
            return transaction.unchanged();
        }
        let columns: Vec<Column> = self.givens.into_iter().map(|given| given.column).collect();
        for stripe in changes.stripes(start.rows()) {
            transaction.progress.check()?;
            let rows = changes.within(&stripe)?;
            check_keys(&self.table, ids_of(&rows), rows.column(BASENAME).as_string())?;
            self.read.iter().try_for_each(|read| require_same_values(read, &self.table, ids_of(&rows), &columns))?;
        }
        transaction.commit(Operation::Update, |head| {
            transaction.require_same_ids(head)?;
            let table = Table::new(head.clone(), None)?;
            Update { transaction, table: &table, columns: &columns, shape: &self.shape, changes: &changes }.apply()
        })
    }
}

/// What an update replaces must still be what its source has read, or another writer's change would be lost.
fn require_same_values(read: &Table, now: &Table, ids: &[u64], columns: &[Column]) -> Result<()> {
    let ids = &ids[..ids.partition_point(|&id| id < read.dataset().rows())];
    for name in columns.iter().map(|column| &column.shown_name) {
        let values = |table: &Table| {
            table.schema().index_of(name).ok().map(|at| table.take(ids, at, &BlobReader::default())).transpose()
        };
        if let Some((before, after)) = values(read)?.zip(values(now)?)
            && convert(&before, after.data_type()).is_ok_and(|before| before.to_data() != after.to_data())
        {
            return Err(conflict(
                now.dataset(),
                format_args!("values of '{name}' that the query has read were changed"),
            ));
        }
    }
    Ok(())
}

/// The changes, and the version that they are made to.
struct Update<'a> {
    transaction: &'a Transaction,
    table: &'a Table,
    columns: &'a [Column],
    shape: &'a Shape,
    changes: &'a ById,
}

impl Update<'_> {
    fn apply(&self) -> Result<Manifest> {
        let head = self.table.dataset();
        let (mut manifest, mut catalog) = (Manifest::clone(&head.manifest), Catalog::of(self.table));
        // A column that ferroload has stored in several places is changed in all, so that no old value shows through.
        let mut changed = Vec::new();
        for column in self.columns {
            let homes = catalog.0.iter().filter(|known| known.is(column));
            let copies: Vec<_> = homes.map(|known| Column { layer: known.layer.clone(), ..column.clone() }).collect();
            if copies.is_empty() {
                return Err(conflict(head, format_args!("column '{}' was dropped", column.shown_name)));
            }
            changed.extend(copies);
        }
        catalog.absorb(changed.iter(), head)?;
        for home in std::iter::once(None).chain(head.layer_names().into_iter().map(Some)) {
            let own = changed.iter().filter(|column| column.home() == home);
            let fields = own.clone().map(Column::stored_field).collect::<Result<Vec<_>>>()?;
            if fields.is_empty() {
                continue;
            }
            catalog.declare(home, &mut manifest)?;
            let Some(layer) = home else {
                self.change_parts(&mut manifest, &fields)?;
                continue;
            };
            let entries = Source::of_layer(head, layer)?;
            entries.iter().try_for_each(|source| self.change_entry(&mut manifest, source, &fields))?;
            let is_first_home = |column: &&Column| {
                changed.iter().find(|other| other.is(column)).is_some_and(|first| first.home() == home)
            };
            let first_here = own.filter(is_first_home).map(Column::stored_field).collect::<Result<Vec<_>>>()?;
            if let Some(written) = self.uncovered_rows(&entries, first_here)? {
                grow(self.transaction, &mut manifest, &catalog, vec![entry(layer, written, Default::default())])?;
            }
        }
        if self.columns.iter().any(|column| CLASS_COLUMNS.contains(&column.shown_name.as_str())) {
            let draft = Table::new(self.transaction.draft(&mut manifest)?, None)?;
            Classes::of(self.table)?.recounted(&draft)?.record(&mut manifest);
        }
        Ok(manifest)
    }

    /// The values may have been computed from what the file held, so a later change to it must not be lost.
    fn require_unchanged(&self, path: &str) -> Result<()> {
        let is_same = self.transaction.start.manifest.index_files().any(|(known, _)| known == path);
        if is_same { Ok(()) } else { Err(conflict(self.table.dataset(), "rows near those to update were changed")) }
    }

    fn change_parts(&self, manifest: &mut Manifest, fields: &[Field]) -> Result<()> {
        let base = &self.table.sources[0];
        manifest.index_shards =
            self.transaction.progress.each(self.table.dataset().root(), &manifest.index_shards, |part| {
                let ids = part.start_id..part.start_id + part.rows;
                if !self.changes.has_any(&ids) {
                    return Ok(part.clone());
                }
                self.require_unchanged(&part.path)?;
                let shape = Shape::of_file(base.layout_at(part.start_id)?, fields);
                let rows_of = |ids: &Range<u64>| self.changed(ids, shape.read(base, ids)?, fields);
                let (path, _) = IndexWriter::of_stripes(&self.transaction.files, FileKind::Part, &shape, ids, rows_of)?;
                Ok(IndexPart { path, ..*part })
            })?;
        Ok(())
    }

    fn change_entry(&self, manifest: &mut Manifest, source: &Source, fields: &[Field]) -> Result<()> {
        let head = self.table.dataset();
        for stripe in self.changes.stripes(head.rows()) {
            let covered = Source::covered(std::slice::from_ref(source), &stripe)?;
            if ids_of(&self.changes.within(&stripe)?).iter().any(|id| covered.value((id - stripe.start) as usize)) {
                let entry =
                    manifest.layers.iter_mut().find(|entry| source.entry() == Some(entry)).expect("it is the head's");
                self.require_unchanged(&entry.index)?;
                *entry = rewrite_entry(head, &self.transaction.files, source, fields, |ids, rows| {
                    self.changed(ids, rows, fields)
                })?;
                break;
            }
        }
        Ok(())
    }

    /// A file's rows of one stripe, with the new values in `fields`.
    fn changed(&self, stripe: &Range<u64>, rows: RecordBatch, fields: &[Field]) -> Result<RecordBatch> {
        self.transaction.progress.check()?;
        let changes = self.changes.within(stripe)?;
        let pick = |(row, id)| ids_of(&changes).binary_search(id).map_or((0, row), |change| (1, change));
        let picks: Vec<(usize, usize)> = ids_of(&rows).iter().enumerate().map(pick).collect();
        let mut arrays = rows.columns().to_vec();
        for field in fields {
            // A value may be named like a structural column, which comes before it.
            let position = rows
                .schema_ref()
                .fields()
                .iter()
                .rposition(|own| own.name() == field.name())
                .expect("the shape has it");
            arrays[position] =
                interleave(&[&arrays[position], changes.column(self.shape.position(field.name()))], &picks)?;
        }
        Ok(RecordBatch::try_new(rows.schema(), arrays)?)
    }

    /// A file of the changed rows that the layer lacks, if any of them gets a value.
    fn uncovered_rows(&self, layer: &[Source], fields: Vec<Field>) -> Result<Option<(String, u64)>> {
        let (files, shape, mut index) = (&self.transaction.files, Shape::new(Vec::new(), false, fields), None);
        for stripe in self.changes.stripes(self.table.dataset().rows()) {
            let (changes, covered) = (self.changes.within(&stripe)?, Source::covered(layer, &stripe)?);
            let values = shape.values.iter().map(|field| Arc::clone(changes.column(self.shape.position(field.name()))));
            let values: Vec<ArrayRef> = values.collect();
            let is_new = |(row, id): (usize, &u64)| {
                !covered.value((id - stripe.start) as usize)
                    && values.iter().any(|array| !array.data_type().is_null() && array.is_valid(row))
            };
            let new = BooleanArray::from_iter(ids_of(&changes).iter().enumerate().map(is_new));
            if new.true_count() > 0 {
                let rows =
                    shape.without_blobs(Arc::clone(changes.column(0)), Arc::clone(changes.column(BASENAME)), values)?;
                IndexWriter::in_slot(&mut index, files, FileKind::Layer, &shape.schema)?
                    .write(&filter_record_batch(&rows, &new)?)?;
            }
        }
        index.map(|index| index.finish(files)).transpose()
    }
}
