//! `ferrosql._native`. The typed package in `python/ferrosql` is what users import.

mod arrow_stream;
mod batch;
mod bytes;
mod capsules;
mod dataset;
mod errors;
mod feed;
mod image;
mod importing;
mod listing;
mod loader;
mod options;
mod parallel_write;
mod pieces;
mod progress;
mod query;
mod recordings;
mod rows;
mod scanned;
mod session;
mod slot;
mod storage;
mod values;
mod viewer;
mod windows;
mod writing;

use pyo3::prelude::*;

/// The system allocator returns large buffers to the kernel at once, and faulting them back in costs more than reading.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyfunction]
fn io_stats() -> (u64, u64, u64, u64) {
    let totals = ferrosql_dataset::io_stats::snapshot();
    (totals.blobs, totals.blob_bytes, totals.requests, totals.bytes)
}

#[pyfunction]
fn sniff(start: &[u8]) -> (String, String) {
    ferrosql_dataset::Writer::sniff(start)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // Signals are handled on the main thread, which is nearly always the one that imports.
    ferrosql_dataset::runtime::interrupt_this_thread_by(errors::check_signals);
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DATAFUSION_VERSION", datafusion::DATAFUSION_VERSION)?;
    module.add("MAX_PIXELS", ferrosql_media::image::MAX_PIXELS)?;
    recordings::add_limits_to(module)?;
    module.add_function(wrap_pyfunction!(io_stats, module)?)?;
    importing::add_to(module)?;
    parallel_write::add_to(module)?;
    pieces::add_to(module)?;
    module.add_function(wrap_pyfunction!(scanned::read_scanned, module)?)?;
    viewer::add_to(module)?;
    module.add_function(wrap_pyfunction!(sniff, module)?)?;
    module.add_function(wrap_pyfunction!(dataset::verify, module)?)?;
    module.add_function(wrap_pyfunction!(storage::byte_count, module)?)?;
    module.add_function(wrap_pyfunction!(writing::write, module)?)?;
    module.add_class::<dataset::Head>()?;
    module.add_class::<writing::Writer>()?;
    module.add_function(wrap_pyfunction!(loader::count_cores, module)?)?;
    module.add_function(wrap_pyfunction!(loader::count_steps, module)?)?;
    module.add_class::<arrow_stream::Stream>()?;
    module.add_class::<capsules::DataFusionFunction>()?;
    module.add_class::<capsules::DataFusionParts>()?;
    module.add_class::<capsules::DataFusionTable>()?;
    module.add_class::<loader::Epoch>()?;
    module.add_class::<feed::Feed>()?;
    module.add_class::<query::Batches>()?;
    module.add_class::<query::Query>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<windows::Windows>()?;
    module.add_class::<session::Session>()
}
