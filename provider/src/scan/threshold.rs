//! The changing threshold of a top-N in another build of DataFusion, which can be evaluated here but not looked into.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use ferrosql_dataset::Rows;

use super::run::RunReader;
use super::stage::holds;
use crate::error::to_engine;

#[derive(Clone, Debug)]
pub(crate) struct Threshold {
    pub expr: Arc<dyn PhysicalExpr>,
    /// The columns of the scan's output that it uses.
    pub keys: Vec<usize>,
}

impl Threshold {
    pub(super) fn passed(&self, reader: &RunReader, rows: &Rows) -> Result<BooleanBuffer> {
        let column = |position: usize| -> Result<ArrayRef> {
            if !self.keys.contains(&position) {
                return Ok(Arc::new(NullArray::new(rows.count())));
            }
            Ok(reader.table.read(rows, &[reader.columns[position]], &reader.blobs).map_err(to_engine)?.remove(0))
        };
        let named = |position| Ok((reader.schema.field(position).name(), column(position)?));
        let columns = (0..=self.keys.iter().copied().max().unwrap_or(0)).map(named).collect::<Result<Vec<_>>>()?;
        holds(&self.expr, &RecordBatch::try_from_iter(columns)?)
    }
}
