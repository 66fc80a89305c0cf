//! An engine with the installed wheel, in a Python process of its own, and how its results are printed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use arrow::array::{Array, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::util::display::array_value_to_string;
use sqllogictest::{DB, DBOutput, DefaultColumnType};

/// It also takes the statement `BLOBS READ n`.
pub struct Engine {
    /// What `onlyif` and `skipif` call it.
    name: &'static str,
    process: Child,
    replies: BufReader<ChildStdout>,
    blobs_of_last_query: u64,
}

impl Engine {
    /// `release` is a folder with another `duckdb` package than the environment's.
    pub fn start(name: &'static str, release: Option<&Path>) -> io::Result<Self> {
        let mut command = Command::new("python");
        command.arg(super::home().join("serve.py")).arg(name).args(release);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(process.stdout.take().unwrap());
        Ok(Self { name, process, replies, blobs_of_last_query: 0 })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        let _ = self.process.wait();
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
    type Error = io::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> io::Result<DBOutput<DefaultColumnType>> {
        if let Some(expected) = sql.strip_prefix("BLOBS READ ") {
            return match self.blobs_of_last_query {
                read if expected.parse() == Ok(read) => Ok(DBOutput::StatementComplete(0)),
                read => Err(io::Error::other(format!("the query read {read} blobs"))),
            };
        }
        write!(self.process.stdin.as_ref().unwrap(), "{}\n{sql}", sql.len())?;
        let mut header = String::new();
        self.replies.read_line(&mut header)?;
        // A crash must not pass for the error that a case expects.
        let (blobs_read, length) = header.trim_end().split_once(' ').expect("the engine's process has ended");
        let mut body = vec![0; length.parse().unwrap()];
        self.replies.read_exact(&mut body)?;
        self.blobs_of_last_query = blobs_read.parse().map_err(|_| io::Error::other(String::from_utf8_lossy(&body)))?;
        let stream = StreamReader::try_new(body.as_slice(), None).unwrap();
        let types = vec![DefaultColumnType::Any; stream.schema().fields().len()];
        let batches: Vec<RecordBatch> = stream.map(Result::unwrap).collect();
        Ok(DBOutput::Rows { types, rows: batches.iter().flat_map(rows).collect() })
    }

    fn engine_name(&self) -> &str {
        self.name
    }
}
