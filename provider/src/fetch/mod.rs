//! Late fetch: blob columns travel through a plan as cells, and are read below the first operator that needs bytes.

mod exec;
mod expressions;
mod foreign;
mod functions;
mod hoist;
mod lift;
mod routes;
mod rule;

pub(crate) use exec::{BlobFetchExec, Fetcher, threads_per_partition};
pub use functions::read_function;
pub use rule::LateFetch;

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
type Expr = std::sync::Arc<dyn datafusion::physical_expr::PhysicalExpr>;
