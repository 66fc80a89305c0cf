use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, TryCastExpr};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use ferrosql_dataset::{Nulls, Rows, Summary, Table, batch_with_rows};

use super::stage::{Stage, uses_lists};
use crate::error::to_engine;

/// A filter on columns of the index. It prunes by their statistics, and then tests the rows that are left.
#[derive(Debug)]
pub(super) struct Predicate {
    pub expr: Arc<dyn PhysicalExpr>,
    pub stages: Vec<Stage>,
    /// The table's columns that it uses.
    columns: Vec<usize>,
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
        let stages = Stage::split(table, &expr)?;
        let Stage { expr, columns, schema, .. } = Stage::new(table, expr)?;
        let pruning = pruning_predicate(&expr, &schema);
        Ok(Self { expr, stages, columns, pruning })
    }

    /// For a filter that may let more rows through. It is made anew for each run.
    pub fn of_hint(table: &Table, expr: Arc<dyn PhysicalExpr>) -> Result<Self> {
        if !uses_lists(table, &expr) {
            return Self::new(table, expr);
        }
        // Statistics say nothing about a distance.
        let expr = without_ties(&expr).unwrap_or(expr);
        Ok(Self { stages: Stage::split(table, &expr)?, expr, columns: Vec::new(), pruning: None })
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
}

/// `key <= bound` for a top-N's `key < bound OR (key = bound AND …)`, which would compute the key twice.
fn without_ties(expr: &Arc<dyn PhysicalExpr>) -> Option<Arc<dyn PhysicalExpr>> {
    fn operands(expr: &Arc<dyn PhysicalExpr>, op: Operator) -> Option<[&Arc<dyn PhysicalExpr>; 2]> {
        expr.downcast_ref::<BinaryExpr>().filter(|both| *both.op() == op).map(|both| [both.left(), both.right()])
    }
    let [below, tied] = operands(expr, Operator::Or)?;
    let [key, bound] = operands(below, Operator::Lt)?;
    let is_same = operands(operands(tied, Operator::And)?[0], Operator::Eq)? == [key, bound];
    is_same.then(|| Arc::new(BinaryExpr::new(Arc::clone(key), Operator::LtEq, Arc::clone(bound))) as _)
}

pub(super) fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: &Rows) -> Result<RecordBatch> {
    Ok(batch_with_rows(Arc::clone(schema), columns, rows.count())?)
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
