use datafusion::logical_expr::LogicalPlan;
use ferrosql_dataset::Result;

use super::Query;

impl Query {
    /// The first `rows` rows, with no blob read for any other. A plan's description cannot be cut, and stays whole.
    pub fn head(&self, rows: usize) -> Result<Self> {
        match self.plan {
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_) => Ok(self.clone()),
            _ => self.then(|all| all.limit(0, Some(rows))),
        }
    }
}
