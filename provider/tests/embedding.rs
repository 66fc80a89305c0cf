//! The provider in someone else's context.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, Int64Array, LargeBinaryArray, RecordBatch};
use datafusion::execution::SessionStateBuilder;
use datafusion::object_store::memory::InMemory;
use datafusion::prelude::{SessionConfig, SessionContext};
use ferrosql_dataset::{Access, Dataset, Location, Table, Version, WriteOptions, Writer, io_stats};
use ferrosql_provider::FerroloadTable;

const ROWS: i64 = 300;

/// `io_stats` is the whole process's, so tests that read take turns.
static READING: Mutex<()> = Mutex::new(());

fn blob(row: i64) -> Vec<u8> {
    format!("blob {row}").into_bytes()
}

fn table_in_memory() -> FerroloadTable {
    let root = Location::root_of(Arc::new(InMemory::new()), "memory://test").resolve("photos").unwrap();
    let batch = RecordBatch::try_from_iter([
        ("image", Arc::new(LargeBinaryArray::from_iter_values((0..ROWS).map(blob))) as ArrayRef),
        ("score", Arc::new(Int64Array::from_iter_values(0..ROWS))),
    ])
    .unwrap();
    let options = WriteOptions { shard_bytes: 50_000, ..WriteOptions::default() };
    let mut writer = Writer::start(&root, &batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.commit().unwrap();
    let dataset = Dataset::open(&root, &Version::Head, &Access::default()).unwrap();
    FerroloadTable::new(Table::new(dataset, None).unwrap())
}

/// The best two images, and how many blobs it took to get them.
fn top_two(builder: SessionStateBuilder) -> (Vec<Vec<u8>>, u64) {
    let _turn = READING.lock();
    let config = SessionConfig::new().with_target_partitions(4);
    let context = SessionContext::new_with_state(builder.with_config(config).build());
    let before = io_stats::snapshot().blobs;
    let batches = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        context.register_table("photos", Arc::new(table_in_memory())).unwrap();
        context.sql("SELECT image FROM photos ORDER BY score DESC LIMIT 2").await?.collect().await
    });
    let batches = batches.unwrap();
    let images =
        batches.iter().flat_map(|batch| batch.column(0).as_binary::<i64>().iter().flatten().map(<[u8]>::to_vec));
    (images.collect(), io_stats::snapshot().blobs - before)
}

#[test]
fn an_installed_context_fetches_only_the_result() {
    let builder = ferrosql_provider::install(SessionStateBuilder::new_with_default_features(), &Access::default());
    assert_eq!(top_two(builder), (vec![blob(ROWS - 1), blob(ROWS - 2)], 2));
}

#[test]
fn a_stock_context_gets_real_bytes_from_the_scan() {
    let (images, blobs_read) = top_two(SessionStateBuilder::new_with_default_features());
    assert_eq!(images, [blob(ROWS - 1), blob(ROWS - 2)]);
    assert!(blobs_read > 2);
}

#[test]
fn copy_and_insert_take_every_partition() {
    let (_turn, folder) = (READING.lock(), tempfile::tempdir().unwrap());
    let builder =
        SessionStateBuilder::new_with_default_features().with_config(SessionConfig::new().with_target_partitions(4));
    let context = SessionContext::new_with_state(ferrosql_provider::install(builder, &Access::default()).build());
    context.register_table("photos", Arc::new(table_in_memory())).unwrap();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    let run = |sql: &str| runtime.block_on(async { context.sql(sql).await?.collect().await }).unwrap();
    let path = folder.path().join("copy").display().to_string();

    run(&format!("COPY (SELECT image, score FROM photos ORDER BY score DESC) TO '{path}' STORED AS ferroload"));
    let twice = "SELECT image, score FROM photos UNION ALL SELECT image, score FROM photos";
    run(&format!("COPY ({twice}) TO '{path}' STORED AS ferroload OPTIONS (mode 'append')"));
    run(&format!("CREATE EXTERNAL TABLE copied STORED AS ferroload LOCATION '{path}'"));
    run(&format!("INSERT INTO copied (image, score) {twice}"));

    let batches = run("SELECT image FROM copied ORDER BY sample_id");
    let images: Vec<&[u8]> =
        batches.iter().flat_map(|batch| batch.column(0).as_binary::<i64>().iter().flatten()).collect();
    assert_eq!(images.len() as i64, 5 * ROWS);
    assert!(images.into_iter().zip((0..ROWS).rev()).all(|(image, row)| image == blob(row)));
}
