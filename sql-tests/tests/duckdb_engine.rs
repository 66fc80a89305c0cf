//! A real DuckDB with the installed wheel's extension, in a Python process of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use arrow::ipc::reader::StreamReader;
use ferrosql_dataset::{Error, Result};

use crate::engine::{Engine, Outcome};

pub struct DuckDb {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl DuckDb {
    /// `release` is a folder with another `duckdb` package than the environment's.
    pub fn new(release: Option<&Path>) -> Result<Self> {
        let mut command = Command::new("python");
        command.arg(super::home().join("serve_duckdb.py")).args(release);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(process.stdout.take().unwrap());
        Ok(Self { process, replies })
    }
}

impl Engine for DuckDb {
    const NAME: &str = "duckdb";

    fn query(&mut self, sql: &str) -> Result<Outcome> {
        write!(self.process.stdin.as_ref().unwrap(), "{}\n{sql}", sql.len())?;
        let mut header = String::new();
        self.replies.read_line(&mut header)?;
        // A crash must not pass for the error that a case expects.
        let (blobs_read, length) = header.trim_end().split_once(' ').expect("DuckDB's process has ended");
        let mut body = vec![0; length.parse().unwrap()];
        self.replies.read_exact(&mut body)?;
        let blobs_read = blobs_read.parse().map_err(|_| Error::argument(String::from_utf8_lossy(&body)))?;
        let stream = StreamReader::try_new(body.as_slice(), None)?;
        Ok(Outcome { columns: stream.schema().fields().len(), batches: stream.collect::<Result<_, _>>()?, blobs_read })
    }
}

impl Drop for DuckDb {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        let _ = self.process.wait();
    }
}
