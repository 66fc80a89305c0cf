//! Someone else's Arrow stream as a table that can be scanned once.

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use ferrosql_dataset::Error;
use parking_lot::Mutex;

use crate::error::to_engine;

struct ForeignStream {
    schema: SchemaRef,
    reader: Mutex<Option<Box<dyn RecordBatchReader + Send>>>,
}

pub(crate) fn stream_table(reader: Box<dyn RecordBatchReader + Send>) -> Result<Arc<dyn TableProvider>> {
    let schema = reader.schema();
    let stream = ForeignStream { schema: Arc::clone(&schema), reader: Mutex::new(Some(reader)) };
    Ok(Arc::new(StreamingTable::try_new(schema, vec![Arc::new(stream)])?))
}

impl std::fmt::Debug for ForeignStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ForeignStream")
    }
}

impl PartitionStream for ForeignStream {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The reader runs on the thread that polls, which is the caller's own: its generator may be tied to that thread.
    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let reader = self.reader.lock().take();
        let spent = reader.is_none().then(|| Err(Error::argument("the Arrow stream has been read already")));
        let batches =
            reader.into_iter().flatten().map(|batch| batch.map_err(|error| Error::from(error).at("the source failed")));
        let batches = spent.into_iter().chain(batches).map(|batch| batch.map_err(to_engine));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), futures::stream::iter(batches)))
    }
}
