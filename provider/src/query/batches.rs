use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execute_stream;
use ferrosql_dataset::Result;
use ferrosql_dataset::runtime::CHECK_INTERVAL;
use futures::TryStreamExt;

use crate::interrupt::{Interrupt, interruptibly};
use crate::plans::Plan;

/// A running query. Dropping it stops the query.
pub struct Batches {
    schema: SchemaRef,
    /// `None` after the end or an error.
    stream: Option<SendableRecordBatchStream>,
    interrupt: Interrupt,
    last_check: Instant,
}

impl Batches {
    pub(crate) fn start(plan: Plan, context: Arc<TaskContext>, interrupt: Interrupt) -> Result<Self> {
        let stream = interruptibly(interrupt, async { execute_stream(plan, context) })?;
        Ok(Self { schema: stream.schema(), stream: Some(stream), interrupt, last_check: Instant::now() })
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut stream) = self.stream.take() else { return Ok(None) };
        // Batches that come quickly never time out.
        if let Some(check) = self.interrupt.filter(|_| self.last_check.elapsed() > CHECK_INTERVAL) {
            self.last_check = Instant::now();
            check()?;
        }
        let batch = interruptibly(self.interrupt, stream.try_next())?;
        self.stream = batch.is_some().then_some(stream);
        Ok(batch)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}
