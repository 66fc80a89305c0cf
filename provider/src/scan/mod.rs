//! The scan. It gives rows in `sample_id` order, and works on several runs of them at once.

mod predicate;
mod run;
mod schedule;
mod stage;
mod threshold;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, apply_expression_roots,
};
use ferrosql_dataset::{BlobReader, Sizing, Span, Table};
use futures::{TryStreamExt, stream};

use self::predicate::Predicate;
pub(crate) use self::predicate::pruning_predicate;
use self::run::RunReader;
pub(crate) use self::threshold::Threshold;
use crate::fetcher::Fetcher;
use crate::jobs::{self, Job};
use crate::plans::{Plan, no_children, threads_per_partition};

#[derive(Clone, Debug)]
pub(crate) struct FerroloadScanExec {
    reader: RunReader,
    /// What is left after pruning by id. Partitions take turns.
    runs: Arc<[Range<u64>]>,
    limit: Option<usize>,
    /// Whether an operator above fetches the blobs. If none does, the scan must, so that no cell can reach a user.
    is_fetched_above: bool,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl FerroloadScanExec {
    pub fn new(
        table: Arc<Table>,
        columns: Vec<usize>,
        filter: Option<Arc<dyn PhysicalExpr>>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let schema = Arc::new(table.schema().project(&columns)?);
        let filter = filter.map(|filter| Predicate::new(&table, filter).map(Arc::new)).transpose()?;
        let mut runs = schedule::runs(&table, &columns, &schema);
        if let Some(filter) = &filter {
            runs = filter.prune_by_id(&table, runs);
        }
        let mut equivalences = EquivalenceProperties::new(Arc::clone(&schema));
        if let Some(position) = columns.iter().position(|&column| column == 0) {
            let sample_id = Arc::new(Column::new(schema.field(position).name(), position));
            equivalences.add_ordering([PhysicalSortExpr::new_default(sample_id).nulls_last()]);
        }
        let partitioning = Partitioning::UnknownPartitioning(1);
        let properties =
            PlanProperties::new(equivalences, partitioning, EmissionType::Incremental, Boundedness::Bounded)
                .with_scheduling_type(SchedulingType::Cooperative);
        Ok(Self {
            reader: RunReader {
                table,
                columns,
                schema,
                filter,
                hints: Vec::new(),
                threshold: None,
                blobs: Arc::default(),
            },
            runs: runs.into(),
            limit,
            is_fetched_above: false,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// The output columns that are blobs.
    pub fn blob_columns(&self) -> Vec<usize> {
        let RunReader { table, columns, .. } = &self.reader;
        (0..columns.len()).filter(|&position| table.yields_cells(columns[position])).collect()
    }

    /// The same scan, giving cells that `blobs` can fetch.
    pub fn fetched_above(&self, blobs: &Arc<BlobReader>) -> Self {
        let reader = RunReader { blobs: Arc::clone(blobs), ..self.reader.clone() };
        Self { reader, is_fetched_above: true, ..self.clone() }
    }

    /// The same scan, which leaves out rows that fail `threshold`, unless that could change a result.
    pub fn under(&self, threshold: Threshold) -> Option<Self> {
        let blob_columns = self.blob_columns();
        (self.limit.is_none() && threshold.keys.iter().all(|key| !blob_columns.contains(key)))
            .then(|| Self { reader: RunReader { threshold: Some(threshold), ..self.reader.clone() }, ..self.clone() })
    }

    /// The ids that it may give, cut for the tasks of a cluster.
    pub fn spans(&self, sizing: &Sizing) -> ferrosql_dataset::Result<Vec<Span>> {
        self.reader.table.spans(&self.runs, &self.reader.columns, sizing)
    }

    fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// Whether each id of the runs is a row of the output.
    fn is_dense(&self) -> bool {
        self.reader.filter.is_none() && self.reader.table.exact_rows().is_some()
    }

    fn runs_of(&self, partition: Option<usize>) -> Vec<Range<u64>> {
        let (first, step) = partition.map_or((0, 1), |partition| (partition, self.partitions()));
        let runs = self.runs.iter().skip(first).step_by(step).cloned();
        schedule::first_rows(runs, self.limit.filter(|_| self.is_dense()).unwrap_or(usize::MAX)).collect()
    }
}

impl DisplayAs for FerroloadScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RunReader { table, schema, filter, hints, .. } = &self.reader;
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let (root, version) = (table.dataset().root(), table.dataset().version());
        write!(f, "FerroloadScanExec: dataset={root}, version={version}, columns=[{}]", names.join(", "))?;
        filter.iter().try_for_each(|filter| write!(f, ", filter={}", filter.expr))?;
        hints.iter().try_for_each(|hint| write!(f, ", hint={hint}"))?;
        self.limit.iter().try_for_each(|limit| write!(f, ", limit={limit}"))?;
        write!(f, ", partitions={}", self.partitions())
    }
}

impl ExecutionPlan for FerroloadScanExec {
    fn name(&self) -> &str {
        "FerroloadScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    no_children!();

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.reader.filter.iter().map(|filter| &filter.expr).chain(&self.reader.hints), visit)
    }

    /// A rerun, as in a recursive query, must not inherit the thresholds of the run before.
    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        let reader = RunReader { hints: Vec::new(), ..self.reader.clone() };
        Ok(Arc::new(Self { reader, ..self.as_ref().clone() }))
    }

