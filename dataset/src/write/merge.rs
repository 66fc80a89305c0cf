//! Keeping index files few, however many small commits there are.

use super::index_writer::IndexWriter;
use crate::Result;
use crate::commit::{FileKind, Transaction};
use crate::index::IndexFile;
use crate::manifest::{IndexPart, Manifest};
use crate::parallel::concurrently;

const FILES_PER_MERGE: usize = 8;
/// Larger files stay as they are, so that an index costs little more than its own bytes.
const MAX_MERGED_BYTES: u64 = 64 << 20;

/// How many index files to make one of, given their sizes from the last backwards. ferroload's have no digest that
/// tells one, and are left alone.
pub(super) fn worth_merging(sizes: impl Iterator<Item = Option<u64>>) -> usize {
    let (mut count, mut total) = (0, 0);
    for size in sizes.map_while(|size| size) {
        // A file is rewritten only along with as much again, so each row is rewritten a few times at most.
        if (count > 0 && size > 2 * total) || total + size > MAX_MERGED_BYTES {
            break;
        }
        (count, total) = (count + 1, total + size);
    }
    if count >= FILES_PER_MERGE { count } else { 0 }
}

/// Makes one part, of at most `max_rows`, of the last small ones.
pub(super) fn merge_last_parts(transaction: &Transaction, manifest: &mut Manifest, max_rows: u64) -> Result<()> {
    let (dataset, rows) = (&transaction.start, manifest.index.rows);
    let size = |part: &IndexPart| match manifest.digest(&part.path) {
        Some(earlier) => Ok(Some(earlier.size)),
        None => Ok(transaction.files.digest(&part.path)?.map(|own| own.size)),
    };
    let recent = manifest.index_shards.iter().rev().take_while(|part| rows - part.start_id <= max_rows);
    let first = manifest.index_shards.len() - worth_merging(recent.map(size).collect::<Result<Vec<_>>>()?.into_iter());
    let open = |part: &IndexPart| IndexFile::open(&dataset.index_file(&part.path)?);
    let files = concurrently(&manifest.index_shards[first..], dataset.root().parallelism(), open)?;
    // Parts that store other columns or types stay apart, so that no value is converted.
    let alike = files.chunk_by(|one, next| one.fields() == next.fields());
    let mut parts = manifest.index_shards.split_off(first).into_iter();
    for files in alike {
        let run: Vec<IndexPart> = parts.by_ref().take(files.len()).collect();
        let (path, rows) = match files {
            [_] => (run[0].path.clone(), run[0].rows),
            _ => IndexWriter::copy(&transaction.files, FileKind::Part, files, Ok)?,
        };
        manifest.index_shards.push(IndexPart { path, start_id: run[0].start_id, rows });
    }
    Ok(())
}
