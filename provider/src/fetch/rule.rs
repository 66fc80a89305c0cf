use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use ferrosql_dataset::BlobReader;

use super::calls::{measure_below, stage_filter};
use super::expressions::{add_inspected_in_passing, all_columns, as_cells};
use super::foreign;
use super::hoist::hoist_reads;
use super::lift::lift_blob_functions;
use super::measure::MeasureExec;
use super::measurer::Measurer;
use super::routes::{Route, hides_a_filter, route};
use crate::fetcher::{BlobFetchExec, Fetcher};
use crate::files::FileScanExec;
use crate::functions::inline_cell;
use crate::import::ImportExec;
use crate::plans::Plan;
use crate::portions::portion_input;
use crate::scan::FerroloadScanExec;

/// Puts each fetch as high in the plan as it can go. It must be the last rule, and changes no schema.
#[derive(Debug, Default)]
pub struct LateFetch {
    is_across_ffi: bool,
    is_for_display: bool,
}

impl LateFetch {
    /// For a context in another library, whose operators are opaque here.
    pub fn across_ffi() -> Self {
        Self { is_across_ffi: true, ..Self::default() }
    }

    /// For a result whose blobs will mostly stay unread.
    pub(crate) fn for_display() -> Self {
        Self { is_for_display: true, ..Self::default() }
    }
}

impl PhysicalOptimizerRule for LateFetch {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !plan.exists(|node| Ok(node.is::<FerroloadScanExec>()))? && self.is_across_ffi {
            return plan.transform_up(portion_input).data();
        }
        let plan = if self.is_across_ffi { foreign::push_thresholds(plan)? } else { plan };
        let blobs = Arc::default();
        let plan = plan.transform_up(|plan| hoist_reads(plan, &blobs)).data()?;
        let plan = plan.transform_up(lift_blob_functions).data()?;
        let plan = plan.transform_up(stage_filter).data()?;
        let measurer = Arc::new(Measurer::new(&blobs, config.execution.target_partitions));
        let deferrer = Deferrer { blobs, measurer, is_across_ffi: self.is_across_ffi };
        let gives_blobs = plan.schema().fields().iter().any(|field| field.data_type().is_binary());
        let root = deferrer.defer(plan, gives_blobs && !self.is_for_display)?;
        let cells = root.cells.clone();
        deferrer.fetch(root, &cells).plan.transform_up(portion_input).data()
    }

    fn name(&self) -> &str {
        "late_fetch"
    }

    fn schema_check(&self) -> bool {
        // A lifted or inlined column may be reported as nullable where it was not.
        false
    }
}

fn reads_blobs(plan: &Plan) -> bool {
    plan.is::<BlobFetchExec>() || plan.is::<MeasureExec>() || plan.is::<ImportExec>() || plan.is::<FileScanExec>()
}

/// A plan, and those of its output columns that still hold cells.
struct Deferred {
    plan: Plan,
    cells: BTreeSet<usize>,
}

struct Deferrer {
    /// All of a plan's scans and fetches share one reader, because a union mixes their cells.
    blobs: Arc<BlobReader>,
    measurer: Arc<Measurer>,
    is_across_ffi: bool,
}

