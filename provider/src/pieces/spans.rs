use std::ops::Range;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan, Volatility, lit};
use ferrosql_dataset::{Error, Result, Sizing, Span};

use crate::files::FileTable;
use crate::import::ImportTable;
use crate::scan::FerroloadScanExec;
use crate::{FerroloadTable, Query, from_engine};

/// Whether its value is the same in every process, whichever other rows that sees.
fn is_row_wise(expr: &Expr) -> bool {
    let depends_on_more = |expr: &Expr| {
        Ok(match expr {
            Expr::ScalarFunction(call) => {
                call.func.signature().volatility != Volatility::Immutable && call.name() != "ferroload_read"
            }
            other => matches!(
                other,
                Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_)
            ),
        })
    };
    !expr.exists(depends_on_more).unwrap_or(true)
}

impl Query {
    fn nodes(&self) -> impl Iterator<Item = &LogicalPlan> {
        std::iter::successors(Some(&self.plan), |plan| plan.inputs().pop())
    }

    /// The table, if the query looks at each of its rows alone and keeps their order.
    fn lone_table(&self) -> Option<Arc<dyn TableProvider>> {
        use LogicalPlan::*;
        let is_simple = |node: &LogicalPlan| {
            matches!(node, Projection(_) | Filter(_) | SubqueryAlias(_) | Unnest(_) | TableScan(_))
                && node.expressions().iter().all(is_row_wise)
        };
        self.nodes().all(is_simple).then(|| self.table().ok())?
    }

    /// Whether each of its [spans](Self::spans) has just the rows that it says.
    pub fn keeps_every_row(&self) -> bool {
        let drops_or_adds = |node: &LogicalPlan| matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Unnest(_));
        let is_whole = |table: Arc<dyn TableProvider>| {
            table.downcast_ref::<FerroloadTable>().is_none_or(|table| table.current().exact_rows().is_some())
                && table
                    .downcast_ref::<FileTable>()
                    .is_none_or(|table| table.files.iter().all(|file| file.rows.is_some()))
        };
        !self.nodes().any(drops_or_adds) && self.lone_table().is_some_and(is_whole)
    }

    /// Shares of its table, in order, for [`Self::within`]. `None` if it cannot be run on each apart.
    pub fn spans(&self, sizing: &Sizing) -> Result<Option<Vec<Span>>> {
        let Some(table) = self.lone_table() else { return Ok(None) };
        if let Some(imported) = table.downcast_ref::<ImportTable>() {
            return Ok(imported.source.files().map(|files| sizing.group(&files)));
        } else if let Some(table) = table.downcast_ref::<FileTable>() {
            let files: Vec<_> = table.files.iter().map(|file| (file.rows.unwrap_or(0), file.size)).collect();
            // One large file is better read once, and dealt out.
            return Ok((files.len() > 1).then(|| sizing.group(&files)));
        } else if !table.is::<FerroloadTable>() {
            return Ok(None);
        }
        // A filter that no row can pass leaves no scan.
        let mut spans = Ok(Vec::new());
        let search = self.physical()?.apply(|node| {
            let Some(scan) = node.downcast_ref::<FerroloadScanExec>() else { return Ok(TreeNodeRecursion::Continue) };
            spans = scan.spans(sizing);
            Ok(TreeNodeRecursion::Stop)
        });
        search.map_err(from_engine).and(spans).map(Some)
    }

    /// The same query on one of its [spans](Self::spans).
    pub fn within(&self, range: Range<u64>) -> Result<Self> {
        self.lone_table().ok_or_else(|| Error::argument("the query cannot be cut into spans"))?;
        let narrow = |node: LogicalPlan| {
            let LogicalPlan::TableScan(scan) = node else { return Ok(Transformed::no(node)) };
            let (table, files) = (source_as_provider(&scan.source)?, range.start as usize..range.end as usize);
            let part: Option<Arc<dyn TableProvider>> = match table.downcast_ref::<ImportTable>() {
                Some(imported) => Some(Arc::new(imported.of_files(files))),
                None => table.downcast_ref::<FileTable>().map(|table| Arc::new(table.of_files(files)) as _),
            };
            if let Some(source) = part.map(provider_as_source) {
                return Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan })));
            }
            let id = Expr::Column(Column::new(Some(scan.table_name.clone()), "sample_id"));
            let is_within = id.clone().gt_eq(lit(range.start as i64)).and(id.lt(lit(range.end as i64)));
            LogicalPlanBuilder::from(LogicalPlan::TableScan(scan)).filter(is_within)?.build().map(Transformed::yes)
        };
        let plan = self.plan.clone().transform_up(narrow).data().map_err(from_engine)?;
        Self::new(Arc::clone(&self.state), plan, self.interrupt)
    }

    /// All of the importer's table, if that is the query's only one and the query may be run on any part of it.
    pub fn imported(&self) -> Result<Option<Self>> {
        let scan = self.nodes().last().filter(|_| self.lone_table().is_some_and(|table| table.is::<ImportTable>()));
        scan.map(|scan| Self::new(Arc::clone(&self.state), scan.clone(), self.interrupt)).transpose()
    }
}
