//! Where a table's values lie: in the base's parts, or in a layer.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::compute::is_not_null;
use once_cell::sync::OnceCell;

use super::entry::Entry;
use super::layout::{Layout, Stored};
use crate::index::{IndexFile, Zones};
use crate::manifest::{LayerEntry, SHARDS_DIR};
use crate::parallel::concurrently;
use crate::{Dataset, Error, Location, Result};

#[derive(Debug)]
pub(crate) enum Source {
    Base(Base),
    Layer(Box<Entry>),
}

/// A local footer is opened sooner than a thread is started.
pub(super) fn opening_threads(dataset: &Dataset) -> usize {
    if dataset.root().is_remote() { 2 * dataset.root().parallelism() } else { 1 }
}

/// What one page or row group says about the samples in `ids`.
pub(crate) struct Zone {
    pub ids: Range<u64>,
    pub statistics: Arc<Zones>,
    pub position: usize,
    /// Whether it has a row for each of `ids`, as the base does and a layer need not.
    pub is_dense: bool,
}

impl Source {
    /// One for each entry of the layer.
    pub fn of_layer(dataset: &Dataset, name: &str) -> Result<Vec<Self>> {
        dataset.require_layer(name)?;
        dataset.manifest.entries_of(name).map(|entry| Self::of_entry(dataset, entry)).collect()
    }

    pub fn of_entry(dataset: &Dataset, entry: &LayerEntry) -> Result<Self> {
        Ok(Self::Layer(Box::new(Entry::new(dataset, entry)?)))
    }

    /// `None` for the base.
    pub fn entry(&self) -> Option<&LayerEntry> {
        match self {
            Self::Base(_) => None,
            Self::Layer(entry) => Some(&entry.declared),
        }
    }

    /// Which of `ids` have a row in any of `layers`.
    pub fn covered(layers: &[Self], ids: &Range<u64>) -> Result<BooleanBuffer> {
        let mut covered = BooleanBuffer::new_unset((ids.end - ids.start) as usize);
        for layer in layers {
            for joined_ids in layer.read(ids, &[Stored::SampleId])?.iter().flatten() {
                covered = &covered | is_not_null(joined_ids)?.values();
            }
        }
        Ok(covered)
    }

    /// False only if it has no row for any of `ids`.
    pub fn may_hold(&self, ids: &Range<u64>) -> Result<bool> {
        match self {
            Self::Base(_) => Ok(true),
            Self::Layer(entry) => entry.layer_for(ids)?.map_or(Ok(false), |layer| layer.may_hold(ids)),
        }
    }

    /// The file in which the row of `id` would lie.
    pub fn layout_at(&self, id: u64) -> Result<&Layout> {
        match self {
            Self::Base(base) => base.layout(base.locate(&(id..id)).0),
            Self::Layer(entry) => Ok(&entry.layer()?.layout),
        }
    }

    pub fn shards_dir(&self) -> &str {
        match self {
            Self::Base(_) => SHARDS_DIR,
            Self::Layer(entry) => &entry.declared.shards_dir,
        }
    }

    /// Opens every file of the source.
    pub fn layouts(&self) -> Result<Vec<&Layout>> {
        match self {
            Self::Base(base) => {
                let closed: Vec<&Part> = base.parts.iter().filter(|part| part.layout.get().is_none()).collect();
                concurrently(&closed, opening_threads(&base.dataset), |part| base.layout(part).map(drop))?;
                base.parts.iter().map(|part| base.layout(part)).collect()
            }
            Self::Layer(entry) => Ok(vec![&entry.layer()?.layout]),
        }
    }

    /// One value per id, in the stored type, or `None` where the source has no such column for these ids.
    pub fn read(&self, ids: &Range<u64>, wanted: &[Stored<'_>]) -> Result<Vec<Option<ArrayRef>>> {
        match self {
            Self::Base(base) => {
                let (layout, rows) = base.rows_of(ids)?;
                layout.with_present(wanted, |columns| layout.file.read(columns, rows))
            }
            Self::Layer(entry) => match entry.layer_for(ids)? {
                Some(layer) => layer.or_from_copy(|layer| layer.read(ids, wanted)),
                None => Ok(vec![None; wanted.len()]),
            },
        }
    }

    /// Zones that hold every value of `stored` that the source has for `ids`.
    pub fn zones(&self, ids: &Range<u64>, stored: Stored<'_>) -> Result<Vec<Zone>> {
        let base = match self {
            Self::Base(base) => base,
            Self::Layer(entry) => {
                let Some(layer) = entry.layer_for(ids)? else { return Ok(Vec::new()) };
                return layer.or_from_copy(|layer| layer.zones(ids, stored));
            }
        };
        let (part, rows) = base.locate(ids);
        let layout = base.layout(part)?;
        let Some(column) = layout.position(stored) else { return Ok(Vec::new()) };
        let statistics = layout.file.zones(column)?;
        let zone = |position: usize| {
            let rows = &statistics.rows[position];
            let ids = part.ids.start + rows.start..part.ids.start + rows.end;
            Zone { ids, statistics: Arc::clone(&statistics), position, is_dense: true }
        };
        Ok(statistics.overlapping(&rows).map(zone).collect())
    }
}

/// The index parts. Ids are dense, so a sample's part and row follow from arithmetic.
#[derive(Debug)]
pub(crate) struct Base {
    dataset: Dataset,
    parts: Vec<Part>,
}

#[derive(Debug)]
struct Part {
    ids: Range<u64>,
    location: Location,
    layout: OnceCell<Layout>,
}

impl Base {
    pub fn new(dataset: &Dataset) -> Result<Self> {
        let parts = dataset.manifest.index_shards.iter().filter(|part| part.rows > 0).map(|part| {
            let location = dataset.index_file(&part.path)?;
            Ok(Part { ids: part.start_id..part.start_id + part.rows, location, layout: OnceCell::new() })
        });
        Ok(Self { dataset: dataset.clone(), parts: parts.collect::<Result<_>>()? })
    }

    /// The part that holds `ids`, and their rows in it.
    pub(super) fn rows_of(&self, ids: &Range<u64>) -> Result<(&Layout, Range<u64>)> {
        let (part, rows) = self.locate(ids);
        Ok((self.layout(part)?, rows))
    }

    fn locate(&self, ids: &Range<u64>) -> (&Part, Range<u64>) {
        let part = &self.parts[self.parts.partition_point(|part| part.ids.end <= ids.start)];
        (part, ids.start - part.ids.start..ids.end - part.ids.start)
    }

    fn layout<'a>(&self, part: &'a Part) -> Result<&'a Layout> {
        part.layout.get_or_try_init(|| self.open(part))
    }

    fn open(&self, part: &Part) -> Result<Layout> {
        let file = IndexFile::open(&part.location)?;
        let (found, declared) = (file.rows(), part.ids.end - part.ids.start);
        if found != declared {
            let message = format!("it holds {found} rows, but the manifest says {declared}");
            return Err(Error::corrupt(message).at(&part.location));
        }
        Layout::new(file, &self.dataset, &self.dataset.manifest.modalities, SHARDS_DIR)
    }
}