impl Deferrer {
    /// `is_last` tells that only projections lie between the plan and a result that has blobs.
    fn defer(&self, mut plan: Plan, is_last: bool) -> Result<Deferred> {
        if let Some(scan) = plan.downcast_ref::<FerroloadScanExec>() {
            return Ok(Deferred {
                plan: Arc::new(scan.fetched_above(&self.blobs)),
                cells: scan.blob_columns().into_iter().collect(),
            });
        }
        let is_next_last = is_last && plan.is::<ProjectionExec>();
        let mut children = plan
            .children()
            .into_iter()
            .map(|child| self.defer(Arc::clone(child), is_next_last))
            .collect::<Result<Vec<_>>>()?;
        if let [child] = &mut children[..]
            && !child.cells.is_empty()
            && (plan.is::<ProjectionExec>() || plan.is::<FilterExec>())
        {
            plan = replace_children_if_necessary(plan, vec![Arc::clone(&child.plan)])?;
            plan = measure_below(&plan, &child.cells, is_last, &self.measurer)?.data;
            child.plan = Arc::clone(plan.children()[0]);
        }
        if let Some(fetch) = plan.downcast_ref::<BlobFetchExec>() {
            self.blobs.adopt(&fetch.fetcher.blobs);
            children[0].cells.extend(&fetch.fetcher.columns);
            Ok(children.remove(0))
        } else if children.iter().all(|child| child.cells.is_empty()) {
            Self::rebuilt(plan, children, BTreeSet::new())
        } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            self.project(projection, children.remove(0))
        } else if matches!(plan.name(), "UnionExec" | "InterleaveExec") {
            Self::unite(plan, children)
        } else {
            let Route { inspected, passed } = if hides_a_filter(&plan) {
                Route::opaque(&plan)
            } else if self.is_across_ffi {
                let cells: Vec<_> = children.iter().map(|child| &child.cells).collect();
                foreign::route(&plan, &cells)?
            } else {
                route(&plan)?
            };
            let children: Vec<_> =
                children.into_iter().zip(&inspected).map(|(child, needed)| self.fetch(child, needed)).collect();
            let holds_cells =
                |&output: &usize| passed[output].is_some_and(|(child, column)| children[child].cells.contains(&column));
            let cells = (0..passed.len()).filter(holds_cells).collect();
            Self::rebuilt(plan, children, cells)
        }
    }

    fn rebuilt(mut plan: Plan, children: Vec<Deferred>, cells: BTreeSet<usize>) -> Result<Deferred> {
        let children: Vec<Plan> = children.into_iter().map(|child| child.plan).collect();
        // A filter would gather thousands of rows into each output batch, however large their blobs are.
        if let Some(filter) = plan.downcast_ref::<FilterExec>()
            && children[0].exists(|below| Ok(reads_blobs(below)))?
        {
            plan = Arc::new(filter.with_batch_size(1)?);
        }
        Ok(Deferred { plan: replace_children_if_necessary(plan, children)?, cells })
    }

    fn fetch(&self, Deferred { plan, cells }: Deferred, needed: &BTreeSet<usize>) -> Deferred {
        let columns: Vec<usize> = cells.intersection(needed).copied().collect();
        if columns.is_empty() {
            return Deferred { plan, cells };
        }
        let fetcher = Fetcher { columns, blobs: Arc::clone(&self.blobs) };
        Deferred { plan: Arc::new(BlobFetchExec::new(plan, fetcher)), cells: &cells - needed }
    }

    fn project(&self, projection: &ProjectionExec, input: Deferred) -> Result<Deferred> {
        let mut needed = BTreeSet::new();
        projection.expr().iter().for_each(|item| add_inspected_in_passing(&item.expr, &mut needed));
        let input = self.fetch(input, &needed);
        let (mut exprs, mut cells) = (projection.expr().to_vec(), BTreeSet::new());
        for (position, item) in exprs.iter_mut().enumerate() {
            if let Some(expr) = as_cells(&item.expr, &input.cells)? {
                item.expr = expr;
                cells.insert(position);
            }
        }
        let schema = datafusion::physical_plan::ExecutionPlan::schema(projection);
        Ok(Deferred {
            plan: Arc::new(ProjectionExec::try_new_with_schema_metadata(exprs, input.plan, &schema)?),
            cells,
        })
    }

    /// Where one branch has cells in a column, the others wrap their bytes as cells too.
    fn unite(plan: Plan, mut branches: Vec<Deferred>) -> Result<Deferred> {
        let cells: BTreeSet<usize> = branches.iter().flat_map(|branch| &branch.cells).copied().collect();
        for branch in branches.iter_mut().filter(|branch| branch.cells != cells) {
            let mut exprs = all_columns(&branch.plan.schema());
            for &column in cells.difference(&branch.cells) {
                exprs[column].expr = inline_cell(Arc::clone(&exprs[column].expr));
            }
            branch.plan = Arc::new(ProjectionExec::try_new(exprs, Arc::clone(&branch.plan))?);
        }
        Self::rebuilt(plan, branches, cells)
    }
}
