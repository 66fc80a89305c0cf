//! A planned query, and the ways to run it.

mod batches;
mod display;
mod files;
mod head;
mod lineage;
mod repeatable;
mod rows;
mod scanned;
mod split;
mod stream;
mod streamed;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::AsArray;
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::{ViewTable, provider_as_source, source_as_provider};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::displayable;
use ferrosql_dataset::blob::is_reference;
use ferrosql_dataset::{Access, Error, Result};

pub use self::batches::Batches;
pub use self::files::FilesAbout;
pub(crate) use self::rows::Finish;
pub use self::rows::{RowPlan, Taken};
pub use self::scanned::Scanned;
pub use self::split::SplitOptions;
pub(crate) use self::stream::stream_table;
use crate::from_engine;
use crate::interrupt::{Interrupt, interruptibly};
use crate::plans::Plan;

/// It can run any number of times, always on the dataset versions that it was planned on.
#[derive(Clone)]
pub struct Query {
    pub(crate) state: Arc<SessionState>,
    pub(crate) plan: LogicalPlan,
    pub(crate) optimized: LogicalPlan,
    pub(crate) interrupt: Interrupt,
}

pub(crate) fn table_scan(kind: &str, table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    // The optimiser takes scans of one name for the same rows.
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
    let name = TableReference::bare(format!("{kind}_{}", NEXT_NUMBER.fetch_add(1, Ordering::Relaxed)));
    LogicalPlanBuilder::scan(name, provider_as_source(table), None)
        .and_then(LogicalPlanBuilder::build)
        .map_err(from_engine)
}

impl Query {
    pub(crate) fn new(state: Arc<SessionState>, plan: LogicalPlan, interrupt: Interrupt) -> Result<Self> {
        Ok(Self { optimized: state.optimize(&plan).map_err(from_engine)?, state, plan, interrupt })
    }

    pub(crate) fn then(
        &self,
        step: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        let plan = step(self.plan.clone().into()).and_then(LogicalPlanBuilder::build).map_err(from_engine)?;
        Self::new(Arc::clone(&self.state), plan, self.interrupt)
    }

    pub(crate) fn as_view(&self) -> Arc<dyn TableProvider> {
        Arc::new(ViewTable::new(self.plan.clone(), None))
    }

    /// The table under `SELECT * FROM table`.
    pub fn table(&self) -> Result<Arc<dyn TableProvider>> {
        match std::iter::successors(Some(&self.plan), |plan| plan.inputs().pop()).last() {
            Some(LogicalPlan::TableScan(scan)) => source_as_provider(&scan.source).map_err(from_engine),
            _ => Err(Error::argument("the query reads no table")),
        }
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(self.optimized.schema().inner())
    }

    pub(crate) fn physical(&self) -> Result<Plan> {
        let planner = self.state.query_planner();
        interruptibly(self.interrupt, planner.create_physical_plan(&self.optimized, self.state.as_ref()))
    }

    pub fn explain(&self) -> Result<String> {
        Ok(displayable(self.runnable()?.as_ref()).indent(false).to_string())
    }

    pub fn batches(&self) -> Result<Batches> {
        Batches::start(self.runnable()?, self.state.task_ctx(), self.interrupt)
    }

    pub fn count(&self) -> Result<u64> {
        let counted = self.then(|rows| rows.aggregate(Vec::<Expr>::new(), [count_all()]))?;
        let total = |batch: arrow::array::RecordBatch| {
            batch.column(0).as_primitive::<Int64Type>().values().iter().sum::<i64>() as u64
        };
        counted.batches()?.map(|batch| batch.map(total)).sum()
    }

    /// The same query with its reference columns as blobs, which is how loaders and writers take them.
    pub fn with_references_read(&self) -> Result<Self> {
        let schema = self.optimized.schema();
        if !schema.fields().iter().any(|field| is_reference(field.data_type())) {
            return Ok(self.clone());
        }
        let read = self.state.udf("ferroload_read").map_err(from_engine)?;
        let exprs = schema.iter().map(|(table, field)| match Expr::from((table, field)) {
            column if is_reference(field.data_type()) => read.call(vec![column]).alias(field.name()),
            column => column,
        });
        self.then(|rows| rows.project(exprs))
    }

    /// The rules of the session that planned it.
    pub fn access(&self) -> Access {
        self.state.config().get_extension::<Access>().as_deref().cloned().unwrap_or_default()
    }
}
