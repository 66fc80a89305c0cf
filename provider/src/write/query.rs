//! The changes to a dataset that take a query.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use ferrosql_dataset::{Dataset, Location, Mode, Progress, Result, Stager, WriteOptions, Writer};

use super::keep_cells::{KeepCells, project_sort_keys};
use crate::fetcher::{BlobFetchExec, Fetcher};
use crate::plans::Plan;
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
        self.note_read_version(&root, &mut options)?;
        let query = self.with_references_read()?.with_media_as_blobs()?;
        let (plan, Fetcher { columns: cells, blobs }) = query.plan_to_write(options.link)?;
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

    /// Gives the rows to one worker of a parallel write.
    pub fn stage(&self, stager: &mut Stager) -> Result<()> {
        let query = self.with_references_read()?.with_media_as_blobs()?;
        let (plan, Fetcher { columns: cells, blobs }) = query.plan_to_write(stager.links())?;
        stager.declare(&query.schema())?;
        let mut batches = Batches::start(plan, self.state.task_ctx(), self.interrupt)?;
        batches.try_for_each(|batch| stager.write_cells(&batch?, &cells, &blobs))
    }

    /// Tells a write of these rows to `root` which version of it they come from, if from any.
    pub fn note_read_version(&self, root: &Location, options: &mut WriteOptions) -> Result<()> {
        let is_target = |dataset: &&Dataset| dataset.is_head() && dataset.root() == root;
        let scanned = self.scanned()?;
        let read = scanned.iter().filter(is_target).map(Dataset::version).chain(options.read_version);
        // A query that names its samples by id may well join an older version to the one that has those ids.
        let replaces_rows = options.mode == Mode::Overwrite && options.layer.is_none();
        options.read_version = if replaces_rows { read.min() } else { read.max() };
        Ok(())
    }

    /// For a write that links, it stops short of the fetch, which comes with it.
    pub(crate) fn plan_to_write(&self, links: bool) -> Result<(Plan, Fetcher)> {
        let plan = if links { self.keeping_cells()?.physical()? } else { self.physical()? };
        Ok(match plan.downcast_ref::<BlobFetchExec>().filter(|_| links) {
            Some(fetch) => (Arc::clone(&fetch.input), fetch.fetcher.clone()),
            None => (plan, Fetcher { columns: Vec::new(), blobs: Arc::default() }),
        })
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

    pub(crate) fn keeping_cells(&self) -> Result<Self> {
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
