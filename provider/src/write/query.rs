//! The changes to a dataset that take a query.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use ferrosql_dataset::{Dataset, Mode, Progress, Result, WriteOptions, Writer};

use super::keep_cells::{KeepCells, project_sort_keys};
use crate::fetch::{BlobFetchExec, Fetcher};
use crate::{Batches, FerroloadTable, Query, from_engine};

pub struct Written {
    pub version: u64,
    pub rows: u64,
}

impl Query {
    /// Commits the rows to the dataset at `path`.
    pub fn write(&self, path: &str, mut options: WriteOptions) -> Result<Written> {
        let root = options.access.locate(path)?;
        if let Some(version) = Writer::already_committed(&root, &options)? {
            return Ok(Written { version, rows: 0 });
        }
        let is_target = |dataset: &&Dataset| dataset.is_head() && dataset.root() == &root;
        let read: Vec<u64> = self.scanned()?.iter().filter(is_target).map(Dataset::version).collect();
        // A query that names its samples by id may well join an older version to the one that has those ids.
        let replaces_rows = options.mode == Mode::Overwrite && options.layer.is_none();
        options.read_version = if replaces_rows { read.into_iter().min() } else { read.into_iter().max() };
        let query = self.with_references_read()?;
        let (plan, Fetcher { columns: cells, blobs }) = if options.link {
            let plan = query.keeping_cells()?.physical()?;
            match plan.downcast_ref::<BlobFetchExec>() {
                Some(fetch) => (Arc::clone(&fetch.input), fetch.fetcher.clone()),
                None => (plan, Fetcher { columns: Vec::new(), blobs: Arc::default() }),
            }
        } else {
            (query.physical()?, Fetcher { columns: Vec::new(), blobs: Arc::default() })
        };
        if let Some(rows) = exact_rows(&query.optimized) {
            options.progress.expect(rows);
        }
        let (mut writer, mut rows) = (Writer::start_with_cells(&root, &query.schema(), &cells, blobs, options)?, 0);
        for batch in Batches::start(plan, self.state.task_ctx(), self.interrupt)? {
            let batch = batch?;
            writer.write(&batch)?;
            rows += batch.num_rows() as u64;
        }
        Ok(Written { version: writer.commit()?, rows })
    }

    /// Deletes the rows of `dataset` whose ids are the query's one column. The query must read that version.
    pub fn delete_from(&self, dataset: &Dataset, progress: &Progress) -> Result<u64> {
        dataset.delete(self.batches()?.map(|batch| Ok(Arc::clone(batch?.column(0)))), progress)
    }

    fn scanned(&self) -> Result<Vec<Dataset>> {
        let mut datasets = Vec::new();
        let note = |plan: &LogicalPlan| {
            if let LogicalPlan::TableScan(scan) = plan
                && let Some(table) = source_as_provider(&scan.source)?.downcast_ref::<FerroloadTable>()
            {
                datasets.push(table.current().dataset().clone());
            }
            Ok(TreeNodeRecursion::Continue)
        };
        self.optimized.apply_with_subqueries(note).map_err(from_engine)?;
        Ok(datasets)
    }

    fn keeping_cells(&self) -> Result<Self> {
        let mut rules = self.state.physical_optimizers().to_vec();
        let late_fetch = rules.iter().position(|rule| rule.name() == "late_fetch").unwrap_or(rules.len());
        rules.insert(late_fetch, Arc::new(KeepCells));
        let state =
            SessionStateBuilder::new_from_existing(self.state.as_ref().clone()).with_physical_optimizer_rules(rules);
        let optimized = project_sort_keys(self.optimized.clone()).map_err(from_engine)?;
        Ok(Self { state: Arc::new(state.build()), optimized, ..self.clone() })
    }
}

/// For a query that only picks a table's columns.
fn exact_rows(plan: &LogicalPlan) -> Option<u64> {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => exact_rows(plan.inputs()[0]),
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
            Some(*source_as_provider(&scan.source).ok()?.statistics()?.num_rows.get_value()? as u64)
        }
        _ => None,
    }
}
