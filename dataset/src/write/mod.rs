//! Writing a dataset: new files under unique names, and then one commit.

mod classes;
mod columns;
mod commit;
mod files;
mod part;
mod shard;

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Schema;

use self::classes::Classes;
use self::columns::Columns;
use self::files::NewFiles;
use self::part::{PartWriter, PendingRows};
use self::shard::{Content, ShardWriter};
use crate::manifest::{self, Commit, Extension, Extensions, IndexPart, IndexTotals, Manifest, ShardTotals};
use crate::{Location, Result, Table};

/// Bounds a part's footer where rows have no blobs, or tiny ones.
const MAX_PART_ROWS: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct WriteOptions {
    /// Repeating a write with the same id changes nothing.
    pub commit_id: Option<String>,
    /// A shard is closed once it has reached this size.
    pub shard_bytes: u64,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { commit_id: None, shard_bytes: 512 << 20 }
    }
}

/// Streams rows into a new dataset. Dropped before its commit, it removes what it wrote.
pub struct Writer {
    root: Location,
    options: WriteOptions,
    columns: Columns,
    /// Per modality, what its first blob with any bytes turned out to be.
    contents: Vec<Option<Content>>,
    classes: Classes,
    /// Each shard has one index part.
    open: Option<(ShardWriter, PartWriter)>,
    parts: Vec<IndexPart>,
    rows: u64,
    files: NewFiles,
}

impl Writer {
    /// The version that a write with this `commit_id` has already made, if one has.
    pub fn already_committed(root: &Location, options: &WriteOptions) -> Result<Option<u64>> {
        options.commit_id.as_deref().map_or(Ok(None), |id| commit::find(root, id))
    }

    /// Refuses a folder that holds anything but the leftovers of a failed write.
    pub fn create(root: &Location, schema: &Schema, options: WriteOptions) -> Result<Self> {
        let columns = Columns::plan(schema)?;
        commit::check_vacant(root)?;
        Ok(Self {
            root: root.clone(),
            options,
            contents: vec![None; columns.modalities.len()],
            classes: Classes::new(schema),
            columns,
            open: None,
            parts: Vec::new(),
            rows: 0,
            files: NewFiles::new(root),
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.classes.note(batch)?;
        // Slices keep the converted copies small, however large the caller's batch is.
        for start in (0..batch.num_rows()).step_by(Table::STRIPE_ROWS as usize) {
            let length = (batch.num_rows() - start).min(Table::STRIPE_ROWS as usize);
            self.write_slice(&batch.slice(start, length))?;
        }
        Ok(())
    }

    fn write_slice(&mut self, batch: &RecordBatch) -> Result<()> {
        let (basenames, blobs) = (self.columns.basenames(batch, self.rows)?, self.columns.blobs(batch)?);
        let mut row = 0;
        while row < batch.num_rows() {
            let (shard, part) = match &mut self.open {
                Some(open) => open,
                closed => {
                    let shard = ShardWriter::new(&self.files, self.parts.len())?;
                    closed.insert((shard, PartWriter::new(&self.files, self.parts.len(), &self.columns, self.rows)?))
                }
            };
            let (first, mut pending) = (row, PendingRows::new(blobs.len()));
            let mut is_full = false;
            while row < batch.num_rows() && !is_full {
                for (modality, column) in blobs.iter().map(|column| column.as_binary::<i64>()).enumerate() {
                    let blob = column.is_valid(row).then(|| column.value(row));
                    let content = blob.and_then(Content::of);
                    self.contents[modality] = self.contents[modality].or(content);
                    let qualifier = (blobs.len() > 1).then(|| self.columns.modalities[modality].name.as_str());
                    let place = blob.map(|blob| shard.append(basenames.value(row), qualifier, content, blob));
                    pending.push(modality, place.transpose()?);
                }
                row += 1;
                is_full =
                    shard.size() >= self.options.shard_bytes || part.rows() + (row - first) as u64 >= MAX_PART_ROWS;
            }
            let values = self.columns.values(&batch.slice(first, row - first))?;
            part.write(shard.name(), basenames.slice(first, row - first), pending, values)?;
            self.rows += (row - first) as u64;
            if is_full {
                self.close_part()?;
            }
        }
        Ok(())
    }

    fn close_part(&mut self) -> Result<()> {
        if let Some((shard, part)) = self.open.take() {
            shard.finish(&mut self.files)?;
            self.parts.push(part.finish(&mut self.files)?);
        }
        Ok(())
    }

    /// Makes the rows visible, and returns the version's number.
    pub fn commit(mut self) -> Result<u64> {
        self.close_part()?;
        let modalities = self.columns.modalities.iter().zip(&self.contents);
        let modalities: BTreeMap<_, _> =
            modalities.map(|(column, content)| (column.name.clone(), content.unwrap_or_default().into())).collect();
        let extension = Extension {
            extension_version: manifest::EXTENSION_VERSION,
            commit: Commit {
                version: 1,
                id: self.options.commit_id.take().unwrap_or_else(|| self.files.id().to_owned()),
            },
            columns: self.columns.declared(),
            files: self.files.make_durable()?,
        };
        let manifest = Manifest {
            format_version: manifest::FORMAT_VERSION,
            min_reader_version: manifest::READER_VERSION,
            name: self.root.name().to_owned(),
            created_utc: chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
            version: 1,
            modalities,
            index: IndexTotals { rows: self.rows },
            shards: ShardTotals {
                dir: "shards/".to_owned(),
                count: self.parts.len() as u32,
                shard_bytes_target: self.options.shard_bytes,
            },
            index_shards: std::mem::take(&mut self.parts),
            schema: self.classes.annotate(self.columns.schema_entries()),
            layers: Vec::new(),
            extensions: Extensions { ferrosql: Some(extension) },
        };
        commit::commit(&self.root, &manifest, &mut self.files)
    }
}
