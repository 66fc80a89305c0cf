//! The targets of `scripts/fuzz`. Each takes any bytes, and must end in a result or an error.
//!
//! `FUZZ_TARGET` names the target. The working folder takes its scratch files, and the inputs that it finds.
#![no_main]

mod datasets;
mod files;
mod findings;
mod images;
mod recordings;

use std::sync::LazyLock;

use ferrosql_dataset::take::Layout;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match &*std::env::var("FUZZ_TARGET").unwrap_or_default() {
    "jpeg" => images::jpeg,
    "png" => images::png,
    "image" => images::any,
    "npy" => images::npy,
    "audio" => recordings::audio,
    "video" => recordings::video,
    "csv" => |bytes| files::scan("table.csv", bytes),
    "json" => |bytes| files::scan("table.json", bytes),
    "parquet" => |bytes| files::scan("table.parquet", bytes),
    "arrow" => |bytes| files::scan("table.arrow", bytes),
    "parquet_rows" => |bytes| files::take(Layout::Parquet, bytes),
    "arrow_rows" => |bytes| files::take(Layout::Arrow, bytes),
    "tar" => files::webdataset,
    "dataset" => datasets::whole,
    "reference" => datasets::reference,
    other => panic!("FUZZ_TARGET is {other:?}, which is no target"),
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); findings::watch() }, |bytes: &[u8]| {
    findings::keep(bytes, *TARGET);
});
