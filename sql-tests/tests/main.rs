//! Runs `cases/*.slt` on both engines, on datasets that ferroload writes.
//!
//! It needs a `python` that has ferroload, duckdb and ferrosql's wheel, as `scripts/test` sets up. Each folder in
//! `FERROSQL_DUCKDB_RELEASES` holds one more release of DuckDB to run them on.

mod engine;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use sqllogictest::Runner;

use crate::engine::Engine;

/// The current folder is the whole process's, so the tests take turns.
static READING: Mutex<()> = Mutex::new(());

#[test]
fn every_case_passes_on_datafusion() {
    run_cases("datafusion", None);
}

#[test]
fn every_case_passes_on_duckdb() {
    run_cases("duckdb", None);
    for release in std::env::var_os("FERROSQL_DUCKDB_RELEASES").iter().flat_map(std::env::split_paths) {
        run_cases("duckdb", Some(&release));
    }
}

fn run_cases(engine: &'static str, release: Option<&Path>) {
    let _turn = READING.lock();
    let (home, datasets) = (home(), tempfile::tempdir().unwrap());
    std::env::set_current_dir(&datasets).unwrap();
    let made = Command::new("python").arg(home.join("fixtures.py")).arg(datasets.path()).status().unwrap();
    assert!(made.success(), "fixtures.py failed");

    let files: Vec<_> = home.join("cases").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        let mut runner = Runner::new(|| std::future::ready(Engine::start(engine, release)));
        for record in sqllogictest::parse_file(&file).unwrap() {
            failures.extend(runner.run(record).err().map(|failure| failure.display(false).to_string()));
        }
    }
    std::env::set_current_dir(home).unwrap();
    assert!(failures.is_empty(), "{} records failed on {engine} {release:?}:\n{}", failures.len(), failures.join("\n"));
}

/// Asked at run time, because checkouts share one target folder.
fn home() -> PathBuf {
    std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo runs the tests").into()
}
