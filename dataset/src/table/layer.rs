//! Joining a layer on. Sample ids are dense, so it is a scatter per run of ids, with no hash table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::UInt64Type;
use once_cell::sync::OnceCell;

use super::layout::{Layout, Stored};
use super::source::Zone;
use crate::index::{IndexFile, Zones};
use crate::manifest::{Adoption, LayerEntry};
use crate::{Dataset, Error, ErrorKind, Result, Version};

/// How many times over a layer's pages may span the dataset before each run of ids would reread too much of it.
const MAX_OVERLAP: u64 = 8;
const NO_ROW: u64 = u64::MAX;

#[derive(Debug)]
pub(crate) struct Layer {
    pub entry: LayerEntry,
    pub layout: Layout,
    dataset: Dataset,
    order: OnceCell<Order>,
    /// Of a file of ferroload's that a later commit has removed.
    copy: OnceCell<Box<Self>>,
}

/// How the layer's rows relate to sample ids.
#[derive(Debug)]
enum Order {
    /// Nearby ids lie in few pages, which are read as they are needed.
    Clustered(Segments),
    /// Ids lie anywhere, so each column that a query uses is read once and kept.
    Scattered { row_of_id: Vec<u64>, groups: Vec<Range<u64>>, columns: Vec<OnceCell<Vec<ArrayRef>>> },
}

/// The pages of `sample_id`, with the ids that each may hold.
#[derive(Debug)]
struct Segments {
    zones: Arc<Zones>,
    ids: Vec<Range<u64>>,
    /// Running bounds from either end, which make the search binary.
    highest_so_far: Vec<u64>,
    lowest_from_here: Vec<u64>,
}

impl Segments {
    fn new(zones: Arc<Zones>, samples: u64) -> Self {
        let bounds = zones.min.as_primitive::<UInt64Type>().iter().zip(zones.max.as_primitive::<UInt64Type>());
        let ids: Vec<Range<u64>> = bounds
            .map(|(min, max)| min.unwrap_or(0)..max.map_or(samples, |max| max.saturating_add(1).min(samples)))
            .collect();
        let running = |bound: &mut u64, next: u64| {
            *bound = next;
            Some(next)
        };
        let highest_so_far = ids.iter().scan(0, |high, ids| running(high, ids.end.max(*high))).collect();
        let mut lowest_from_here: Vec<u64> =
            ids.iter().rev().scan(u64::MAX, |low, ids| running(low, ids.start.min(*low))).collect();
        lowest_from_here.reverse();
        Self { zones, ids, highest_so_far, lowest_from_here }
    }

    /// The segments that may hold any of `ids`, in the file's order.
    fn holding(&self, ids: &Range<u64>) -> impl Iterator<Item = usize> {
        let first = self.highest_so_far.partition_point(|&high| high <= ids.start);
        let last = self.lowest_from_here.partition_point(|&low| low < ids.end);
        (first..last).filter(|&segment| self.ids[segment].start < ids.end && ids.start < self.ids[segment].end)
    }
}

impl Layer {
    pub fn open(dataset: &Dataset, entry: &LayerEntry) -> Result<Self> {
        let open = || {
            let file = IndexFile::open(&dataset.index_file(&entry.index)?)?;
            Layout::new(file, dataset, &entry.modalities, &entry.shards_dir)
        };
        let layout = open().map_err(|error| error.at(format_args!("layer '{}'", entry.name)))?;
        Ok(Self {
            entry: entry.clone(),
            layout,
            dataset: dataset.clone(),
            order: OnceCell::new(),
            copy: OnceCell::new(),
        })
    }

