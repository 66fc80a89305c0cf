//! A query's rows with their clusters of near hashes. The rows are kept in memory, and their blobs as cells.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt64Array, UInt64Builder};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, UInt64Type};
use ferrosql_dataset::{BlobReader, Error, Result, parallel, runtime};
use ferrosql_media::search::{Clustering, Clusters};

use crate::fetcher::Fetcher;
use crate::import::{Emit, ImportTable, Source};
use crate::query::table_scan;
use crate::{Batches, Query, work};

const KIND: &str = "near_duplicates";
/// Most hashes take less time than a check whether to stop.
const HASHES_PER_CHECK: u64 = 32;

impl Query {
    /// Runs the query, and adds the columns `name` and `<name>_size`. Blobs that it only passes on are not read.
    pub fn near_duplicates(&self, column: &str, max_distance: u32, name: &str) -> Result<Self> {
        let hash_column = hash_column(&self.schema(), column)?;
        let added = [name.to_owned(), format!("{name}_size")];
        let is_taken = |field: &&Arc<Field>| added.iter().any(|own| own.to_lowercase() == field.name().to_lowercase());
        if let Some(taken) = self.schema().fields().iter().find(is_taken) {
            return Err(Error::argument(format_args!(
                "the source has a column '{}' already; leave it out, or choose another with name=",
                taken.name()
            )));
        }
        // As for a write that links, the blobs stay where they are.
        let (plan, fetcher) = self.plan_to_write(true)?;
        let added = added.map(|name| Arc::new(Field::new(name, DataType::Int64, false)));
        let schema = Arc::new(Schema::new([plan.schema().fields().to_vec(), added.to_vec()].concat()));
        let batches: Vec<_> = Batches::start(plan, self.state.task_ctx(), self.interrupt)?.collect::<Result<_>>()?;

        let (hashes, threads) = (hashes_of(&batches, hash_column)?, self.state.config().target_partitions());
        let clusters = work::one(self.interrupt, move || cluster(&hashes, max_distance, threads))?;
        let clusters = [clusters.firsts, clusters.sizes].map(|values| Arc::new(Int64Array::from(values)) as ArrayRef);
        let source = Arc::new(Clustered { schema, batches, clusters, fetcher });
        let scan = table_scan(KIND, Arc::new(ImportTable { kind: KIND, source }))?;
        Self::new(Arc::clone(&self.state), scan, self.interrupt)
    }
}

fn hash_column(schema: &Schema, name: &str) -> Result<usize> {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    let ignoring_case = || names().position(|known| known.to_lowercase() == name.to_lowercase());
    let Some(position) = names().position(|known| known == name).or_else(ignoring_case) else {
        let known = names().collect::<Vec<_>>().join(", ");
        return Err(Error::argument(format_args!("the source has no column '{name}'; it has {known}")));
    };
    match schema.field(position).data_type() {
        DataType::Int64 | DataType::UInt64 => Ok(position),
        // pandas makes floats of integers that have a NULL among them, and loses their low bits.
        other => Err(Error::argument(format_args!("column '{name}' must hold 64-bit integers, not {other}"))),
    }
}

fn hashes_of(batches: &[RecordBatch], column: usize) -> Result<UInt64Array> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    if rows > Clustering::MAX_ROWS {
        let most = Clustering::MAX_ROWS;
        return Err(Error::argument(format_args!("the source has {rows} rows, and {most} can be clustered")));
    }
    let mut hashes = UInt64Builder::with_capacity(rows);
    for values in batches.iter().map(|batch| batch.column(column)) {
        match values.as_primitive_opt::<Int64Type>() {
            Some(signed) => hashes.append_array(&signed.unary(i64::cast_unsigned)),
            None => hashes.append_array(values.as_primitive::<UInt64Type>()),
        }
    }
    Ok(hashes.finish())
}

fn cluster(hashes: &UInt64Array, max_distance: u32, threads: usize) -> Result<Clusters> {
    let clustering = Clustering::new(hashes, max_distance, threads);
    parallel::map(0..clustering.passes(), threads, |pass, buckets| {
        let hashes_seen = Cell::new(0u64);
        let is_stopped = || {
            let is_stopped = hashes_seen.get().is_multiple_of(HASHES_PER_CHECK) && runtime::check_stop().is_err();
            hashes_seen.update(|seen| seen + u64::from(!is_stopped));
            is_stopped
        };
        clustering.run(pass, buckets, is_stopped);
        runtime::check_stop()
    })?;
    Ok(clustering.clusters())
}

struct Clustered {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// The added columns, for all rows.
    clusters: [ArrayRef; 2],
    fetcher: Fetcher,
}

impl Source for Clustered {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn rows(&self) -> usize {
        self.clusters[0].len()
    }

    fn has_cells(&self, column: usize) -> bool {
        self.fetcher.columns.contains(&column)
    }

    fn blobs(&self) -> Option<&BlobReader> {
        Some(&self.fetcher.blobs)
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        let mut start = 0;
        for batch in &self.batches {
            let column = |&at: &usize| match at.checked_sub(batch.num_columns()) {
                Some(added) => self.clusters[added].slice(start, batch.num_rows()),
                None => Arc::clone(batch.column(at)),
            };
            emit(columns.iter().map(column).collect(), batch.num_rows())?;
            start += batch.num_rows();
        }
        Ok(())
    }
}
