//! Cells for the members of a tar that belongs to no dataset, and that the user named.

use super::member::{self, BLOCK, name_hash};
use super::{BlobReader, Member};
use crate::Location;

#[derive(Clone, Copy, Debug)]
pub struct ListedTar(u64);

impl ListedTar {
    /// Lets `reader` fetch from it. No access rule applies, so `tar` must not come from a dataset or a query.
    pub fn new(reader: &BlobReader, tar: Location) -> Self {
        Self(reader.introduce(tar))
    }

    /// The cell of the member whose `header` ends at `offset`.
    ///
    /// It is checked by `basename` where the header starts with that, so that an index need store no hash for it. A
    /// leading `./`, or a stand-in for a long name, makes the header's own name the check.
    pub fn cell(self, row: u64, basename: &str, header: &[u8; BLOCK], offset: u64, length: u64) -> Vec<u8> {
        let mut member =
            Member { sample_id: row, shard: self.0, offset, length, name_hash: name_hash(basename.as_bytes()) };
        if member::check(header, &member).is_err() {
            member.name_hash = name_hash(&member::raw_name(header));
        }
        member.pack().to_vec()
    }

    /// The cell of a member that we have written, and so named after `basename`.
    pub(crate) fn own_cell(self, row: u64, basename: &str, offset: u64, length: u64) -> impl AsRef<[u8]> + use<> {
        Member { sample_id: row, shard: self.0, offset, length, name_hash: name_hash(basename.as_bytes()) }.pack()
    }
}
