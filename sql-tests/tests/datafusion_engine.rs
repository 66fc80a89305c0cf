use ferrosql_dataset::{Result, io_stats};
use ferrosql_provider::{Params, Session, SessionOptions};

use crate::engine::{Engine, Outcome};

pub struct DataFusion(Session);

impl DataFusion {
    pub fn new() -> Result<Self> {
        Session::new(SessionOptions::default()).map(Self)
    }
}

impl Engine for DataFusion {
    const NAME: &str = "datafusion";

    fn query(&mut self, sql: &str) -> Result<Outcome> {
        let before = io_stats::snapshot().blobs;
        let query = self.0.sql(sql, Params::new())?;
        let batches = query.batches()?.collect::<Result<Vec<_>>>()?;
        Ok(Outcome { columns: query.schema().fields().len(), batches, blobs_read: io_stats::snapshot().blobs - before })
    }
}
