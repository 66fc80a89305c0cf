//! Looking after a dataset's versions and files.

mod diff;
mod sync;
mod usage;
mod vacuum;
mod verify;

pub use diff::Diff;
pub use sync::Synced;
pub(crate) use usage::Usage;
pub(crate) use vacuum::is_collectable;
pub use vacuum::{Vacuum, VacuumOptions};
pub use verify::verify;