    fn repartitioned(&self, target: usize, _: &ConfigOptions) -> Result<Option<Plan>> {
        let partitions = target.min(self.runs.len());
        if partitions <= 1 || self.limit.is_some() {
            return Ok(None);
        }
        let properties =
            self.properties.as_ref().clone().with_partitioning(Partitioning::UnknownPartitioning(partitions));
        Ok(Some(Arc::new(Self { properties: Arc::new(properties), ..self.clone() })))
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Plan> {
        Some(Arc::new(Self { limit, ..self.clone() }))
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Plan>> {
        let blob_columns = self.blob_columns();
        let is_usable = |filter: &Arc<dyn PhysicalExpr>| {
            let is_small = |column: &Column| {
                self.reader.schema.index_of(column.name()).is_ok_and(|position| !blob_columns.contains(&position))
            };
            // Below a limit, a filter would change which rows are the first.
            self.limit.is_none()
                && filter.is::<DynamicFilterPhysicalExpr>()
                && !is_volatile(filter)
                && collect_columns(filter).iter().all(is_small)
        };
        let mut scan = self.clone();
        scan.reader
            .hints
            .extend(offered.parent_filters.iter().map(|offer| Arc::clone(&offer.filter)).filter(is_usable));
        Ok(FilterPushdownPropagation::all_unsupported(offered).with_updated_node(Arc::new(scan) as _))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let runs = self.runs_of(partition);
        let rows = runs.iter().map(|run| (run.end - run.start) as usize).sum::<usize>();
        let mut statistics = Statistics::new_unknown(&self.reader.schema).with_num_rows(Precision::Exact(rows));
        statistics.total_byte_size = Precision::Inexact(rows * schedule::row_bytes(&self.reader.schema));
        if let Some(position) = self.reader.columns.iter().position(|&column| column == 0)
            && let Some((first, last)) = runs.first().zip(runs.last())
        {
            let ids = &mut statistics.column_statistics[position];
            ids.min_value = Precision::Exact(ScalarValue::from(first.start as i64));
            ids.max_value = Precision::Exact(ScalarValue::from(last.end as i64 - 1));
            (ids.null_count, ids.distinct_count) = (Precision::Exact(0), Precision::Exact(rows));
        }
        let is_exact = self.is_dense() && (self.limit.is_none() || self.partitions() == 1);
        Ok(Arc::new(if is_exact { statistics } else { statistics.to_inexact() }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut runs = self.runs_of(Some(partition));
        let may_end_early = self.limit.is_some() || !self.reader.hints.is_empty() || self.reader.threshold.is_some();
        if may_end_early {
            schedule::start_small(&self.reader.table, &mut runs);
        }
        let (reader, row_bytes) = (Arc::new(self.reader.clone()), schedule::row_bytes(&self.reader.schema));
        let jobs = runs.into_iter().map(move |run| {
            let reader = Arc::clone(&reader);
            Ok(Job { bytes: (run.end - run.start) as usize * row_bytes, work: move || reader.read(run) })
        });
        let threads = threads_per_partition(&context, self.partitions());
        let root = self.reader.table.dataset().root();
        let at_once =
            if root.is_remote() && !may_end_early { root.parallelism().div_ceil(self.partitions()) } else { 0 };
        let batches = jobs::in_order(stream::iter(jobs), at_once.max(threads + 1))
            .map_ok(|batches| stream::iter(batches.into_iter().map(Ok)))
            .try_flatten();
        let batches = Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches));
        let rows = Box::pin(LimitStream::new(batches, 0, self.limit, BaselineMetrics::new(&self.metrics, partition)));
        let columns = self.blob_columns();
        if self.is_fetched_above || columns.is_empty() {
            return Ok(rows);
        }
        Ok(Fetcher { columns, blobs: Arc::clone(&self.reader.blobs) }.stream(rows, threads))
    }
}
