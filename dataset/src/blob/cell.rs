use arrow::array::{Array, AsArray, LargeBinaryArray, RecordBatch};

/// A batch of blobs ends once it holds this much, whatever its number of rows.
const BATCH_BYTES: u64 = 4 << 20;
const MEMBER: u8 = 0;
const FILE: u8 = 1;
const INLINE: u8 = 2;
pub(super) const MEMBER_CELL_BYTES: usize = 37;

/// A blob that has not been fetched.
///
/// Only this crate packs cells, and users' bytes enter one only as `Inline`, so no query can forge one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Member(Member),
    /// A whole file, by its path or its URL, with the size and in a store the ETag that it had when it was listed.
    File {
        path: &'a str,
        length: u64,
        e_tag: &'a str,
    },
    /// Bytes that were at hand already, and share a column with cells.
    Inline(&'a [u8]),
}

/// The place of a tar member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub sample_id: u64,
    /// The key under which a `BlobReader` knows the shard. It is the same in every process.
    pub(crate) shard: u64,
    pub(crate) offset: u64,
    pub(crate) length: u64,
    pub(crate) name_hash: u32,
}

impl Member {
    /// Big-endian, with the sample first, so that cells sort in the dataset's order.
    pub(super) fn pack(&self) -> [u8; MEMBER_CELL_BYTES] {
        let mut cell = [MEMBER; MEMBER_CELL_BYTES];
        for (slot, word) in cell[1..].chunks_exact_mut(8).zip([self.sample_id, self.shard, self.offset, self.length]) {
            slot.copy_from_slice(&word.to_be_bytes());
        }
        cell[33..].copy_from_slice(&self.name_hash.to_be_bytes());
        cell
    }
}

impl<'a> Cell<'a> {
    /// # Panics
    /// If `cell` is not from a column of cells.
    pub fn unpack(cell: &'a [u8]) -> Self {
        let word = |at: usize| u64::from_be_bytes(cell[at..at + 8].try_into().expect("eight bytes"));
        match cell[0] {
            MEMBER => Self::Member(Member {
                sample_id: word(1),
                shard: word(9),
                offset: word(17),
                length: word(25),
                name_hash: word(29) as u32,
            }),
            FILE => {
                let text = str::from_utf8(&cell[1..cell.len() - 8]).expect("packed from text");
                let (path, e_tag) = text.split_once('\0').unwrap_or((text, ""));
                Self::File { path, length: word(cell.len() - 8), e_tag }
            }
            INLINE => Self::Inline(&cell[1..]),
            tag => unreachable!("a blob cell with the tag {tag}"),
        }
    }

    pub fn member(self) -> Option<Member> {
        if let Self::Member(member) = self { Some(member) } else { None }
    }

    /// The size of the blob, as the index gives it.
    pub fn length(&self) -> u64 {
        match self {
            Self::Member(Member { length, .. }) | Self::File { length, .. } => *length,
            Self::Inline(bytes) => bytes.len() as u64,
        }
    }
}

/// Those of a column's cells that lie in tars.
pub fn members_of(cells: &LargeBinaryArray) -> impl Iterator<Item = Member> + '_ {
    cells.iter().flatten().filter_map(|cell| Cell::unpack(cell).member())
}

/// Slices of `batch` that are small once the cells in `columns` are fetched, each with the size of its blobs.
pub fn slices_by_bytes(batch: &RecordBatch, columns: &[usize]) -> Vec<(RecordBatch, u64)> {
    slices_within(batch, columns, BATCH_BYTES, usize::MAX)
}

/// As [`slices_by_bytes`], where a slice ends once it has `enough` bytes or `most_rows`.
pub fn slices_within(batch: &RecordBatch, columns: &[usize], enough: u64, most_rows: usize) -> Vec<(RecordBatch, u64)> {
    let cells: Vec<_> = columns.iter().map(|&column| batch.column(column).as_binary::<i64>()).collect();
    let (mut slices, mut start, mut bytes) = (Vec::new(), 0, 0u64);
    for row in 0..batch.num_rows() {
        for cells in cells.iter().filter(|cells| cells.is_valid(row)) {
            bytes = bytes.saturating_add(Cell::unpack(cells.value(row)).length());
        }
        if bytes >= enough || row + 1 - start == most_rows || row + 1 == batch.num_rows() {
            slices.push((batch.slice(start, row + 1 - start), std::mem::take(&mut bytes)));
            start = row + 1;
        }
    }
    slices
}

pub fn cells_of_bytes(blobs: &LargeBinaryArray) -> LargeBinaryArray {
    blobs.iter().map(|blob| blob.map(|bytes| [&[INLINE], bytes].concat())).collect()
}

/// No path holds a zero byte.
pub fn cell_of_file(path: &str, length: u64, e_tag: &str) -> Vec<u8> {
    [&[FILE], path.as_bytes(), &[0], e_tag.as_bytes(), &length.to_be_bytes()].concat()
}
