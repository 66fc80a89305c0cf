use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use ferrosql_dataset::blob::{Cell, slices_by_bytes};
use ferrosql_dataset::{BlobReader, Result, Sizing, batch_bytes};

use crate::import::{Emit, ImportTable, Source};
use crate::query::Finish;
use crate::{Batches, Query, RowPlan, Session};

/// What the rows of a query's parcels mean. The fields are those of a [`RowPlan`].
struct Meaning {
    listed_cells: Vec<usize>,
    /// If not, `finish` may fetch from any of the query's shards.
    has_all_cells: bool,
    finish: Option<Finish>,
    schema: SchemaRef,
    cells: Vec<usize>,
    blobs: Arc<BlobReader>,
}

impl Meaning {
    fn of(plan: RowPlan) -> (Self, Batches) {
        let RowPlan { rows, listed_cells, all_listed_cells, finish, schema, cells, blobs, .. } = plan;
        let (has_all_cells, listed_cells) = (all_listed_cells.is_some(), all_listed_cells.unwrap_or(listed_cells));
        (Self { listed_cells, has_all_cells, finish, schema, cells, blobs }, rows)
    }

    fn plain(schema: SchemaRef, cells: Vec<usize>, blobs: Arc<BlobReader>) -> Self {
        Self { listed_cells: cells.clone(), has_all_cells: true, finish: None, schema, cells, blobs }
    }

    fn cells_in<'a>(&'a self, batch: &'a RecordBatch, row: usize) -> impl Iterator<Item = Cell<'a>> {
        let columns = self.listed_cells.iter().map(|&column| batch.column(column).as_binary::<i64>());
        columns.filter(move |cells| cells.is_valid(row)).map(move |cells| Cell::unpack(cells.value(row)))
    }
}

/// Some consecutive rows of a query, and at least one. Their blobs have not been fetched.
#[derive(Clone)]
pub struct Parcel {
    batches: Vec<RecordBatch>,
    meaning: Arc<Meaning>,
    /// About what the rows take once they are fetched.
    pub bytes: u64,
}

/// A parcel for another process: an Arrow stream, its columns of cells, and their shards with the credentials for them.
pub type Shipment = (Vec<u8>, Vec<usize>, Vec<(u64, String, String)>);

/// A running query.
pub struct Parcels {
    rows: Batches,
    meaning: Arc<Meaning>,
    sizing: Sizing,
    /// Of the parcels so far. The whole is unknown, so parcels grow with this.
    weight: u64,
    rest: Option<RecordBatch>,
}

impl Query {
    /// Starts the query, which stops short of its fetch. `seed` is that of its own `random()`.
    pub fn parcels(&self, sizing: Sizing, seed: u64) -> Result<Parcels> {
        let (meaning, rows) = Meaning::of(self.scanning_row_plan(seed)?);
        Ok(Parcels { rows, meaning: Arc::new(meaning), sizing, weight: 0, rest: None })
    }

    /// The same query for parcels that travel: a blob that a filter or a sort has looked into still goes as a cell.
    pub fn for_shipping(&self) -> Result<Self> {
        self.with_references_read()?.keeping_cells()
    }
}

impl Parcels {
    fn fill(&mut self) -> Result<Option<Parcel>> {
        let mut parcel = Parcel { batches: Vec::new(), meaning: Arc::clone(&self.meaning), bytes: 0 };
        let (budget, mut rows) = (self.sizing.budget(self.weight), 0);
        let has_room = |rows: u64, bytes: u64| rows == 0 || !self.sizing.is_full(rows, bytes, budget);
        while has_room(rows, parcel.bytes)
            && let Some(batch) = self.rest.take().map(Ok).or_else(|| self.rows.next()).transpose()?
        {
            let (row_bytes, mut taken) = (batch_bytes(&batch)? / batch.num_rows().max(1), 0);
            while taken < batch.num_rows() && has_room(rows, parcel.bytes) {
                let lengths = self.meaning.cells_in(&batch, taken).map(|cell| cell.length());
                parcel.bytes = lengths.fold(parcel.bytes.saturating_add(row_bytes as u64), u64::saturating_add);
                (taken, rows) = (taken + 1, rows + 1);
            }
            parcel.batches.extend((taken > 0).then(|| batch.slice(0, taken)));
            self.rest = (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken));
        }
        self.weight = self.weight.saturating_add(Sizing::weight(rows, parcel.bytes));
        Ok((rows > 0).then_some(parcel))
    }
}

impl Iterator for Parcels {
    type Item = Result<Parcel>;

    fn next(&mut self) -> Option<Self::Item> {
        self.fill().transpose()
    }
}

impl Parcel {
    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// Whether the query has expressions on blobs that are yet to be computed.
    pub fn needs_query(&self) -> bool {
        self.meaning.finish.is_some()
    }

    /// With those computed, which reads their blobs.
    pub fn finished(&self) -> Result<Self> {
        let Meaning { finish: Some(finish), listed_cells, schema, cells, blobs, .. } = self.meaning.as_ref() else {
            return Ok(self.clone());
        };
        let slices = self.batches.iter().flat_map(|batch| slices_by_bytes(batch, listed_cells));
        let batches = slices.map(|(slice, _)| finish(slice)).collect::<Result<_>>()?;
        let meaning = Meaning::plain(Arc::clone(schema), cells.clone(), Arc::clone(blobs));
        Ok(Self { batches, meaning: Arc::new(meaning), bytes: self.bytes })
    }

    pub fn pack(&self) -> Result<Shipment> {
        let mut stream = StreamWriter::try_new(Vec::new(), self.batches[0].schema_ref())?;
        self.batches.iter().try_for_each(|batch| stream.write(batch))?;
        let rows = self.batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        let shards = match self.meaning.has_all_cells {
            true => self.meaning.blobs.shards_of(rows.flat_map(|(batch, row)| self.meaning.cells_in(batch, row))),
            false => self.meaning.blobs.known_shards(),
        };
        Ok((stream.into_inner()?, self.meaning.listed_cells.clone(), shards))
    }

    /// From a process that this one trusts. `query` is given if the parcel [needs it](Self::needs_query).
    pub fn unpack((stream, cells, shards): &Shipment, query: Option<&Query>, seed: u64) -> Result<Self> {
        let stream = StreamReader::try_new(stream.as_slice(), None)?;
        let meaning = match query {
            Some(query) => Meaning::of(query.scanning_row_plan(seed)?).0,
            None => Meaning::plain(stream.schema(), cells.clone(), Arc::default()),
        };
        meaning.blobs.adopt_shards(shards)?;
        Ok(Self { batches: stream.collect::<Result<_, _>>()?, meaning: Arc::new(meaning), bytes: 0 })
    }
}

/// Once it is finished.
impl Source for Parcel {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.meaning.schema)
    }

    fn rows(&self) -> usize {
        Self::rows(self)
    }

    fn has_cells(&self, column: usize) -> bool {
        self.meaning.cells.contains(&column)
    }

    fn blobs(&self) -> Option<&BlobReader> {
        Some(&self.meaning.blobs)
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        let chosen = |batch: &RecordBatch| columns.iter().map(|&at| Arc::clone(batch.column(at))).collect();
        self.batches.iter().try_for_each(|batch| emit(chosen(batch), batch.num_rows()))
    }
}

impl Session {
    pub fn read_parcel(&self, parcel: &Parcel) -> Result<Query> {
        self.read_table("parcel", Arc::new(ImportTable { kind: "parcel", source: Arc::new(parcel.finished()?) }))
    }
}
