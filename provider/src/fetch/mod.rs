//! Late fetch: blob columns travel through a plan as cells, and are read below the first operator that needs bytes.

mod calls;
mod expressions;
mod foreign;
mod hoist;
mod lift;
pub(crate) mod logical;
mod measure;
mod measurer;
mod routes;
mod rule;
mod widen;

pub(crate) use expressions::{add_inspected_in_passing, all_columns};
pub(crate) use measure::MeasureExec;
pub use rule::LateFetch;
pub(crate) use widen::{Widening, over_wider_input};
