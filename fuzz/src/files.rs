//! Files as tables: scanned through SQL, or their rows taken by number.

use std::path::Path;
use std::sync::LazyLock;

use ferrosql_dataset::take::{Layout, Source};
use ferrosql_dataset::{DerivedCache, Location, Result};
use ferrosql_provider::{Params, Query, Session, SessionOptions};

use crate::findings::outcome;

/// A small file may rightly hold any number of equal rows.
const MOST_BATCHES: usize = 4;
const MOST_ROWS: u64 = 300;

static SESSION: LazyLock<Session> = LazyLock::new(|| {
    Session::new(SessionOptions { threads: Some(1), ..SessionOptions::default() }).expect("the options are valid")
});

pub fn save(path: impl AsRef<Path>, bytes: &[u8]) -> std::io::Result<()> {
    // A file system may flush a file that is written over.
    _ = std::fs::remove_file(&path);
    path.as_ref().parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(path, bytes)
}

fn drain(query: Result<Query>) {
    let batches = outcome(query.and_then(|query| query.batches())).into_iter().flatten();
    for column in batches.take(MOST_BATCHES).filter_map(outcome).flat_map(|batch| batch.into_parts().1) {
        column.to_data().validate_full().expect("a column is valid");
    }
}

pub fn scan(name: &str, file: &[u8]) {
    save(name, file).expect("the working folder is writable");
    let has_field = name.ends_with(".json") && file.starts_with(b"{\"rows\"");
    let options = if has_field { ", field => 'rows'" } else { "" };
    drain(SESSION.sql(&format!("FROM read_files('{name}'{options})"), Params::new()));
}

pub fn webdataset(input: &[u8]) {
    // No mutation of a header would get past its checksum.
    let mut file = input.to_vec();
    for block in file.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        *block = *header.as_bytes();
    }
    save("samples.tar", &file).expect("the working folder is writable");
    drain(SESSION.read_webdataset(&["samples.tar".to_owned()], &[]).map(|imported| imported.query));
}

pub fn take(layout: Layout, file: &[u8]) {
    save("table", file).expect("the working folder is writable");
    let source = Location::parse("table").and_then(|file| Source::open(&file, None, &DerivedCache::default()));
    let source = source.expect("the file is there");
    for (column, (_, extent)) in outcome(layout.survey(&source)).iter().flat_map(|it| it.columns.iter().enumerate()) {
        let all = extent.map_or(0, |extent| extent.rows);
        let rows: Vec<u64> = (all.saturating_sub(MOST_ROWS)..all).step_by(1 + file.len() % 7).collect();
        if !rows.is_empty()
            && let Some(pieces) = outcome(layout.take(&source, column, &rows))
        {
            assert_eq!(pieces.iter().map(|piece| piece.len()).sum::<usize>(), rows.len());
        }
    }
}
