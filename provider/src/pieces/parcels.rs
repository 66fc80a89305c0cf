use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use ferrosql_dataset::blob::{Cell, slices_by_bytes};
use ferrosql_dataset::{BlobReader, Result, Sizing};

use crate::import::{Emit, ImportTable, Source};
use crate::query::Finish;
use crate::{Batches, Query, RowPlan, Session};

/// What the rows of a query's parcels mean. The fields are those of a [`RowPlan`].
struct Meaning {
    listed_cells: Vec<usize>,
    finish: Option<Finish>,
    schema: SchemaRef,
    cells: Vec<usize>,
    blobs: Arc<BlobReader>,
}

impl Meaning {
    fn of(plan: RowPlan) -> (Self, Batches) {
        let RowPlan { rows, listed_cells, finish, schema, cells, blobs, .. } = plan;
        (Self { listed_cells, finish, schema, cells, blobs }, rows)
    }

    fn plain(schema: SchemaRef, cells: Vec<usize>, blobs: Arc<BlobReader>) -> Self {
        Self { listed_cells: cells.clone(), finish: None, schema, cells, blobs }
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
        let (meaning, rows) = Meaning::of(self.row_plan(seed)?);
        Ok(Parcels { rows, meaning: Arc::new(meaning), sizing, weight: 0, rest: None })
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
            let sizes = batch.columns().iter().map(|array| array.to_data().get_slice_memory_size());
            let (row_bytes, mut taken) = (sizes.sum::<Result<usize, _>>()? / batch.num_rows().max(1), 0);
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
        let (Meaning { schema, cells, blobs, .. }, mut batches) = (self.meaning.as_ref(), Vec::new());
        self.each_finished(|batch| {
            batches.push(batch);
            Ok(())
        })?;
        let meaning = Meaning::plain(Arc::clone(schema), cells.clone(), Arc::clone(blobs));
        Ok(Self { batches, meaning: Arc::new(meaning), bytes: self.bytes })
    }

    fn each_finished(&self, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let Some(finish) = &self.meaning.finish else { return self.batches.iter().cloned().try_for_each(take) };
        let mut slices = self.batches.iter().flat_map(|batch| slices_by_bytes(batch, &self.meaning.listed_cells));
        slices.try_for_each(|(slice, _)| take(finish(slice)?))
    }

    pub fn pack(&self) -> Result<Shipment> {
        let mut stream = StreamWriter::try_new(Vec::new(), self.batches[0].schema_ref())?;
        self.batches.iter().try_for_each(|batch| stream.write(batch))?;
        let rows = self.batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        let shards = self.meaning.blobs.shards_of(rows.flat_map(|(batch, row)| self.meaning.cells_in(batch, row)));
        Ok((stream.into_inner()?, self.meaning.listed_cells.clone(), shards))
    }

    /// From a process that this one trusts. `query` is given if the parcel [needs it](Self::needs_query).
    pub fn unpack((stream, cells, shards): &Shipment, query: Option<&Query>, seed: u64) -> Result<Self> {
        let stream = StreamReader::try_new(stream.as_slice(), None)?;
        let meaning = match query {
            Some(query) => Meaning::of(query.row_plan(seed)?).0,
            None => Meaning::plain(stream.schema(), cells.clone(), Arc::default()),
        };
        meaning.blobs.adopt_shards(shards)?;
        Ok(Self { batches: stream.collect::<Result<_, _>>()?, meaning: Arc::new(meaning), bytes: 0 })
    }
}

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

    fn blobs(&self) -> BlobReader {
        let reader = BlobReader::default();
        reader.adopt(&self.meaning.blobs);
        reader
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        self.each_finished(|batch| {
            emit(columns.iter().map(|&at| Arc::clone(batch.column(at))).collect(), batch.num_rows())
        })
    }
}

impl Session {
    pub fn read_parcel(&self, parcel: Parcel) -> Result<Query> {
        self.read_table("parcel", Arc::new(ImportTable { kind: "parcel", source: Arc::new(parcel) }))
    }
}
