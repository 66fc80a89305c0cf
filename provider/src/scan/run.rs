//! Reading one run of sample ids: prune, filter, and only then read the output's columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use ferrosql_dataset::{BlobReader, Rows, Table};

use super::Threshold;
use super::predicate::{Predicate, batch};
use crate::error::to_engine;

/// Batches smaller than this are joined, so that the operators above do not pay per handful of rows.
const SMALL_BATCH_ROWS: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct RunReader {
    pub table: Arc<Table>,
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
    pub filter: Option<Arc<Predicate>>,
    /// Filters that tighten while the query runs, such as a top-N's threshold. Their owners apply them again.
    pub hints: Vec<Arc<dyn PhysicalExpr>>,
    pub threshold: Option<Threshold>,
    pub blobs: Arc<BlobReader>,
}

impl RunReader {
    pub fn read(&self, run: Range<u64>) -> Result<Vec<RecordBatch>> {
        let hint = conjunction_opt(self.hints.iter().cloned()).map(snapshot_physical_expr).transpose()?;
        let hint = hint.and_then(|hint| Predicate::of_hint(&self.table, hint).ok());
        let mut stretches = vec![run];
        for predicate in self.filter.as_deref().into_iter().chain(&hint) {
            let pruned = stretches.into_iter().map(|ids| predicate.prune(&self.table, ids));
            stretches = pruned.collect::<Result<Vec<_>>>()?.concat();
        }
        let mut batches = Vec::new();
        for ids in stretches.into_iter().flat_map(|ids| self.table.stripes(ids)) {
            if let Some(rows) = self.matching(ids, hint.as_ref())? {
                let columns = self.table.read(&rows, &self.columns, &self.blobs).map_err(to_engine)?;
                batches.push(batch(&self.schema, columns, &rows)?);
            }
        }
        if batches.len() > 1 && batches.iter().all(|batch| batch.num_rows() < SMALL_BATCH_ROWS) {
            batches = vec![concat_batches(&self.schema, &batches)?];
        }
        Ok(batches)
    }

    fn matching(&self, ids: Range<u64>, hint: Option<&Predicate>) -> Result<Option<Rows>> {
        let existing = self.table.existing(&ids).map_err(to_engine)?;
        let mut mask = existing.unwrap_or_else(|| BooleanBuffer::new_set((ids.end - ids.start) as usize));
        // A hint also sees rows that the filter rejects, so it may fail where the query would not.
        for (predicate, is_lenient) in [(self.filter.as_deref(), false), (hint, true)] {
            for stage in predicate.iter().flat_map(|predicate| &predicate.stages) {
                if mask.count_set_bits() > 0 {
                    mask = stage.narrow((&self.table, &self.blobs), &ids, mask, is_lenient)?;
                }
            }
        }
        if let Some(threshold) = self.threshold.as_ref().filter(|_| mask.count_set_bits() > 0) {
            mask &= &threshold.passed(self, &Rows::all(ids.clone()))?;
        }
        Ok(Rows::masked(ids, &mask))
    }
}
