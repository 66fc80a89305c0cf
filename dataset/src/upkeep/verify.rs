//! Finding damage: in the structure, in the tar headers that the index points at, and by checksums.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::blob::{BLOCK, Member, members_of};
use crate::commit::KnownDigests;
use crate::manifest::Manifest;
use crate::storage::{FileDigest, Object};
use crate::table::{Source, Stored};
use crate::versions::version_file;
use crate::{Access, BlobReader, Dataset, Error, ErrorKind, Location, Progress, Result, Rows, Table, Version};

const HEADERS_AT_ONCE: usize = 512;

/// One problem per file or cause, with how many more it has. The key decides which is first.
#[derive(Default)]
struct Problems(Mutex<BTreeMap<String, (u64, String, u64)>>);

impl Problems {
    /// Keeps the error of `checked` under `key`, unless it is one that stops the search.
    fn note<T>(&self, key: impl FnOnce(&Error) -> String, sample: u64, checked: Result<T>) -> Result<Option<T>> {
        match checked {
            Err(error) if !matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Storage) => {
                let mut problems = self.0.lock();
                let (first, message, count) = problems.entry(key(&error)).or_insert((u64::MAX, String::new(), 0));
                if sample < *first {
                    (*first, *message) = (sample, error.to_string());
                }
                *count += 1;
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// For an error that says the same wherever it is met.
    fn note_once<T>(&self, checked: Result<T>) -> Result<Option<T>> {
        self.note(ToString::to_string, 0, checked)
    }

    fn into_list(self) -> Vec<String> {
        let describe = |(key, (_, message, count)): (String, (u64, String, u64))| match count - 1 {
            more @ 1.. if key != message => format!("{message} (and {more} more samples in that shard)"),
            _ => message,
        };
        self.0.into_inner().into_iter().map(describe).collect()
    }
}

/// What is wrong with a version, in words. `progress` counts bytes.
pub fn verify(
    root: &Location,
    version: &Version,
    access: &Access,
    checksums: bool,
    progress: &Progress,
) -> Result<Vec<String>> {
    let dataset = match Dataset::open(root, version, access) {
        Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(vec![error.to_string()]),
        opened => opened?,
    };
    let problems = Problems::default();
    let mut known = KnownDigests::default();
    problems.note_once(known.learn(&dataset))?;
    let files = Vec::from_iter(&known.files);
    let hashed_bytes =
        files.iter().filter(|_| checksums).fold(0u64, |sum, (_, digest)| sum.saturating_add(digest.size));
    progress.expect(hashed_bytes.saturating_add(dataset.rows().saturating_mul(BLOCK as u64)));
    progress.each(root, &files, |(path, digest)| {
        let file = access.shard(root, "", path).and_then(|file| Object::open(&file));
        problems.note_once(file.and_then(|file| check_digest(&file, digest, checksums, progress)))
    })?;
    for (tag, number) in problems.note_once(dataset.tags())?.unwrap_or_default() {
        let tagged =
            if number == dataset.version() { Ok(()) } else { Manifest::load(&version_file(root, number)?).map(drop) };
        problems.note_once(tagged.map_err(|error| error.at(format_args!("the tag '{tag}'"))))?;
    }

    // A layer that does not open should not hide what is wrong with the rest.
    let mut layers = Vec::new();
    for name in dataset.layer_names() {
        layers.extend(problems.note_once(check_layer(&dataset, name))?.map(|()| name.to_owned()));
    }
    if let Some(table) = problems.note_once(Table::new(dataset, Some(&layers)))? {
        let blobs = BlobReader::default();
        progress.each(root, &table.runs(1).collect::<Vec<_>>(), |ids| {
            check_stripe(&table, ids, &blobs, &problems)?;
            progress.advance((ids.end - ids.start) * BLOCK as u64)
        })?;
    }
    Ok(problems.into_list())
}

pub(super) fn check_digest(file: &Object, digest: &FileDigest, checksums: bool, progress: &Progress) -> Result<()> {
    let differs = |how: String| Err(Error::corrupt(how).at(&file.location));
    if file.size != digest.size {
        return differs(format!("it has {} bytes, but was written with {}", file.size, digest.size));
    }
    if checksums {
        let mut hasher = Sha256::new();
        file.stream(|piece| {
            hasher.update(piece);
            progress.advance(piece.len() as u64)
        })?;
        if FileDigest::new(file.size, hasher).sha256 != digest.sha256 {
            return differs("its SHA-256 checksum is not the one that it was written with".to_owned());
        }
    }
    Ok(())
}

fn check_layer(dataset: &Dataset, name: &str) -> Result<()> {
    for (entry, source) in dataset.manifest.entries_of(name).zip(Source::of_layer(dataset, name)?) {
        let file = &source.layout_at(0)?.file;
        if file.rows() != entry.rows {
            let message =
                format!("it holds {} rows of layer '{name}', but the manifest says {}", file.rows(), entry.rows);
            return Err(Error::corrupt(message).at(file.location()));
        }
    }
    Ok(())
}

fn check_stripe(table: &Table, ids: &Range<u64>, blobs: &BlobReader, problems: &Problems) -> Result<()> {
    let base = &table.sources[0];
    let check_ids = || {
        let stored = base.read(ids, &[Stored::SampleId])?.remove(0).expect("a part has ids");
        if stored.as_primitive::<UInt64Type>().iter().eq(ids.clone().map(Some)) {
            return Ok(());
        }
        Err(Error::corrupt("its sample ids do not count up as the manifest says")
            .at(base.layout_at(ids.start)?.file.location()))
    };
    if problems.note_once(check_ids())?.is_none() {
        return Ok(());
    }
    for column in 1..table.schema().fields().len() {
        let values = problems.note_once(table.read(&Rows::all(ids.clone()), &[column], blobs))?;
        let Some(cells) = values.filter(|_| table.yields_cells(column)) else { continue };
        let members: Vec<Member> = members_of(cells[0].as_binary()).collect();
        for members in members.chunks(HEADERS_AT_ONCE) {
            let _headers = problems.note_once(blobs.prefetch_headers(members))?;
            for &member in members {
                problems.note(|_| blobs.location(&member).to_string(), member.sample_id, blobs.peek(&member, 0))?;
            }
        }
    }
    Ok(())
}