    /// Lets a reader stay on its version when a later commit has replaced the file by a copy.
    pub fn or_from_copy<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let find_copy = || {
            let head = Dataset::open(self.dataset.root(), &Version::Head, &self.dataset.access).ok()?;
            let is_its =
                |adoption: &&Adoption| adoption.version >= self.dataset.version() && adoption.original == self.entry;
            Self::open(&self.dataset, &head.manifest.adoptions().iter().find(is_its)?.copy).ok().map(Box::new)
        };
        read(self).or_else(|error| read(self.copy.get_or_try_init(|| find_copy().ok_or(error))?))
    }

    fn id_column(&self) -> usize {
        self.layout.position(Stored::SampleId).expect("a layout has sample ids")
    }

    fn order(&self) -> Result<&Order> {
        self.order.get_or_try_init(|| self.find_order())
    }

    fn find_order(&self) -> Result<Order> {
        let (file, samples) = (&self.layout.file, self.dataset.rows());
        if !self.dataset.is_head && file.rows() != self.entry.rows {
            let (name, version) = (&self.entry.name, self.dataset.version());
            return Err(Error::corrupt(format_args!(
                "dataset {}: layer '{name}' had {} rows at version {version}, but ferroload has since rewritten its \
                 file in place with {}, so the old values cannot be told apart; leave its columns out",
                self.dataset.root(),
                self.entry.rows,
                file.rows()
            )));
        }
        let segments = Segments::new(file.zones(self.id_column())?, samples);
        let spanned = segments.ids.iter().fold(0u64, |sum, ids| sum.saturating_add(ids.end.saturating_sub(ids.start)));
        if spanned / MAX_OVERLAP <= samples {
            return Ok(Order::Clustered(segments));
        }
        let mut row_of_id = Vec::new();
        row_of_id.try_reserve_exact(samples as usize).map_err(|_| {
            let message = format!("its ids are in no order, and there is no memory to place {samples} rows");
            Error::new(ErrorKind::MemoryLimit, message).at(file.location())
        })?;
        row_of_id.resize(samples as usize, NO_ROW);
        for rows in file.groups() {
            let ids = file.read(&[self.id_column()], rows.clone())?.remove(0);
            for (row, id) in rows.zip(ids.as_primitive::<UInt64Type>()) {
                if let Some(slot) = id.and_then(|id| row_of_id.get_mut(id as usize)) {
                    *slot = row;
                }
            }
        }
        let columns = file.fields().iter().map(|_| OnceCell::new()).collect();
        Ok(Order::Scattered { row_of_id, groups: file.groups().collect(), columns })
    }

    pub fn may_hold(&self, ids: &Range<u64>) -> Result<bool> {
        Ok(match self.order()? {
            Order::Clustered(segments) => segments.holding(ids).next().is_some(),
            Order::Scattered { .. } => true,
        })
    }

    pub fn read(&self, ids: &Range<u64>, wanted: &[Stored<'_>]) -> Result<Vec<Option<ArrayRef>>> {
        if !self.may_hold(ids)? {
            return Ok(vec![None; wanted.len()]);
        }
        self.layout.with_present(wanted, |positions| match self.order()? {
            Order::Clustered(segments) => self.read_clustered(segments, ids, positions),
            Order::Scattered { row_of_id, groups, columns } => {
                let slot = |&row: &u64| match groups.partition_point(|rows| rows.end <= row) {
                    group if group < groups.len() => (group, (row - groups[group].start) as usize),
                    beyond => (beyond, 0),
                };
                let slots: Vec<_> = row_of_id[ids.start as usize..ids.end as usize].iter().map(slot).collect();
                let gather = |&column: &usize| {
                    let read = |rows: &Range<u64>| Ok(self.layout.file.read(&[column], rows.clone())?.remove(0));
                    let pieces = columns[column].get_or_try_init(|| groups.iter().map(read).collect::<Result<_>>())?;
                    self.gather(column, pieces.iter(), &slots)
                };
                positions.iter().map(gather).collect()
            }
        })
    }

    /// The file's row for each of `ids`, or one beyond its end.
    pub(super) fn rows_of(&self, ids: &Range<u64>) -> Result<Vec<u64>> {
        let segments = match self.order()? {
            Order::Clustered(segments) => segments,
            Order::Scattered { row_of_id, .. } => return Ok(row_of_id[ids.start as usize..ids.end as usize].to_vec()),
        };
        let mut rows = vec![NO_ROW; (ids.end - ids.start) as usize];
        for piece in segments.holding(ids).map(|at| segments.zones.rows[at].clone()) {
            let piece_ids = self.layout.file.read(&[self.id_column()], piece.clone())?.remove(0);
            for (row, id) in piece.zip(piece_ids.as_primitive::<UInt64Type>().values()) {
                if let Some(slot) = rows.get_mut(id.wrapping_sub(ids.start) as usize) {
                    *slot = row;
                }
            }
        }
        Ok(rows)
    }

    fn read_clustered(&self, segments: &Segments, ids: &Range<u64>, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let file = &self.layout.file;
        let pieces: Vec<Range<u64>> = segments.holding(ids).map(|at| segments.zones.rows[at].clone()).collect();
        let piece_ids = pieces.iter().map(|rows| Ok(file.read(&[self.id_column()], rows.clone())?.remove(0)));
        let piece_ids: Vec<ArrayRef> = piece_ids.collect::<Result<_>>()?;

        if let Some(rows) = in_step(&pieces, &piece_ids, ids) {
            return file.read(columns, rows);
        }
        // Later rows overwrite earlier ones, so the last row of a repeated id wins whole.
        let mut slots = vec![(pieces.len(), 0); (ids.end - ids.start) as usize];
        for (piece, piece_ids) in piece_ids.iter().enumerate() {
            for (row, id) in piece_ids.as_primitive::<UInt64Type>().values().iter().enumerate() {
                if let Some(slot) = slots.get_mut(id.wrapping_sub(ids.start) as usize) {
                    *slot = (piece, row);
                }
            }
        }
        let values = pieces.into_iter().map(|rows| file.read(columns, rows)).collect::<Result<Vec<_>>>()?;
        let gather = |(at, &column)| self.gather(column, values.iter().map(|piece: &Vec<ArrayRef>| &piece[at]), &slots);
        columns.iter().enumerate().map(gather).collect()
    }

    /// Picks (piece, row) slots. The piece after the last stands for NULL.
    fn gather<'a>(
        &self,
        column: usize,
        pieces: impl Iterator<Item = &'a ArrayRef>,
        slots: &[(usize, usize)],
    ) -> Result<ArrayRef> {
        let null = new_null_array(self.layout.file.fields()[column].data_type(), 1);
        let mut arrays: Vec<&dyn Array> = pieces.map(AsRef::as_ref).collect();
        arrays.push(&null);
        Ok(interleave(&arrays, slots)?)
    }

    pub fn zones(&self, ids: &Range<u64>, stored: Stored<'_>) -> Result<Vec<Zone>> {
        let Some(column) = self.layout.position(stored) else { return Ok(Vec::new()) };
        let statistics = self.layout.file.zones(column)?;
        let zone = |ids: &Range<u64>, position| Zone {
            ids: ids.clone(),
            statistics: Arc::clone(&statistics),
            position,
            is_dense: false,
        };
        Ok(match self.order()? {
            Order::Clustered(segments) => segments
                .holding(ids)
                .flat_map(|at| statistics.overlapping(&segments.zones.rows[at]).map(move |position| (at, position)))
                .map(|(at, position)| zone(&segments.ids[at], position))
                .collect(),
            Order::Scattered { .. } => vec![Zone {
                ids: ids.clone(),
                statistics: Arc::new(Zones::unknown(&self.layout.file, column)),
                position: 0,
                is_dense: false,
            }],
        })
    }
}

/// The rows that hold exactly `ids`, in order, if the pieces count up by one. Most layers do, and need no scatter.
fn in_step(pieces: &[Range<u64>], piece_ids: &[ArrayRef], ids: &Range<u64>) -> Option<Range<u64>> {
    let first_id = piece_ids.first()?.as_primitive::<UInt64Type>().value(0);
    let (first_row, end_row) = (pieces.first()?.start, pieces.last()?.end);
    let counts_up = |(rows, ids): (&Range<u64>, &ArrayRef)| {
        let start = first_id.wrapping_add(rows.start - first_row);
        let values = ids.as_primitive::<UInt64Type>().values().iter().enumerate();
        values.fold(true, |same, (row, &id)| same & (id == start.wrapping_add(row as u64)))
    };
    let start = first_row + ids.start.checked_sub(first_id)?;
    let rows = start..start + (ids.end - ids.start);
    let adjacent = pieces.windows(2).all(|pair| pair[0].end == pair[1].start);
    (adjacent && rows.end <= end_row && pieces.iter().zip(piece_ids).all(counts_up)).then_some(rows)
}
