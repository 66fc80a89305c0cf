//! Writing a layer: columns for rows that are there.

use std::ops::Range;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Field, Schema, UInt64Type};

use super::by_id::{Sorter, check_keys, keys, require_keys};
use super::catalog::{Catalog, Column};
use super::frames::{Framer, Placing};
use super::given::assign;
use super::index_writer::IndexWriter;
use super::layer_commit::{NewEntries, kept_entries};
use super::layer_entries::entry;
use super::shape::{BASENAME, ids_of};
use super::{Job, Mode, WriteOptions};
use crate::commit::{FileKind, Pins, Transaction};
use crate::table::Source;
use crate::{Dataset, Error, Result, Table, is_blob};

pub(super) struct LayerWriter {
    name: String,
    options: WriteOptions,
    table: Table,
    framer: Framer,
    sorter: Sorter,
    has_rows: bool,
}

impl Dataset {
    /// Whether it has the layer, which is an error unless a function with this key made it.
    pub fn has_layer_under(&self, name: &str, key: &str) -> Result<bool> {
        let Some(entry) = self.manifest.entries_of(name).next() else { return Ok(false) };
        let how = match self.manifest.layer_facts(entry).and_then(|facts| facts.key.as_deref()) {
            Some(own) if own == key => return Ok(true),
            Some(own) => {
                format!("computed under the key '{own}', not '{key}'. If the results are the same, pass that key")
            }
            None => "not made by add_layer. Choose another name".to_owned(),
        };
        Err(Error::exists(format_args!(
            "dataset {}: layer '{name}' was {how}; to compute it afresh, pass replace=True",
            self.root
        )))
    }
}

/// Refuses a write to a layer that is there already, or that another function has begun.
pub(super) fn require_writable_layer(start: &Dataset, name: &str, options: &WriteOptions) -> Result<()> {
    match (options.mode, &options.key) {
        (Mode::Create, _) if start.manifest.entries_of(name).next().is_some() => {
            let root = start.root();
            Err(Error::exists(format_args!(
                "dataset {root} has a layer '{name}' already; append to it, or overwrite it"
            )))
        }
        (Mode::Append, Some(key)) => start.has_layer_under(name, key).map(drop),
        _ => Ok(()),
    }
}

impl LayerWriter {
    pub fn new(
        start: &Dataset,
        schema: &Schema,
        name: &str,
        placing: &Placing,
        options: &WriteOptions,
    ) -> Result<Self> {
        require_keys(schema)?;
        let exists = start.manifest.entries_of(name).next().is_some();
        let table = Table::new(start.clone(), None)?;
        let mut catalog = Catalog::of(&table);
        if options.mode == Mode::Overwrite {
            catalog.forget(name);
        }
        let taken = |what: &str, column: &Column| {
            let (root, name, place) = (start.root(), &column.shown_name, column.place());
            Error::argument(format_args!(
                "dataset {root} has a column '{name}' already, in {place}; give {what} another name"
            ))
        };
        let is_own = |column: &Column| column.home() == Some(name);
        let givens = assign(schema, &catalog, Some(name), |_: &Field, known: Option<&Column>| {
            known.filter(|known| !is_own(known)).map_or(Ok(()), |known| Err(taken("the layer's", known)))
        })?;
        if let Some(known) =
            catalog.0.iter().find(|column| !exists && column.shown_name.to_lowercase() == name.to_lowercase())
        {
            return Err(taken("the layer", known));
        }
        // These would be dropped as made afresh, which is right only beside their blobs.
        for known in catalog.0.iter().filter(|column| column.is_blob() && !is_own(column)) {
            let shown_name = format!("{}_len", known.shown_name);
            if schema.field_with_name(&shown_name).is_ok_and(|field| !is_blob(field.data_type())) {
                return Err(taken("the layer's", &Column { shown_name, ..known.clone() }));
            }
        }
        if givens.is_empty() {
            return Err(Error::argument(format_args!("layer '{name}' has no column besides sample_id and basename")));
        }
        let framer = Framer::new(givens, placing, 0)?;
        let sorter = Sorter::new(start, &framer.shape.schema)?;
        Ok(Self { name: name.to_owned(), options: options.clone(), table, framer, sorter, has_rows: false })
    }

    /// Sorts and checks the rows, and closes its files.
    pub fn finish(self, transaction: &Transaction) -> Result<NewEntries> {
        let Self { name, options, table, mut framer, sorter, has_rows } = self;
        let start = &transaction.start;
        let (kept, rows) = (kept_entries(start, &name, options.mode)?, sorter.finish()?);
        let columns = framer.columns().into_iter().cloned().collect();
        if !has_rows && !kept.is_empty() {
            return Ok(NewEntries { columns, entries: Vec::new() });
        }
        framer.finish(transaction)?;
        let mut index = IndexWriter::new(&transaction.files, FileKind::Layer, &framer.shape.schema)?;
        for stripe in rows.stripes(start.rows()) {
            transaction.progress.check()?;
            let rows = rows.within(&stripe)?;
            check_keys(&table, ids_of(&rows), rows.column(BASENAME).as_string())?;
            if let Some(id) = first_covered(&kept, &stripe, ids_of(&rows))? {
                return Err(Error::argument(format_args!(
                    "layer '{name}' has sample_id {id} already; to change it, update it"
                )));
            }
            index.write(&rows)?;
        }
        Ok(NewEntries { columns, entries: vec![entry(&name, index.finish(&transaction.files)?, framer.modalities())] })
    }
}

/// The first of `ids`, which lie in `stripe`, that the layer has a row for.
fn first_covered(layer: &[Source], stripe: &Range<u64>, ids: &[u64]) -> Result<Option<u64>> {
    let covered = Source::covered(layer, stripe)?;
    Ok(ids.iter().copied().find(|id| covered.value((id - stripe.start) as usize)))
}

impl Job for LayerWriter {
    fn write(&mut self, transaction: &Transaction, batch: &RecordBatch) -> Result<()> {
        let (ids, basenames) = keys(&transaction.start, batch)?;
        // All rows are checked once they are sorted, but hours of work should not go into those of another dataset.
        if !std::mem::replace(&mut self.has_rows, true) {
            check_keys(&self.table, &ids.as_primitive::<UInt64Type>().values()[..1], &basenames)?;
        }
        let frames = self.framer.frames(transaction, &ids, &basenames, batch)?;
        if let Some((column, _)) = frames.strays.first() {
            return Err(Error::argument(format_args!(
                "column '{column}' lies in other shards than the layer's first blobs; link it as a layer of its own"
            )));
        }
        self.sorter.push(frames.rows)
    }

    fn commit(self: Box<Self>, transaction: &Transaction) -> Result<u64> {
        let (name, options, linked) = (self.name.clone(), self.options.clone(), self.framer.linked_shards().to_vec());
        let entries = self.finish(transaction)?;
        entries.commit(transaction, &name, &options, &Pins::new(transaction, linked.iter(), options.pin)?)
    }
}
