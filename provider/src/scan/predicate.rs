use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use ferrosql_dataset::{BlobReader, Nulls, Rows, Summary, Table};

use crate::error::to_engine;

/// A filter on columns of the index. It prunes by their statistics, and then tests the rows that are left.
#[derive(Debug)]
pub(super) struct Predicate {
    pub expr: Arc<dyn PhysicalExpr>,
    /// The table's columns that it uses, and their schema.
    columns: Vec<usize>,
    schema: SchemaRef,
    pruning: Option<PruningPredicate>,
}

/// `None` if statistics can rule nothing out.
pub(crate) fn pruning_predicate(expr: &Arc<dyn PhysicalExpr>, schema: &SchemaRef) -> Option<PruningPredicate> {
    let pruning =
        PruningPredicateBuilder::new().with_file_schema(Arc::clone(schema)).try_build(Arc::clone(expr)).ok()?;
    // DataFusion prunes through casts, but this one does not keep the order of negative numbers.
    let casts_to_boolean = expr.exists(|part| {
        Ok((part.is::<CastExpr>() || part.is::<TryCastExpr>()) && part.data_type(schema)? == DataType::Boolean)
    });
    (!pruning.always_true() && !casts_to_boolean.ok()?).then_some(pruning)
}

impl Predicate {
    pub fn new(table: &Table, expr: Arc<dyn PhysicalExpr>) -> Result<Self> {
        let columns = collect_columns(&expr).into_iter().map(|column| table.schema().index_of(column.name()));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        columns.sort_unstable();
        columns.dedup();
        let schema = Arc::new(table.schema().project(&columns)?);
        let expr = reassign_expr_columns(expr, &schema)?;
        let pruning = pruning_predicate(&expr, &schema);
        Ok(Self { expr, columns, schema, pruning })
    }

    /// Those of `runs` that may match, going by their ids alone. No file is opened.
    pub fn prune_by_id(&self, table: &Table, runs: Vec<Range<u64>>) -> Vec<Range<u64>> {
        self.surviving(table, Summary::of_ids(runs)).collect()
    }

    /// The stretches of one run that may match, going by page and row group statistics.
    pub fn prune(&self, table: &Table, run: Range<u64>) -> Result<Vec<Range<u64>>> {
        if self.pruning.is_none() {
            return Ok(vec![run]);
        }
        let mut stretches: Vec<Range<u64>> = Vec::new();
        for span in self.surviving(table, table.summarize(&run, &self.columns).map_err(to_engine)?) {
            match stretches.last_mut() {
                Some(last) if last.end == span.start => last.end = span.end,
                _ => stretches.push(span),
            }
        }
        Ok(stretches)
    }

    fn surviving(&self, table: &Table, summary: Summary) -> impl Iterator<Item = Range<u64>> {
        // Bounds can make an expression fail that no row would, as by overflow. Then nothing is pruned.
        let statistics = Statistics { summary: &summary, schema: table.schema() };
        let may_match = self.pruning.as_ref().and_then(|pruning| pruning.prune(&statistics).ok());
        let verdicts = may_match.into_iter().flatten().chain(std::iter::repeat(true));
        summary.spans.into_iter().zip(verdicts).filter_map(|(span, may_match)| may_match.then_some(span))
    }

    pub fn read(&self, table: &Table, rows: &Rows, blobs: &BlobReader) -> Result<RecordBatch> {
        batch(&self.schema, table.read(rows, &self.columns, blobs).map_err(to_engine)?, rows)
    }

    /// One bit per row of what `read` gave. NULL does not match.
    pub fn test(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let verdicts = self.expr.evaluate(batch)?.into_array(batch.num_rows())?;
        let (values, nulls) = as_boolean_array(&verdicts)?.clone().into_parts();
        Ok(nulls.map_or_else(|| values.clone(), |nulls| &values & nulls.inner()))
    }
}

pub(super) fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: &Rows) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows.count()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

struct Statistics<'a> {
    summary: &'a Summary,
    schema: &'a Schema,
}

impl Statistics<'_> {
    fn bounds(&self, column: &Column) -> Option<&ferrosql_dataset::Bounds> {
        self.summary.bounds(self.schema.index_of(&column.name).ok()?)
    }
}

impl PruningStatistics for Statistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.bounds(column)?.min))
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.bounds(column)?.max))
    }

    fn num_containers(&self) -> usize {
        self.summary.spans.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let count = |(nulls, span): (&Nulls, &Range<u64>)| match nulls {
            Nulls::None => Some(0),
            Nulls::All => Some(span.end - span.start),
            Nulls::Unknown => None,
        };
        Some(Arc::new(self.bounds(column)?.nulls.iter().zip(&self.summary.spans).map(count).collect::<UInt64Array>()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(self.summary.spans.iter().map(|span| span.end - span.start))))
    }

    /// Answers `sample_id IN (…)`, however long the list is.
    fn contained(&self, column: &Column, values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        if &column.name != self.schema.field(0).name() {
            return None;
        }
        let mut ids: Vec<i64> = values.iter().map(|value| i64::try_from(value.clone()).ok()).collect::<Option<_>>()?;
        ids.sort_unstable();
        let below = |bound: u64| ids.partition_point(|&id| id < bound as i64);
        Some(self.summary.spans.iter().map(|span| (below(span.start) == below(span.end)).then_some(false)).collect())
    }
}
