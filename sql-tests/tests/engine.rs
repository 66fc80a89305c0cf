//! What the cases need of an engine, and how its results are printed.

use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use ferrosql_dataset::{Error, Result};
use sqllogictest::{DB, DBOutput, DefaultColumnType};

pub struct Outcome {
    pub columns: usize,
    pub batches: Vec<RecordBatch>,
    pub blobs_read: u64,
}

pub trait Engine {
    /// What `onlyif` and `skipif` call it.
    const NAME: &str;

    fn query(&mut self, sql: &str) -> Result<Outcome>;
}

/// Adds the statement `BLOBS READ n` to an engine.
pub struct Counting<E> {
    engine: E,
    blobs_of_last_query: u64,
}

impl<E> Counting<E> {
    pub fn new(engine: E) -> Self {
        Self { engine, blobs_of_last_query: 0 }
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

impl<E: Engine> DB for Counting<E> {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        if let Some(expected) = sql.strip_prefix("BLOBS READ ") {
            return match self.blobs_of_last_query {
                read if expected.parse() == Ok(read) => Ok(DBOutput::StatementComplete(0)),
                read => Err(Error::argument(format_args!("the query read {read} blobs"))),
            };
        }
        let outcome = self.engine.query(sql)?;
        self.blobs_of_last_query = outcome.blobs_read;
        let types = vec![DefaultColumnType::Any; outcome.columns];
        Ok(DBOutput::Rows { types, rows: outcome.batches.iter().flat_map(rows).collect() })
    }

    fn engine_name(&self) -> &str {
        E::NAME
    }
}
