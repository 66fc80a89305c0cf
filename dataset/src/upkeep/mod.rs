//! Looking after a dataset's versions and files.

mod diff;
mod sync;
mod vacuum;
mod verify;

pub use diff::Diff;
pub use sync::Synced;
pub use vacuum::{Vacuum, VacuumOptions};
pub use verify::verify;
