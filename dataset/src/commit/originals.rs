//! ferroload's layer files. Its `map` reopens `index/<layer>.parquet` and rewrites it, so versions cannot rely on it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array, UInt64Array};
use arrow::datatypes::UInt32Type;
use object_store::PutMode;
use parquet::arrow::ArrowWriter;

use super::is_ours;
use crate::error::unless_missing;
use crate::index::IndexFile;
use crate::manifest::{Adoption, LayerEntry, Manifest};
use crate::versions::published_file;
use crate::{Error, Location, Result, access};

/// How far beyond the dataset's end the one row of a placeholder lies. ferroload allocates by the highest id.
const PLACEHOLDER_DISTANCE: u64 = 1 << 24;

/// Before `head` takes the place of `published`, removes the files from which `map` would take values that are stale.
pub(super) fn retire(root: &Location, mut published: Manifest, head: &Manifest) -> Result<()> {
    let is_renumbered = published.numbering() != head.numbering();
    let has_originals = published.layers.iter().any(|entry| !is_ours(&entry.index));
    published.use_copies(head.adoptions());
    let is_stale = |adoption: &&Adoption| {
        let is_in = |manifest: &Manifest| manifest.layers.iter().any(|entry| entry.index == adoption.copy.index);
        is_in(&published) && (is_renumbered || !is_in(head))
    };
    let stale: Vec<&Adoption> = head.adoptions().iter().filter(is_stale).collect();
    if has_originals && !stale.is_empty() {
        // So that ferroload finds a whole version wherever this is cut short.
        published_file(root)?.put(published.to_json(), PutMode::Overwrite)?;
    }
    stale.iter().try_for_each(|adoption| remove_original(root, &adoption.original, head))?;
    if is_renumbered {
        let folder = root.resolve("index")?;
        folder
            .file_names()?
            .unwrap_or_default()
            .iter()
            .filter(|name| is_fragment(name))
            .try_for_each(|name| folder.resolve(name)?.delete())?;
    }
    Ok(())
}

/// The uncommitted work of a `map` in several partitions.
pub(crate) fn is_fragment(name: &str) -> bool {
    let stem = name.strip_suffix(".parquet").or_else(|| name.strip_suffix(".done"));
    stem.and_then(|stem| stem.rsplit_once(".part-")).is_some_and(|(_, partition)| partition.parse::<u32>().is_ok())
}

fn remove_original(root: &Location, original: &LayerEntry, head: &Manifest) -> Result<()> {
    if original.index != format!("index/{}.parquet", original.name) {
        return Ok(());
    }
    let location = access::index_file(root, &original.index)?;
    let Some(file) = unless_missing(IndexFile::open(&location))?.filter(|_| !original.modalities.is_empty()) else {
        return location.delete();
    };
    // With no file, `map` would number its shards from 0 again, and write over those that our versions point into.
    let column = file.fields().find("shard_id").ok_or_else(|| Error::corrupt("it lacks 'shard_id'").at(&location))?.0;
    let mut last_shard = 0;
    for rows in file.groups() {
        let numbers = file.read(&[column], rows)?.remove(0);
        last_shard = last_shard.max(arrow::compute::max(numbers.as_primitive::<UInt32Type>()).unwrap_or(0));
    }
    let placeholder = RecordBatch::try_from_iter([
        ("sample_id", Arc::new(UInt64Array::from(vec![head.index.rows + PLACEHOLDER_DISTANCE])) as ArrayRef),
        ("shard_id", Arc::new(UInt32Array::from(vec![last_shard]))),
        ("basename", Arc::new(StringArray::from(vec![""]))),
        ("shard", Arc::new(StringArray::new_null(1))),
    ])?;
    let mut parquet = ArrowWriter::try_new(Vec::new(), placeholder.schema(), None)?;
    parquet.write(&placeholder)?;
    location.put(parquet.into_inner()?, PutMode::Overwrite)
}
