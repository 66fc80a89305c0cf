//! Ferroload datasets as DataFusion tables.
//!
//! [`Session`] is a ready context with DuckDB's habits. [`install`] adds the tables to a context of your own.

mod duplicates;
mod error;
mod export;
mod fetch;
mod fetcher;
mod files;
mod formats;
mod functions;
mod guards;
mod import;
mod in_place;
mod interrupt;
mod jobs;
mod late;
mod paths;
mod pieces;
mod plans;
mod portions;
mod query;
mod relations;
mod scan;
mod session;
mod table;
mod work;
mod write;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

pub use error::from_engine;
pub use ferrosql_dataset::Access;
pub use fetch::LateFetch;
pub use functions::scalar_functions;
pub use import::{FolderOptions, Imported, SourceKind};
pub use interrupt::Interrupt;
pub use late::ListKey;
pub use pieces::{Parcel, Parcels, Shipment};
pub use query::{Batches, FilesAbout, Query, RowPlan, Scanned, SplitOptions, Taken};
pub use relations::{Factory, Params, Pin};
pub use session::{Effect, Planned, Session, SessionOptions, as_subquery};
pub use table::FerroloadTable;
pub use write::Written;

/// Adds `FROM 'path'`, the table functions, `STORED AS ferroload` for tables and `COPY`, the scalar functions and late fetch.
pub fn install(mut builder: SessionStateBuilder, access: &Access) -> SessionStateBuilder {
    guards::install(&mut builder.physical_optimizers().get_or_insert_default().rules);
    fetch::logical::install(&mut builder.optimizer().get_or_insert_default().rules);
    let relations = relations::Relations::new(access.clone());
    builder.relation_planners().get_or_insert_default().push(Arc::new(relations));
    builder.scalar_functions().get_or_insert_default().extend(scalar_functions(access).into_iter().map(Arc::new));
    builder.file_formats().get_or_insert_default().push(Arc::new(write::CopyFormat::new(access.clone())));
    builder.config().get_or_insert_default().set_extension(Arc::new(access.clone()));
    builder
        .with_table_factory("FERROLOAD".to_owned(), Arc::new(Factory(access.clone())))
        .with_physical_optimizer_rule(Arc::new(LateFetch::default()))
}
