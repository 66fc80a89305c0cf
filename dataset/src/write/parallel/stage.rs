//! The first round: a worker's blobs go into shards, and its rows into a staged file.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryBuilder, RecordBatch, StringArray};
use arrow::compute::{max, min};
use arrow::datatypes::{Int64Type, Schema};
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::staged_file::StagedFiles;
use crate::blob::{Cell, ListedTar};
use crate::commit::{Digests, Transaction};
use crate::manifest::{Manifest, SHARDS_DIR};
use crate::write::basenames::Unnumbered;
use crate::write::by_id::{given_keys, require_keys};
use crate::write::classes::{MAX_CLASSES, class_names};
use crate::write::content::Content;
use crate::write::frames::{blobs_of, plain};
use crate::write::intake::{Intake, with_references_as_blobs};
use crate::write::links::{Links, not_in_a_tar};
use crate::write::shard::Shards;
use crate::{Access, BlobReader, Dataset, Result, is_blob, wire};

/// A task is sized to be one shard, so this only bounds one that is far larger.
const SHARD_BYTES: u64 = 8 << 30;

#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub root: String,
    pub links: bool,
    pub is_by_id: bool,
    /// Those that the dataset has, where rows are appended to it.
    pub classes: Vec<String>,
}

/// One task's rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Stage {
    pub files: Vec<String>,
    pub rows: u64,
    /// Of `files`.
    pub bytes: u64,
    /// Those that its cells point into, from the folder of shards.
    pub shards: Vec<String>,
    /// The lowest and the highest, where the rows name samples.
    pub ids: Option<(i64, i64)>,
    /// A name that is made holds the row's id, which was not known when its members were named.
    pub has_made_names: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StageReceipt {
    pub stage: Stage,
    pub columns: Columns,
    /// In the order of their first rows.
    pub new_classes: Vec<String>,
    pub digests: Digests,
}

/// Takes batches with any columns. Dropped before it has finished, it removes what it wrote.
pub struct Stager {
    shards: Shards,
    staged: StagedFiles,
    /// After the open files, so that they are closed before it removes them.
    transaction: Transaction,
    /// One for each of `shards`.
    tars: Vec<ListedTar>,
    links: Option<Links>,
    blobs: Arc<BlobReader>,
    is_by_id: bool,
    classes: HashSet<String>,
    receipt: StageReceipt,
}

impl Stager {
    /// `orders` come from the driver's [`super::ParallelWrite`].
    pub fn new(orders: &[u8], access: &Access) -> Result<Self> {
        let Orders { root, links, is_by_id, classes } = wire::unpack(orders)?;
        let (root, blobs) = (access.locate(&root)?, Arc::<BlobReader>::default());
        Ok(Self {
            shards: Shards::one_at_a_time(SHARD_BYTES),
            staged: StagedFiles::default(),
            transaction: Transaction::assist(Dataset::of_manifest(&root, Manifest::empty(root.name()), access))?,
            tars: Vec::new(),
            links: links.then(|| Links::new(Arc::clone(&blobs))),
            blobs,
            is_by_id,
            classes: classes.into_iter().collect(),
            receipt: StageReceipt::default(),
        })
    }

    pub fn links(&self) -> bool {
        self.links.is_some()
    }

    /// Gives the write these columns, even if no row comes.
    pub fn declare(&mut self, schema: &Schema) -> Result<()> {
        if self.is_by_id {
            require_keys(schema)?;
        }
        with_references_as_blobs(schema)?.fields().iter().try_for_each(|field| self.receipt.columns.add(field))
    }

    /// For a write that links, from a source whose columns `cells` hold blobs that `blobs` has not fetched.
    pub fn write_cells(&mut self, batch: &RecordBatch, cells: &[usize], blobs: &BlobReader) -> Result<()> {
        let all = cells.iter().flat_map(|&column| batch.column(column).as_binary::<i64>().iter().flatten());
        self.blobs.adopt_shards(&blobs.shards_of(all.map(Cell::unpack)))?;
        self.declare(batch.schema_ref())?;
        let intake = Intake::new(batch.schema_ref(), cells, Arc::clone(&self.blobs), self.links())?;
        intake.each(batch, &self.transaction.start.access.clone(), |rows| self.stage(rows))
    }

