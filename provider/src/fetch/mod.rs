//! Late fetch: blob columns travel through a plan as cells, and are read below the first operator that needs bytes.

mod calls;
mod exec;
mod expressions;
mod foreign;
mod functions;
mod hoist;
mod lift;
pub(crate) mod logical;
mod measure;
mod measurer;
mod routes;
mod rule;
mod widen;

pub(crate) use exec::{BlobFetchExec, Fetcher, threads_per_partition};
pub(crate) use expressions::{add_inspected_in_passing, all_columns};
pub use functions::read_function;
pub(crate) use measure::MeasureExec;
pub use rule::LateFetch;
pub(crate) use widen::{Widening, over_wider_input};

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
type Expr = std::sync::Arc<dyn datafusion::physical_expr::PhysicalExpr>;
