//! Media and other wide columns, taken from the files only for the rows that are wanted.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use ferrosql_dataset::Result;
use ferrosql_dataset::take::{Layout, Survey};

use super::{Content, HuggingFace};
use crate::import::table::{Emit, ImportTable, Source};
use crate::in_place::{FileBacked, InPlace, Planned, addresses};

impl FileBacked for Arc<HuggingFace> {
    fn files(&self) -> Vec<Planned<'_>> {
        self.shards.iter().map(|shard| Planned { location: &shard.path, edition: Some(&shard.edition) }).collect()
    }

    fn layout(&self) -> Option<Layout> {
        Some(self.layout)
    }

    /// A row may name a file of its own.
    fn stamp(&self) -> Option<u64> {
        None
    }

    /// A name is no wide column, though the struct that it is part of is one.
    fn stored(&self, _: usize, column: usize, survey: &Survey) -> Option<usize> {
        let (Content::Blob(name) | Content::Value(name)) = &self.contents[column] else { return None };
        survey.columns.iter().position(|(stored, _)| stored == name)
    }

    fn shaped(&self, file: usize, column: usize, rows: usize, stored: Option<ArrayRef>) -> Result<ArrayRef> {
        match self.contents[column].stored().zip(stored) {
            Some(named) => self.array(&self.shards[file], column, &RecordBatch::try_from_iter([named])?),
            None => Ok(new_null_array(self.schema.field(column).data_type(), rows)),
        }
    }

    fn with_addresses(&self, schema: SchemaRef, _: &Arc<InPlace>) -> Arc<dyn TableProvider> {
        Arc::new(ImportTable { kind: "huggingface", source: Arc::new(Addressed { table: Arc::clone(self), schema }) })
    }
}

struct Addressed {
    table: Arc<HuggingFace>,
    schema: SchemaRef,
}

impl Source for Addressed {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn rows(&self) -> usize {
        self.table.rows()
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> Result<()> {
        let added = self.table.contents.len();
        let own: Vec<usize> = columns.iter().copied().filter(|&column| column != added).collect();
        for (file, shard) in self.table.shards.iter().enumerate() {
            let mut first = 0;
            let mut number = |mut arrays: Vec<ArrayRef>, rows: usize| {
                if let Some(position) = columns.iter().position(|&column| column == added) {
                    arrays.insert(position, addresses(file, first, rows)?);
                }
                first += rows as u64;
                emit(arrays, rows)
            };
            self.table.read(shard, &own, &mut number).map_err(|error| error.at(&shard.path))?;
        }
        Ok(())
    }
}