    /// Columns of references count as blobs.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_cells(batch, &[], &Arc::clone(&self.blobs))
    }

    fn stage(&mut self, rows: &RecordBatch) -> Result<()> {
        let (names, stage) = (Unnumbered::of(rows)?, &mut self.receipt.stage);
        if self.is_by_id {
            let ids = given_keys(rows)?.0;
            let ids = ids.as_primitive::<Int64Type>();
            let spans = stage.ids.into_iter().chain(min(ids).zip(max(ids)));
            stage.ids = spans.reduce(|(a, b), (c, d)| (a.min(c), b.max(d)));
        }
        stage.has_made_names |= names.given.null_count() > 0;
        let basenames = names.numbered(stage.rows);
        self.note_classes(rows)?;

        let columns = rows.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(rows.columns().to_vec());
        let (blobs, values): (Vec<_>, Vec<_>) =
            columns.filter(|(name, _)| *name != "basename").partition(|(_, array)| is_blob(array.data_type()));
        let cells = if self.links() { self.link(&basenames, blobs)? } else { self.copy(&basenames, blobs)? };
        self.receipt.stage.rows += rows.num_rows() as u64;
        self.staged.write(&self.transaction.files, names, [cells, values].concat())
    }

    fn note_classes(&mut self, rows: &RecordBatch) -> Result<()> {
        let new = &mut self.receipt.new_classes;
        // One too many is enough for the driver to refuse them.
        if let Some(names) = class_names(rows)?.filter(|_| !self.classes.is_empty() && new.len() <= MAX_CLASSES) {
            for name in names.as_string::<i32>().iter().flatten() {
                if !self.classes.contains(name) {
                    self.classes.insert(name.to_owned());
                    new.push(name.to_owned());
                }
            }
        }
        Ok(())
    }

    fn link<'a>(&mut self, basenames: &StringArray, cells: Named<'a>) -> Result<Named<'a>> {
        let links = self.links.as_mut().expect("the write links");
        for (name, column) in &cells {
            for (basename, cell) in basenames.iter().zip(blobs_of(column)).filter_map(|(name, cell)| name.zip(cell)) {
                let member = Cell::unpack(cell).member().ok_or_else(|| not_in_a_tar(name))?;
                links.place(self.transaction.start.root(), basename, &member)?;
            }
        }
        Ok(cells)
    }

    fn copy<'a>(&mut self, basenames: &StringArray, blobs: Named<'a>) -> Result<Named<'a>> {
        let arrays = blobs.iter().map(|(_, array)| plain(Arc::clone(array))).collect::<Result<Vec<_>>>()?;
        let mut columns: Vec<_> = arrays.iter().map(|array| (blobs_of(array), LargeBinaryBuilder::new())).collect();
        for (row, basename) in (self.receipt.stage.rows..).zip(basenames.iter().flatten()) {
            for ((name, _), (values, cells)) in blobs.iter().zip(&mut columns) {
                let Some(blob) = values.next().flatten() else {
                    cells.append_null();
                    continue;
                };
                let qualifier = (blobs.len() > 1).then_some(*name);
                let place = self.shards.append(&self.transaction, basename, qualifier, Content::of(blob), blob)?;
                if let Some(new) = self.shards.names.get(self.tars.len()) {
                    let location = self.transaction.start.root().resolve(SHARDS_DIR)?.resolve(new)?;
                    self.tars.push(ListedTar::new(&self.blobs, location));
                }
                let tar = self.tars[place.shard as usize];
                cells.append_value(tar.own_cell(row, basename, place.offset as u64, place.length as u64));
            }
            self.shards.end_row(&self.transaction)?;
        }
        let cells = columns.into_iter().map(|(_, mut cells)| Arc::new(cells.finish()) as ArrayRef);
        Ok(blobs.iter().map(|(name, _)| *name).zip(cells).collect())
    }

    /// Returns the receipt for the driver, whose files these now are.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.shards.finish(&self.transaction)?;
        self.staged.close(&self.transaction.files)?;
        let stage = &mut self.receipt.stage;
        (stage.files, stage.bytes) = (self.staged.paths, self.staged.bytes);
        stage.shards = self.links.map_or(self.shards.names, |links| links.names);
        self.receipt.digests = self.transaction.files.hand_over()?;
        wire::pack(&self.receipt)
    }
}

type Named<'a> = Vec<(&'a str, ArrayRef)>;
