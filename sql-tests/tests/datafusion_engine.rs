use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use ferrosql_dataset::{Error, Result, io_stats};
use ferrosql_provider::{Params, Session, SessionOptions};
use sqllogictest::{DB, DBOutput, DefaultColumnType};

pub struct Engine {
    session: Session,
    blobs_of_last_query: u64,
}

impl Engine {
    pub fn new() -> Result<Self> {
        Ok(Self { session: Session::new(SessionOptions::default())?, blobs_of_last_query: 0 })
    }
}

fn cell(column: &dyn Array, row: usize) -> String {
    match array_value_to_string(column, row).unwrap() {
        _ if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => "NULL".to_owned(),
        text if text.is_empty() => "(empty)".to_owned(),
        text => text,
    }
}

fn rows(batch: &RecordBatch) -> impl Iterator<Item = Vec<String>> {
    (0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| cell(column, row)).collect())
}

impl DB for Engine {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        if let Some(expected) = sql.strip_prefix("BLOBS READ ") {
            return match self.blobs_of_last_query {
                read if expected.parse() == Ok(read) => Ok(DBOutput::StatementComplete(0)),
                read => Err(Error::argument(format_args!("the query read {read} blobs"))),
            };
        }
        let before = io_stats::snapshot().blobs;
        let query = self.session.sql(sql, Params::new())?;
        let batches = query.batches()?.collect::<Result<Vec<_>>>()?;
        self.blobs_of_last_query = io_stats::snapshot().blobs - before;
        let types = vec![DefaultColumnType::Any; query.schema().fields().len()];
        Ok(DBOutput::Rows { types, rows: batches.iter().flat_map(rows).collect() })
    }

    fn engine_name(&self) -> &str {
        "datafusion"
    }
}
