//! A function with a batch of arguments.

use std::io::Cursor;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::Int64Type;

use super::{Body, Failure, Function, Tools, signals};

pub struct Call {
    function: &'static Function,
    /// Each in the type of its [`Kind`](super::Kind).
    arguments: Vec<ArrayRef>,
}

/// The arguments of one row, by position. None is NULL.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) blob: &'a [u8],
    arguments: &'a [ArrayRef],
    row: usize,
}

impl Row<'_> {
    pub(super) fn integer(self, position: usize) -> i64 {
        self.arguments[position].as_primitive::<Int64Type>().value(self.row)
    }
}

impl Call {
    /// The arrays have one length.
    pub fn new(function: &'static Function, arguments: &[ArrayRef]) -> Result<Self, Failure> {
        if !function.accepts(arguments.iter().map(|values| values.data_type())) {
            return Err(Failure::Argument(format!("expected {}", function.usage())));
        }
        function.expect();
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let given = function.parameters.iter().zip(arguments);
        let converted = given.map(|((_, kind), values)| cast_with_options(values, &kind.data_type(), &strictly));
        match converted.collect() {
            Ok(arguments) => Ok(Self { function, arguments }),
            Err(cause) => Err(Failure::Argument(format!("{}: {cause}", function.name))),
        }
    }

    pub fn rows(&self) -> usize {
        self.arguments[0].len()
    }

    /// About how many bytes a row's blobs and result hold together.
    pub fn weight(&self, row: usize) -> usize {
        self.row(row).map_or(0, |row| row.blob.len()) + self.result_bytes(row)
    }

    /// About how large a row's result is, if that can be much more than its arguments.
    pub fn result_bytes(&self, row: usize) -> usize {
        let Body::Conversion { result_bytes, .. } = self.function.body else { return 0 };
        self.row(row).map_or(0, result_bytes)
    }

    /// The result for one row, as an array of one row.
    pub fn evaluate(&self, row: usize, tools: &mut Tools) -> Result<ArrayRef, Failure> {
        let Function { name, result, body, .. } = self.function;
        let Some(row) = self.row(row) else { return Ok(new_null_array(&result(), 1)) };
        let value = match body {
            Body::Header(_) => Ok(self.function.probe(&mut Cursor::new(row.blob))),
            Body::Signal { pick, needs_sharpness } => {
                Ok(pick(&tools.measure(row.blob, *needs_sharpness || signals::is_sharpness_expected())))
            }
            Body::Conversion { convert, .. } => convert(row, tools),
        };
        value.map_err(|failure| match failure {
            Failure::Argument(cause) => Failure::Argument(format!("{name}: {cause}")),
            // A function is not told whose blob it has, but the length finds the sample in the index.
            Failure::Decode(cause) => {
                Failure::Decode(format!("{name}: cannot decode a blob of {} bytes: {cause}", row.blob.len()))
            }
        })
    }

    fn row(&self, row: usize) -> Option<Row<'_>> {
        let values = || Row { blob: self.arguments[0].as_binary_view().value(row), arguments: &self.arguments, row };
        self.arguments.iter().all(|values| values.is_valid(row)).then(values)
    }
}

/// Counts rows until they are enough to keep some threads busy, or as many as should be held at once.
pub struct Portion {
    threads: usize,
    rows: usize,
    bytes: usize,
}

impl Portion {
    /// With fewer, threads would mostly wait for the last row.
    const ROWS_PER_THREAD: usize = 4;
    const BYTES_PER_THREAD: usize = 8 << 20;
    const MAX_BYTES: usize = 128 << 20;

    pub fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), rows: 0, bytes: 0 }
    }

    /// Adds rows of these weights until it is full, and tells how many.
    pub fn fill(&mut self, mut weights: impl Iterator<Item = usize>) -> usize {
        let before = self.rows;
        while !self.is_full()
            && let Some(weight) = weights.next()
        {
            (self.rows, self.bytes) = (self.rows + 1, self.bytes.saturating_add(weight));
        }
        self.rows - before
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= Self::MAX_BYTES
            || (self.bytes / self.threads >= Self::BYTES_PER_THREAD
                && self.rows / self.threads >= Self::ROWS_PER_THREAD)
    }
}
