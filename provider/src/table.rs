use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Statistics};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_plan::ExecutionPlan;
use ferrosql_dataset::Table;

use crate::scan::FerroloadScanExec;

/// One version of a dataset, as a DataFusion table.
pub struct FerroloadTable(Arc<Table>);

impl FerroloadTable {
    pub fn new(table: Table) -> Self {
        Self(Arc::new(table))
    }

    /// The same filter on the index alone, or `None` if it needs a blob's bytes.
    fn on_index(&self, filter: &Expr) -> Option<Expr> {
        let schema = self.0.schema();
        let position = |column: &Column| schema.index_of(&column.name).ok();
        let length_of = |operand: &Expr| {
            let length = self.0.length_column(position(operand.try_as_col()?)?)?;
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
        let is_small = |column: &&Column| position(column).is_some_and(|at| self.0.length_column(at).is_none());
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
        write!(f, "FerroloadTable({})", self.0.dataset().root())
    }
}

#[async_trait]
impl TableProvider for FerroloadTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.0.schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        Ok(filters.iter().map(|filter| if self.on_index(filter).is_some() { Exact } else { Unsupported }).collect())
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Exact(self.0.exact_rows()? as usize);
        Some(Statistics::new_unknown(self.0.schema()).with_num_rows(rows))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.0.schema().fields().len()).collect());
        let filter = conjunction(filters.iter().map(|filter| self.on_index(filter).unwrap_or_else(|| filter.clone())));
        // Not through the session: across the FFI it would give an expression that cannot be pruned by.
        let (schema, planning) = (DFSchema::try_from(self.schema())?, Default::default());
        let filter = filter.map(|filter| create_physical_expr(&filter, &schema, state.execution_props(), &planning));
        Ok(Arc::new(FerroloadScanExec::new(Arc::clone(&self.0), columns, filter.transpose()?, limit)?))
    }
}
