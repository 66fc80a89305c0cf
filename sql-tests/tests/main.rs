//! Runs `cases/*.slt` on datasets that ferroload writes. It needs a `python` that has ferroload, as `scripts/test` sets up.

mod datafusion_engine;
mod embedding;

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use sqllogictest::Runner;

/// `io_stats` counts for the whole process, so tests that read take turns.
static READING: Mutex<()> = Mutex::new(());

#[test]
fn every_case_passes_on_datafusion() {
    let _turn = READING.lock();
    let (home, datasets) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let made = Command::new("python").arg(home.join("fixtures.py")).arg(datasets.path()).status().unwrap();
    assert!(made.success(), "fixtures.py failed");
    std::env::set_current_dir(&datasets).unwrap();

    let files: Vec<_> = home.join("cases").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        let mut runner = Runner::new(|| async { datafusion_engine::Engine::new() });
        for record in sqllogictest::parse_file(&file).unwrap() {
            failures.extend(runner.run(record).err().map(|failure| failure.display(false).to_string()));
        }
    }
    assert!(failures.is_empty(), "{} records failed:\n{}", failures.len(), failures.join("\n"));
}
