//! A dataset as a DataFusion table.

mod write_exec;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Statistics, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::create_physical_expr;
use ferrosql_dataset::request::{Relation, Request};
use ferrosql_dataset::{Mode, Table, WriteOptions};
use parking_lot::Mutex;

pub(crate) use self::write_exec::WriteExec;
use crate::plans::Plan;
use crate::scan::FerroloadScanExec;

/// One version of a dataset, as a DataFusion table.
pub struct FerroloadTable {
    schema: SchemaRef,
    /// An insert through this table moves it on to the new version.
    table: Arc<Mutex<Arc<Table>>>,
    latest: Option<Request>,
}

impl FerroloadTable {
    pub fn new(table: Table) -> Self {
        Self { schema: Arc::clone(table.schema()), table: Arc::new(Mutex::new(Arc::new(table))), latest: None }
    }

    /// Lets rows be inserted. `latest` opens the table at its newest version.
    pub(crate) fn with_latest(self, latest: Option<Request>) -> Self {
        Self { latest, ..self }
    }

    pub(crate) fn latest(&self) -> Result<&Request> {
        self.latest.as_ref().map_or_else(
            || plan_err!("rows cannot be inserted into a layer, a chosen version or a part of a dataset"),
            Ok,
        )
    }

    pub(crate) fn current(&self) -> Arc<Table> {
        Arc::clone(&self.table.lock())
    }

    /// The same filter on the index alone, or `None` if it needs a blob's bytes.
    fn on_index(&self, filter: &Expr) -> Option<Expr> {
        let (schema, table) = (&self.schema, self.current());
        let position = |column: &Column| schema.index_of(&column.name).ok();
        let length_of = |operand: &Expr| {
            let length = table.length_column(position(operand.try_as_col()?)?)?;
            Some(Expr::Column(Column::new_unqualified(schema.field(length).name())))
        };
        let rewrite = |expr: Expr| {
            let rewritten = match &expr {
                Expr::IsNull(operand) => length_of(operand).map(Expr::is_null),
                Expr::IsNotNull(operand) => length_of(operand).map(Expr::is_not_null),
                Expr::Column(column) => Some(Expr::Column(Column::new_unqualified(&column.name))),
                _ => None,
            };
            Ok(rewritten.map_or(Transformed::no(expr), Transformed::yes))
        };
        let filter = filter.clone().transform_up(rewrite).data().ok()?;
        let is_small = |column: &&Column| position(column).is_some_and(|at| table.length_column(at).is_none());
        let needs_a_plan = |expr: &Expr| {
            Ok(matches!(
                expr,
                Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::OuterReferenceColumn(..)
            ))
        };
        let is_pushable =
            filter.column_refs().iter().all(is_small) && !filter.is_volatile() && !filter.exists(needs_a_plan).ok()?;
        is_pushable.then_some(filter)
    }
}

impl std::fmt::Debug for FerroloadTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FerroloadTable({})", self.current().dataset().root())
    }
}

#[async_trait]
impl TableProvider for FerroloadTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        Ok(filters.iter().map(|filter| if self.on_index(filter).is_some() { Exact } else { Unsupported }).collect())
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Exact(self.current().exact_rows()? as usize);
        Some(Statistics::new_unknown(&self.schema).with_num_rows(rows))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let table = self.current();
        if table.schema() != &self.schema {
            return plan_err!("the columns of {} have changed; make the table again", table.dataset().root());
        }
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let filter = conjunction(filters.iter().map(|filter| self.on_index(filter).unwrap_or_else(|| filter.clone())));
        // Not through the session: across the FFI it would give an expression that cannot be pruned by.
        let (schema, planning) = (DFSchema::try_from(self.schema())?, Default::default());
        let filter = filter.map(|filter| create_physical_expr(&filter, &schema, state.execution_props(), &planning));
        Ok(Arc::new(FerroloadScanExec::new(table, columns, filter.transpose()?, limit)?))
    }

    async fn insert_into(&self, _: &dyn Session, input: Plan, how: InsertOp) -> Result<Plan> {
        let mode = match how {
            InsertOp::Append => Mode::Append,
            InsertOp::Overwrite => Mode::Overwrite,
            InsertOp::Replace => return plan_err!("a dataset has no key by which to replace rows"),
        };
        let (latest, slot, dataset) =
            (self.latest()?.clone(), Arc::clone(&self.table), self.current().dataset().clone());
        let (root, access) = (dataset.root().clone(), dataset.access().clone());
        let options = WriteOptions { mode, read_version: Some(dataset.version()), access, ..WriteOptions::default() };
        let move_on = move || {
            if let Relation::Table(table) = latest.open(dataset.access())?.relation {
                *slot.lock() = Arc::new(table);
            }
            Ok(())
        };
        Ok(Arc::new(WriteExec::new(input, root, options, Arc::new(move_on))))
    }
}
