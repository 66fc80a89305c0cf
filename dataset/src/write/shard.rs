//! Copying blobs into new tar files.

use tar::{EntryType, Header};

use super::content::Content;
use super::frames::Place;
use crate::blob::{BLOCK, NAME_BYTES};
use crate::commit::{FileKind, Transaction};
use crate::manifest::SHARDS_DIR;
use crate::storage::Upload;
use crate::{Result, limits, runtime};

/// A write of up to this size makes one shard, and leaves it in the page cache.
const SMALL_WRITE_BYTES: u64 = 64 << 20;
/// One core hashes about 2 GB a second, so a larger write fills several shards by turns.
const MAX_OPEN_SHARDS: usize = 4;
const TURN_BYTES: u64 = 8 << 20;

/// Each shard is made when its first member comes.
pub(super) struct Shards {
    /// From the folder of shards.
    pub names: Vec<String>,
    /// Each with its position in `names`.
    open: Vec<Option<(usize, Upload)>>,
    turn: usize,
    bytes: u64,
    turn_ends_at: u64,
    shard_bytes: u64,
    member_name: Vec<u8>,
}

impl Shards {
    pub fn new(shard_bytes: u64) -> Self {
        let open = (0..MAX_OPEN_SHARDS.min(runtime::cores() + 1)).map(|_| None).collect();
        Self {
            names: Vec::new(),
            open,
            turn: 0,
            bytes: 0,
            turn_ends_at: SMALL_WRITE_BYTES,
            shard_bytes,
            member_name: Vec::new(),
        }
    }

    /// For a worker, which has about one core.
    pub fn one_at_a_time(shard_bytes: u64) -> Self {
        Self { open: vec![None], ..Self::new(shard_bytes) }
    }

    /// Adds `{basename}.{extension}` to the current row's shard. `qualifier` keeps modalities apart.
    pub fn append(
        &mut self,
        transaction: &Transaction,
        basename: &str,
        qualifier: Option<&str>,
        content: Option<Content>,
        blob: &[u8],
    ) -> Result<Place> {
        limits::blob_bytes(blob.len() as u64).map_err(|error| error.at(format_args!("sample '{basename}'")))?;
        let (number, upload) = match &mut self.open[self.turn] {
            Some(open) => open,
            closed => {
                let (path, upload) =
                    transaction.files.start(FileKind::Shard, SMALL_WRITE_BYTES.saturating_sub(self.bytes))?;
                self.names.push(path[SHARDS_DIR.len()..].to_owned());
                closed.insert((self.names.len() - 1, upload))
            }
        };
        let (name, size_before) = (&mut self.member_name, upload.size());
        name.clear();
        name.extend(basename.as_bytes());
        for piece in qualifier.into_iter().chain([content.unwrap_or_default().extension]) {
            name.push(b'.');
            name.extend(piece.bytes().map(|byte| if byte == b'/' { b'_' } else { byte }));
        }
        if name.len() > NAME_BYTES {
            append_entry(upload, EntryType::XHeader, b"PaxHeader", &pax_path_record(name))?;
        }
        let offset = upload.size() + BLOCK as u64;
        append_entry(upload, EntryType::Regular, name, blob)?;
        self.bytes += upload.size() - size_before;
        Ok(Place { shard: *number as u32, offset: offset as i64, length: blob.len() as i64, name_hash: None })
    }

    /// A row has one shard, so another can take over only here.
    pub fn end_row(&mut self, transaction: &Transaction) -> Result<()> {
        if self.open[self.turn].as_ref().is_some_and(|(_, upload)| upload.size() >= self.shard_bytes) {
            self.close(transaction, self.turn)?;
        }
        if self.bytes >= self.turn_ends_at {
            (self.turn, self.turn_ends_at) = ((self.turn + 1) % self.open.len(), self.bytes + TURN_BYTES);
            transaction.progress.check()?;
        }
        Ok(())
    }

    pub fn finish(&mut self, transaction: &Transaction) -> Result<()> {
        (0..self.open.len()).try_for_each(|turn| self.close(transaction, turn))
    }

    fn close(&mut self, transaction: &Transaction, turn: usize) -> Result<()> {
        let Some((number, mut upload)) = self.open[turn].take() else { return Ok(()) };
        upload.append(&[0; 2 * BLOCK])?;
        transaction.files.finish(&format!("{SHARDS_DIR}{}", self.names[number]), upload)
    }
}

// `tar::Builder` refuses names with `..`, which are legal basenames, and does not tell offsets.
fn append_entry(upload: &mut Upload, kind: EntryType, name: &[u8], data: &[u8]) -> Result<()> {
    let mut header = Header::new_ustar();
    let name = &name[..name.len().min(NAME_BYTES)];
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(data.len() as u64);
    header.set_cksum();
    upload.append(header.as_bytes())?;
    upload.append(data)?;
    upload.append(&[0; BLOCK][..data.len().next_multiple_of(BLOCK) - data.len()])
}

/// A PAX record starts with its own length, and that length counts its own digits.
fn pax_path_record(name: &[u8]) -> Vec<u8> {
    let body = [b" path=", name, b"\n"].concat();
    let mut length = body.len();
    while length != body.len() + length.to_string().len() {
        length = body.len() + length.to_string().len();
    }
    [length.to_string().into_bytes(), body].concat()
}
