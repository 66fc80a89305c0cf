//! Finding a file's embeddings. They hardly compress, so they are stored as they are, and noted for direct reads.

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch};
use arrow::datatypes::DataType;
use parquet::schema::types::ColumnPath;

use crate::index::{VECTOR_LENGTHS, VectorNote};

/// The footer is read by every query. Beyond this, the column is left to Parquet's decoder.
const MAX_NULL_RUNS: usize = 1 << 20;
const SAMPLED_ROWS: usize = 64;

/// A column whose lists have had one length so far, and no NULL inside.
pub(super) struct VectorColumn {
    pub path: ColumnPath,
    /// Its `length` is 0 until a list has been seen.
    pub note: VectorNote,
    /// The vectors since the last NULL.
    gap: u64,
}

impl VectorColumn {
    /// Going by a file's first rows.
    pub fn find(rows: &RecordBatch) -> Vec<Self> {
        let find = |(column, array): (usize, &ArrayRef)| {
            let DataType::List(item) = array.data_type() else { return None };
            let path = [rows.schema_ref().field(column).name().as_str(), "list", item.name()].map(str::to_owned);
            let start = || Self {
                path: ColumnPath::new(path.to_vec()),
                note: VectorNote { column, length: 0, nulls: Vec::new() },
                gap: 0,
            };
            (item.data_type().is_floating() && start().add(rows) && !repeats(array.as_list())).then(start)
        };
        rows.columns().iter().enumerate().filter_map(find).collect()
    }

    /// Notes the file's next rows, and tells whether it is still such a column.
    pub fn add(&mut self, rows: &RecordBatch) -> bool {
        let (lists, note) = (rows.column(self.note.column).as_list::<i32>(), &mut self.note);
        for (at, ends) in lists.offsets().windows(2).enumerate() {
            if lists.is_null(at) {
                match note.nulls.last_mut() {
                    Some((_, count)) if self.gap == 0 => *count += 1,
                    _ => note.nulls.push((std::mem::take(&mut self.gap), 1)),
                }
                continue;
            }
            self.gap += 1;
            let (start, length) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
            if note.length == 0 {
                note.length = length;
            }
            let holds_null = lists.values().nulls().is_some_and(|nulls| nulls.slice(start, length).null_count() > 0);
            if length != note.length || !VECTOR_LENGTHS.contains(&length) || holds_null {
                return false;
            }
        }
        note.nulls.len() <= MAX_NULL_RUNS
    }
}

/// Whether most numbers equal their neighbour, as in masks and one-hot rows, which do compress.
fn repeats(lists: &ListArray) -> bool {
    let width = lists.value_type().primitive_width().expect("a float has a width");
    let (mut same, mut all) = (0, 0);
    for row in (0..lists.len()).filter(|&row| lists.is_valid(row)).step_by(lists.len() / SAMPLED_ROWS + 1) {
        let data = lists.value(row).to_data();
        let numbers = data.buffers()[0][data.offset() * width..][..data.len() * width].chunks_exact(width);
        same += numbers.clone().zip(numbers.skip(1)).filter(|(a, b)| a == b).count();
        all += data.len();
    }
    same * 4 > all * 3
}
