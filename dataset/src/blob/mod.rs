//! Blobs before they are read, and reading them.
//!
//! Inside a plan a blob travels as a [`Cell`], packed into the column's own binary type, so that no schema changes.
//! Users see the same facts as a reference struct.

mod cell;
mod cursor;
mod listed;
mod member;
mod part;
mod place;
mod reader;
mod reference;
mod remote;
mod stored_files;
mod travel;

pub use cell::{Cell, Member, cell_of_file, cells_of_bytes, members_of, slices_by_bytes, slices_within};
pub use cursor::BlobCursor;
pub use listed::ListedTar;
pub(crate) use member::{BLOCK, NAME_BYTES, member_is_at, name_hash};
pub use part::OpenMember;
pub(crate) use place::{CellsBuilder, Place, PlaceSink, shard_name};
pub use reader::{BlobReader, Scratch};
pub(crate) use reference::ReferencesBuilder;
pub use reference::{cells_of_references, is_reference, reference_type};
pub use remote::{CacheFit, Prefetched};
pub use stored_files::PrefetchedFiles;
