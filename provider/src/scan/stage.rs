//! Testing a stripe's rows. Conditions on lists come last, so that embeddings are read only for the rows that are left.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{conjunction_opt, split_conjunction};
use ferrosql_dataset::{BlobReader, Rows, Table};

use super::predicate::batch;
use crate::error::to_engine;
use crate::plans::Expr;

/// A condition, over just the table's columns that it uses.
#[derive(Debug)]
pub(super) struct Stage {
    pub expr: Expr,
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
    /// Set if it uses lists.
    piece_rows: Option<usize>,
}

impl Stage {
    pub fn new(table: &Table, expr: Expr) -> Result<Self> {
        let columns = collect_columns(&expr).into_iter().map(|column| table.schema().index_of(column.name()));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        columns.sort_unstable();
        columns.dedup();
        let schema = Arc::new(table.schema().project(&columns)?);
        let piece_rows = uses_lists(table, &expr).then(|| table.piece_rows(&columns));
        Ok(Self { expr: reassign_expr_columns(expr, &schema)?, columns, schema, piece_rows })
    }

    /// The stages that together are `expr`, in the order in which to apply them.
    pub fn split(table: &Table, expr: &Expr) -> Result<Vec<Self>> {
        let (late, early): (Vec<_>, Vec<_>) =
            split_conjunction(expr).into_iter().cloned().partition(|part| uses_lists(table, part));
        [early, late].into_iter().filter_map(conjunction_opt).map(|part| Self::new(table, part)).collect()
    }

    /// Clears the bits of `mask` whose rows do not match. With `is_lenient`, rows on which the condition fails stay.
    pub fn narrow(
        &self,
        (table, blobs): (&Table, &BlobReader),
        ids: &Range<u64>,
        mask: BooleanBuffer,
        is_lenient: bool,
    ) -> Result<BooleanBuffer> {
        let test = |rows: &Rows| {
            let values = batch(&self.schema, table.read(rows, &self.columns, blobs).map_err(to_engine)?, rows)?;
            holds(&self.expr, &values)
                .or_else(|error| is_lenient.then(|| BooleanBuffer::new_set(rows.count())).ok_or(error))
        };
        let Some(piece_rows) = self.piece_rows else { return Ok(&mask & &test(&Rows::all(ids.clone()))?) };
        let mut passed = BooleanBufferBuilder::new(mask.len());
        passed.append_n(mask.len(), false);
        for piece in mask.set_indices().collect::<Vec<_>>().chunks(piece_rows) {
            let (first, end) = (piece[0], piece[piece.len() - 1] + 1);
            let span = ids.start + first as u64..ids.start + end as u64;
            let rows = Rows::masked(span, &mask.slice(first, end - first)).expect("the piece has rows");
            test(&rows)?.set_indices().for_each(|at| passed.set_bit(piece[at], true));
        }
        Ok(passed.finish())
    }
}

/// NULL does not match.
pub(super) fn holds(condition: &Expr, batch: &RecordBatch) -> Result<BooleanBuffer> {
    let verdicts = condition.evaluate(batch)?.into_array(batch.num_rows())?;
    let (values, nulls) = as_boolean_array(&verdicts)?.clone().into_parts();
    Ok(nulls.map_or_else(|| values.clone(), |nulls| &values & nulls.inner()))
}

pub(super) fn uses_lists(table: &Table, expr: &Expr) -> bool {
    let is_list = |name: &str| table.schema().field_with_name(name).is_ok_and(|field| field.data_type().is_list());
    collect_columns(expr).iter().any(|column| is_list(column.name()))
}
