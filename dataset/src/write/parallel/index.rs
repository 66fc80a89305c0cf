//! The second round: staged rows become index files. Their blobs are in place, so this is a write that links.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::stage::Stage;
use super::staged_file::StagedRows;
use crate::blob::ListedTar;
use crate::commit::{Digests, Transaction};
use crate::manifest::{Manifest, SHARDS_DIR};
use crate::write::frames::Placing;
use crate::write::layer::LayerWriter;
use crate::write::layer_commit::NewEntries;
use crate::write::row_commit::NewRows;
use crate::write::rows::{Before, RowWriter};
use crate::write::{Job, Mode, WriteOptions};
use crate::{Access, BlobReader, Dataset, Result, Version, wire};

#[derive(Serialize, Deserialize)]
pub(super) struct IndexTask {
    pub root: String,
    /// The one that the write began on.
    pub version: u64,
    pub mode: Mode,
    pub layer: Option<String>,
    pub columns: Columns,
    pub has_name_hashes: bool,
    pub before: Before,
    pub stages: Vec<Stage>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Indexed {
    Rows(NewRows),
    Layer(NewEntries),
}

#[derive(Serialize, Deserialize)]
pub(super) struct IndexReceipt {
    pub indexed: Indexed,
    pub digests: Digests,
}

/// Does one of [`super::ParallelWrite::index_tasks`], and returns its receipt.
pub fn write_index(task: &[u8], access: &Access) -> Result<Vec<u8>> {
    let IndexTask { root, version, mode, layer, columns, has_name_hashes, before, stages } = wire::unpack(task)?;
    let root = access.locate(&root)?;
    let transaction = Transaction::assist(match layer.is_some() || (mode == Mode::Append && version > 0) {
        true => Dataset::open(&root, &Version::Number(version), access)?,
        false => Dataset::of_manifest(&root, Manifest::empty(root.name()), access),
    })?;
    let (blobs, folder) = (Arc::<BlobReader>::default(), root.resolve(SHARDS_DIR)?);
    for name in stages.iter().flat_map(|stage| &stage.shards) {
        ListedTar::new(&blobs, folder.resolve(name)?);
    }
    let options = WriteOptions { mode, ..WriteOptions::default() };
    let placing = Placing { links: Some(blobs), has_name_hashes, shard_bytes: options.shard_bytes };
    let staged = StagedRows { root: &root, stages: &stages, columns: &columns };
    let indexed = match layer {
        Some(name) => {
            let mut writer = LayerWriter::new(&transaction.start, &columns.schema(), &name, &placing, &options)?;
            staged.read(0, |rows| writer.write(&transaction, rows))?;
            Indexed::Layer(writer.finish(&transaction)?)
        }
        None => {
            let mut writer = RowWriter::new(&transaction.start, &columns.schema(), &placing, options, before)?;
            staged.read(writer.next_id, |rows| writer.write(&transaction, rows))?;
            Indexed::Rows(writer.finish(&transaction)?)
        }
    };
    wire::pack(&IndexReceipt { indexed, digests: transaction.files.hand_over()? })
}
