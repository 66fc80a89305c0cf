//! A query in pieces, for the workers of a cluster. Each piece is a query again.
//!
//! One that looks at each row of one table alone is cut into [spans](Query::spans), which the workers plan and run. Any
//! other runs once, up to its fetch, and its rows go out in [parcels](Query::parcels).

mod parcels;
mod spans;

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use ferrosql_dataset::Result;

pub use self::parcels::{Parcel, Parcels, Shipment};
use crate::Query;

impl Query {
    /// Only the columns of these names.
    pub fn select(&self, names: &[String]) -> Result<Self> {
        self.then(|rows| rows.project(names.iter().map(|name| Expr::Column(Column::new_unqualified(name)))))
    }

    /// Without the first `rows` rows.
    pub fn skip(&self, rows: usize) -> Result<Self> {
        self.then(|all| all.limit(rows, None))
    }
}
