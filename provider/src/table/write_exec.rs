use std::fmt;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Distribution;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, execute_stream};
use ferrosql_dataset::{Error, Location, WriteOptions, Writer, runtime};
use futures::TryStreamExt;

use crate::error::to_engine;
use crate::plans::{Plan, count_batch, no_expressions, one_stream};

type AfterCommit = Arc<dyn Fn() -> ferrosql_dataset::Result<()> + Send + Sync>;

/// The writer as an operator, for contexts other than our session. DataFusion's own sink reads only the first
/// partition, and across the FFI nothing makes sure that there is just one.
#[derive(Clone)]
pub(crate) struct WriteExec {
    input: Plan,
    root: Location,
    options: WriteOptions,
    after_commit: AfterCommit,
    properties: Arc<PlanProperties>,
}

impl WriteExec {
    pub fn new(input: Plan, root: Location, options: WriteOptions, after_commit: AfterCommit) -> Self {
        let properties = one_stream(count_batch(0).schema(), EmissionType::Final);
        Self { input, root, options, after_commit, properties }
    }

    async fn write(self, mut batches: SendableRecordBatchStream) -> Result<u64> {
        let mut rows = 0;
        if blocking(|| Writer::already_committed(&self.root, &self.options))?.is_none() {
            let mut writer = blocking(|| Writer::start(&self.root, &batches.schema(), self.options))?;
            while let Some(batch) = batches.try_next().await? {
                blocking(|| writer.write(&batch))?;
                rows += batch.num_rows() as u64;
            }
            blocking(|| writer.commit())?;
        }
        blocking(self.after_commit.as_ref()).map(|()| rows)
    }
}

fn blocking<T>(work: impl FnOnce() -> ferrosql_dataset::Result<T>) -> Result<T> {
    tokio::task::block_in_place(|| Error::catching(work)).map_err(to_engine)
}

impl fmt::Debug for WriteExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FerroloadWriteExec: dataset={}, mode={:?}", self.root, self.options.mode)
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "FerroloadWriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.remove(0), ..Self::clone(&self) }))
    }

    no_expressions!();

    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![Distribution::SinglePartition]
    }

    /// Keeps the optimiser from dropping a sort below it.
    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let this = self.clone();
        let count = futures::stream::once(async move {
            let task = {
                // The host may have no runtime of ours, or none at all.
                let _runtime = runtime::handle().enter();
                let batches = execute_stream(Arc::clone(&this.input), context)?;
                SpawnedTask::spawn(this.write(batches))
            };
            task.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?.map(count_batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), count)))
    }
}
