//! A table that the host program reads for us, as often as it is scanned.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use crate::error::to_engine;
use crate::plans::Plan;

type Batches = Box<dyn Iterator<Item = ferrosql_dataset::Result<RecordBatch>> + Send>;

/// Gives the rows of the columns at these positions, which have this schema. It reads only as batches are asked for.
pub type Scan = Arc<dyn Fn(Vec<usize>, SchemaRef) -> Batches + Send + Sync>;

#[derive(Clone)]
pub struct Scanned {
    pub kind: String,
    pub schema: SchemaRef,
    /// Text that differs whenever its rows do, if there is any, and the size of what it reads.
    pub identity: Option<(String, u64)>,
    pub scan: Scan,
}

impl fmt::Debug for Scanned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)
    }
}

#[async_trait]
impl TableProvider for Scanned {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn datafusion::catalog::Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&columns)?);
        let stream = Arc::new(Columns { table: self.clone(), columns, schema: Arc::clone(&schema) });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![stream], None, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Columns {
    table: Scanned,
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl PartitionStream for Columns {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// On the thread that polls, so that no thread is left inside the host once a query has been given up.
    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = (self.table.scan)(self.columns.clone(), Arc::clone(&self.schema));
        let batches = futures::stream::iter(batches.map(|batch| batch.map_err(to_engine)));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
