//! The commit protocol on an object store, where a request can fail after it has taken effect.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result,
};

use crate::{
    Access, BlobReader, Dataset, Location, Mode, Progress, Rows, Table, Version, WriteOptions, Writer, verify,
};

#[derive(Debug, Default)]
struct Unreliable {
    files: InMemory,
    /// The request that brings this to zero fails, and so do the `outage` after it.
    countdown: AtomicI64,
    outage: i64,
    takes_effect: bool,
}

impl Unreliable {
    async fn attempt<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        if !(-self.outage..=0).contains(&(self.countdown.fetch_sub(1, SeqCst) - 1)) {
            return request.await;
        }
        if self.takes_effect {
            request.await?;
        }
        Err(object_store::Error::Generic { store: "unreliable", source: "the connection was reset".into() })
    }
}

impl fmt::Display for Unreliable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("unreliable")
    }
}

#[async_trait]
impl ObjectStore for Unreliable {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.attempt(self.files.put_opts(path, bytes, options)).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.attempt(self.files.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.attempt(self.files.get_opts(path, options)).await
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.attempt(self.files.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.attempt(self.files.copy_opts(from, to, options)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }
}

fn append(root: &Location, blob: &str) -> crate::Result<u64> {
    let batch =
        RecordBatch::try_from_iter([("image", Arc::new(LargeBinaryArray::from_iter_values([blob])) as ArrayRef)])?;
    let options = WriteOptions { mode: Mode::Append, commit_id: Some(blob.to_owned()), ..WriteOptions::default() };
    let mut writer = Writer::start(root, batch.schema_ref(), options)?;
    writer.write(&batch)?;
    writer.commit()
}

fn sound_blobs(root: &Location) -> String {
    assert_eq!(verify(root, &Version::Head, &Access::default(), true, &Progress::default()).unwrap(), [""; 0]);
    let table = Table::new(Dataset::open(root, &Version::Head, &Access::default()).unwrap(), None).unwrap();
    let (reader, mut bytes) = (BlobReader::default(), Vec::new());
    for ids in table.runs(1) {
        let cells = table.read(&Rows::all(ids), &[2], &reader).unwrap().remove(0);
        bytes.extend(reader.fetch(cells.as_binary()).unwrap().value_data());
    }
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_failure_at_any_request_leaves_the_old_version_or_the_new() {
    for (outage, takes_effect) in [(0, false), (0, true), (1000, false), (1000, true)] {
        let mut failures = 0;
        for step in 1.. {
            let store =
                Arc::new(Unreliable { countdown: i64::MAX.into(), outage, takes_effect, ..Unreliable::default() });
            let root = Location::root_of(Arc::clone(&store) as _, "memory://").resolve("data").unwrap();
            append(&root, "a").unwrap();
            store.countdown.store(step, SeqCst);
            let outcome = append(&root, "b");
            if store.countdown.swap(i64::MAX, SeqCst) > 0 {
                break;
            }
            failures += u32::from(outcome.is_err());
            let found = sound_blobs(&root);
            assert!(found == "ab" || (found == "a" && outcome.is_err()), "{found} at step {step}: {outcome:?}");
            assert_eq!((append(&root, "b").unwrap(), sound_blobs(&root).as_str()), (2, "ab"), "at step {step}");
        }
        // At the least it reads the manifest, and stores and then checks a shard and a part.
        assert!(failures >= 5, "only {failures} steps failed");
    }
}
