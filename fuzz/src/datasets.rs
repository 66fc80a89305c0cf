//! From a manifest or a reference to bytes. Files that no dataset may read lie around it, and must stay unread.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray, StructArray};
use ferrosql_dataset::blob::cells_of_references;
use ferrosql_dataset::{Access, BlobReader, Dataset, Fence, Location, Progress, Result, Rows, Table, Version, verify};

use crate::files::save;
use crate::findings::outcome;

const ROOT: &str = "home/datasets/data";
/// An input is a series of files. Each has this in front of it, and then its path on a line.
const FILE_MARK: &[u8] = b"\n--file--";
const MOST_ROWS: u64 = 100_000;

/// The content of the forbidden tars' one member, `s0.jpg`. The fuzzer cannot know it.
static SECRET: LazyLock<[u8; 16]> = LazyLock::new(|| {
    let secret = uuid::Uuid::new_v4().into_bytes();
    for path in ["home/secret.tar", "home/datasets/secret.bin"] {
        save(path, &tar_of(&secret)).expect("the working folder is writable");
    }
    secret
});

fn tar_of(member: &[u8; 16]) -> Vec<u8> {
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_ustar());
    header.set_size(16);
    tar.append_data(&mut header, "s0.jpg", &member[..]).and_then(|()| tar.into_inner()).expect("it writes to memory")
}

#[derive(Debug)]
struct Bounds(PathBuf);

impl Fence for Bounds {
    fn admit(&self, file: &Location) -> Result<()> {
        let path = file.local_path().expect("a dataset on a disk reads from no store");
        let is_near = path.starts_with(self.0.parent().expect("it has one")) && file.name().ends_with(".tar");
        let climbs = path.components().any(|part| part == Component::ParentDir);
        assert!(!climbs && (is_near || path.starts_with(&self.0)), "{file} lies outside the dataset");
        Ok(())
    }
}

fn place() -> (Location, Access) {
    LazyLock::force(&SECRET);
    let root = Location::parse(ROOT).expect("it is a path");
    let bounds = Bounds(root.local_path().expect("it is local"));
    (root, Access::default().within(Arc::new(bounds)))
}

fn fetch(cells: &ArrayRef, reader: &BlobReader) {
    if let Some(blobs) = outcome(reader.fetch(cells.as_binary())) {
        assert!(memchr::memmem::find(blobs.value_data(), &*SECRET).is_none(), "a forbidden file was read");
    }
    outcome(reader.inspect(cells.as_binary(), 1, |blob| blob.read_to_end(&mut Vec::new())));
}

fn unpack(input: &[u8]) {
    _ = std::fs::remove_dir_all(ROOT);
    let starts: Vec<usize> = memchr::memmem::find_iter(input, FILE_MARK).chain([input.len()]).collect();
    for file in starts.windows(2).filter_map(|pair| input.get(pair[0] + FILE_MARK.len()..pair[1])) {
        if let Some(end) = memchr::memchr(b'\n', file)
            && let Ok(name) = str::from_utf8(&file[..end]).map(Path::new)
            && name.components().all(|part| matches!(part, Component::Normal(_)))
        {
            _ = save(Path::new(ROOT).join(name), &file[end + 1..]);
        }
    }
}

fn read(table: &Table, access: &Access) {
    let (reader, columns) = (BlobReader::default(), Vec::from_iter(0..table.schema().fields().len()));
    for ids in table.runs(1).take(3) {
        outcome(table.summarize(&ids, &columns));
        outcome(table.cut_by_weight(&ids, 4, 20));
        outcome(table.take(&[ids.end - 1, ids.start], columns.len() - 1, &reader));
        for &column in &columns {
            let Some(values) = outcome(table.read(&Rows::all(ids.clone()), &[column], &reader)) else { continue };
            assert_eq!(values[0].len() as u64, ids.end - ids.start);
            if table.yields_cells(column) {
                fetch(&values[0], &reader);
            } else if let Some(cells) = outcome(cells_of_references(&values[0], &reader, access)) {
                fetch(&cells, &reader);
            }
        }
    }
}

pub fn whole(input: &[u8]) {
    unpack(input);
    let (root, access) = place();
    let Some(dataset) = outcome(Dataset::open(&root, &Version::Head, &access)) else { return };
    if let Some(table) = outcome(Table::new(dataset.clone(), None)) {
        outcome(table.stored());
        read(&if input.len().is_multiple_of(2) { table.with_references() } else { table }, &access);
    }
    if input.len().is_multiple_of(5) && dataset.rows() < MOST_ROWS {
        outcome(dataset.layer_listing());
        outcome(dataset.version_listing());
        outcome(verify(&root, &Version::Head, &access, true, &Progress::default()));
    }
}

/// The input has the offset and the length, and then the rest of the root's path and the shard, each on a line.
pub fn reference(input: &[u8]) {
    static OPENED: LazyLock<(Location, Access)> = LazyLock::new(|| {
        let (root, access) = place();
        save(format!("{ROOT}/manifest.json"), br#"{"format_version": 1, "name": "data"}"#)
            .and_then(|()| save(format!("{ROOT}/shards/own.tar"), &tar_of(&[0; 16])))
            .expect("the working folder is writable");
        Dataset::open(&root, &Version::Head, &access).expect("the manifest is valid");
        (root, access)
    });
    let Some((numbers, text)) = input.split_first_chunk::<16>() else { return };
    let Some((rest, shard)) = str::from_utf8(text).ok().and_then(|text| text.split_once('\n')) else { return };
    let [offset, length] = [0, 1].map(|at| i64::from_le_bytes(numbers.as_chunks().0[at]));
    let name_hash = i64::from(xxhash_rust::xxh3::xxh3_64(b"s0") as u32);
    let texts = [("root", format!("{}{rest}", OPENED.0)), ("shard", shard.to_owned())];
    let texts = texts.map(|(name, text)| (name, Arc::new(StringArray::from(vec![text])) as ArrayRef));
    let numbers = [("offset", offset), ("length", length), ("sample_id", 0), ("name_hash", name_hash)];
    let numbers = numbers.map(|(name, number)| (name, Arc::new(Int64Array::from(vec![number])) as ArrayRef));
    let reference = StructArray::try_from([&texts[..], &numbers].concat()).expect("the fields have one length");
    let reader = BlobReader::default();
    outcome(cells_of_references(&reference, &reader, &OPENED.1)).inspect(|cells| fetch(cells, &reader));
}
