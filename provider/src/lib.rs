//! Ferroload datasets as DataFusion tables.
//!
//! [`Session`] is a ready context with DuckDB's habits. [`install`] adds the tables to a context of your own.

mod error;
mod fetch;
mod folder;
mod guards;
mod jobs;
mod query;
mod relations;
mod scan;
mod session;
mod table;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use ferrosql_dataset::Access;

pub use error::from_engine;
pub use fetch::{LateFetch, read_function};
pub use query::{Batches, Interrupt, Query, RowPlan};
pub use relations::Factory;
pub use session::{Params, Session, SessionOptions};
pub use table::FerroloadTable;

/// Adds `FROM 'path'`, the table functions, `STORED AS ferroload`, `ferroload_read` and late fetch.
pub fn install(mut builder: SessionStateBuilder, access: &Access) -> SessionStateBuilder {
    guards::install(&mut builder.physical_optimizers().get_or_insert_default().rules);
    let relations = relations::Relations::new(access.clone());
    builder.relation_planners().get_or_insert_default().push(Arc::new(relations));
    builder.scalar_functions().get_or_insert_default().push(Arc::new(read_function(access.clone())));
    builder
        .with_table_factory("FERROLOAD".to_owned(), Arc::new(Factory(access.clone())))
        .with_physical_optimizer_rule(Arc::new(LateFetch::default()))
}
