//! Whether a query's rows can be kept for later runs, and under what name.

use std::hash::Hash;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use ferrosql_dataset::take::Source;
use ferrosql_dataset::{DerivedCache, Result};
use xxhash_rust::xxh3::Xxh3;

use super::backing::backing;
use crate::in_place::open_all;
use crate::query::Scanned;
use crate::{Query, from_engine};

/// Less than this is as quickly read again.
const LEAST_BYTES: u64 = 1 << 20;

/// Where the rows of a query are kept. Any change to the query, its settings or its files gives another.
pub struct ListKey {
    pub cache: DerivedCache,
    pub key: u128,
}

impl Query {
    /// `None` unless it reads nothing but files, of which none has been written just now. `seed` is that of `random()`.
    pub fn list_key(&self, seed: u64) -> Result<Option<ListKey>> {
        let (mut scans, mut is_random) = (Vec::new(), false);
        let visit = |node: &LogicalPlan| {
            is_random |= node.expressions().iter().any(Expr::is_volatile);
            if let LogicalPlan::TableScan(scan) = node {
                scans.push(scan.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        };
        self.optimized.apply_with_subqueries(visit).map_err(from_engine)?;
        let (cache, mut hasher, mut bytes) = (self.access().derived_cache()?, Xxh3::new(), 0u64);
        for scan in &scans {
            let Some(size) = add_table(scan, &cache, &mut hasher)? else { return Ok(None) };
            bytes = bytes.saturating_add(size);
        }
        (&self.optimized, self.optimized.display_indent().to_string(), is_random.then_some(seed)).hash(&mut hasher);
        let settings = self.state.config_options().entries().into_iter();
        let settings = settings.filter(|setting| !setting.key.ends_with(".target_partitions"));
        settings.for_each(|setting| (setting.key, setting.value).hash(&mut hasher));
        Ok((bytes >= LEAST_BYTES).then(|| ListKey { cache, key: hasher.digest128() }))
    }
}

/// Gives the size of the table's files, if they and its options decide its rows.
fn add_table(scan: &TableScan, cache: &DerivedCache, hasher: &mut Xxh3) -> Result<Option<u64>> {
    if let Ok(table) = source_as_provider(&scan.source)
        && let Some(table) = table.downcast_ref::<Scanned>()
    {
        table.identity.hash(hasher);
        return Ok(table.identity.as_ref().map(|(_, bytes)| *bytes));
    }
    let Some((table, stamp)) = backing(scan).and_then(|table| table.stamp().map(|stamp| (table, stamp))) else {
        return Ok(None);
    };
    let files = open_all(table.as_ref(), cache)?;
    let keys: Option<Vec<u128>> = files.iter().map(Source::key).collect();
    (stamp, &keys).hash(hasher);
    Ok(keys.map(|_| files.iter().map(|file| file.edition().size).sum()))
}
