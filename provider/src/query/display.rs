use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use ferrosql_dataset::Result;

use super::{Query, RowPlan};
use crate::LateFetch;

impl Query {
    /// As `row_plan`, for rows of which few will be looked at, and fewer of their blobs. Even a header is read only by
    /// `finish`, and measuring a blob leaves it a cell.
    pub fn display_plan(&self, seed: u64) -> Result<RowPlan> {
        let sparing: Arc<dyn PhysicalOptimizerRule + Send + Sync> = Arc::new(LateFetch::for_display());
        let rules = self.state.physical_optimizers().iter();
        let rules = rules.map(|rule| Arc::clone(if rule.name() == sparing.name() { &sparing } else { rule })).collect();
        let state = SessionStateBuilder::new_from_existing(self.state.as_ref().clone());
        let state = Arc::new(state.with_physical_optimizer_rules(rules).build());
        Self { state, ..self.with_references_read()? }.cut_at_fetch(seed, true)
    }
}
