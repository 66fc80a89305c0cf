//! Queries that a loader can serve as they run, with no list of their rows.

use std::hash::{Hash, Hasher};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::displayable;
use ferrosql_dataset::{Result, runtime};
use xxhash_rust::xxh3::Xxh3;

use super::repeatable::keeps_order;
use super::{Query, RowPlan};
use crate::files::{FileScanExec, FileTable};
use crate::from_engine;

/// The rows of smaller files are listed in no time.
const LEAST_BYTES: u64 = 16 << 20;

impl Query {
    /// If it only filters and projects large files: a hash of what it does and of the files, wherever they lie.
    pub fn stream_key(&self) -> Result<Option<u64>> {
        let mut bytes = 0;
        let outcome = self.optimized.apply_with_subqueries(|node| {
            let mut streams = keeps_order(node) && !node.expressions().iter().any(Expr::is_volatile);
            if let LogicalPlan::TableScan(scan) = node {
                let provider = source_as_provider(&scan.source)?;
                let files = provider.downcast_ref::<FileTable>().map(|table| table.files.iter());
                streams &= files.map(|files| bytes += files.map(|file| file.size).sum::<u64>()).is_some();
            }
            Ok(if streams { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
        });
        if outcome.map_err(from_engine)? == TreeNodeRecursion::Stop || bytes < LEAST_BYTES {
            return Ok(None);
        }
        let mut hasher = Xxh3::new();
        let hashed = self.physical()?.apply(|node| {
            match node.downcast_ref::<FileScanExec>() {
                Some(FileScanExec { scan, .. }) => (scan.table.stamp, &scan.files, &scan.columns).hash(&mut hasher),
                None => displayable(node.as_ref()).one_line().to_string().hash(&mut hasher),
            }
            Ok(TreeNodeRecursion::Continue)
        });
        hashed.map(|_| Some(hasher.finish())).map_err(from_engine)
    }

    /// As [`Self::scanning_row_plan`], for a thread that is not the host's.
    pub fn row_plan_aside(&self, seed: u64) -> Result<RowPlan> {
        Self { interrupt: Some(runtime::check_interrupt), ..self.clone() }.scanning_row_plan(seed)
    }
}
