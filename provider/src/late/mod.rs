//! Wide columns of Parquet and Arrow files, fetched late and in place.
//!
//! They may be of any type, so they cannot travel as cells. Instead the logical plan is cut in two. The lower part carries
//! each row's address, a file and a row in it, and the upper part takes the values by address.

mod backing;
mod defer;
mod exec;
mod key;
mod split;

pub use self::key::ListKey;
use self::split::Finisher;
pub(crate) use self::split::Split;
