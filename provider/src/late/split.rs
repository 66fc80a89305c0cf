//! A query as the part that lists addresses, and the part that turns some of those rows into the query's own.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::physical_expr::PhysicalExpr;
use ferrosql_dataset::Result;
use xxhash_rust::xxh3::Xxh3;

use super::defer::{Deferred, Deferrer, Take, columns, projected};
use crate::{Query, Taken, from_engine};

pub(crate) struct Split {
    pub listing: Query,
    pub finisher: Arc<Finisher>,
}

enum Output {
    Listed(usize),
    /// Of the listed columns and then the taken ones.
    Computed(Arc<dyn PhysicalExpr>),
}

pub(crate) struct Finisher {
    pub schema: SchemaRef,
    /// Each with the listed column that has its addresses.
    takes: Vec<(Take, usize)>,
    outputs: Vec<Output>,
}

impl Query {
    /// `None` if the result has no column of files whose values take `least_row_bytes`.
    pub(crate) fn split_at_takes(&self, least_row_bytes: u64) -> Result<Option<Split>> {
        let mut deferrer = Deferrer::new(self.access().derived_cache()?, least_row_bytes);
        let deferred = deferrer.defer(&self.optimized).map_err(from_engine)?;
        if deferred.late.iter().all(Option::is_none) {
            return Ok(None);
        }
        self.split_by(deferred, deferrer.takes).map(Some).map_err(from_engine)
    }

    fn split_by(&self, Deferred { plan, late }: Deferred, mut takes: Vec<Take>) -> datafusion::error::Result<Split> {
        let mut used: HashSet<String> =
            late.iter().flatten().flat_map(Expr::column_refs).map(|column| column.name.clone()).collect();
        takes.retain(|take| used.contains(take.field.name()));
        used.extend(takes.iter().map(|take| take.address.clone()));
        let is_listed =
            |&at: &usize| late.get(at).map_or_else(|| used.contains(plan.schema().field(at).name()), Option::is_none);
        let listed: Vec<usize> = (0..plan.schema().fields().len()).filter(is_listed).collect();
        let exprs =
            columns(&plan).enumerate().filter(|(at, _)| listed.contains(at)).map(|(_, column)| column).collect();
        let pruner = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]);
        let optimized = pruner.optimize(projected(plan, exprs)?, self.state.as_ref(), |_, _| ())?;

        let taken: Vec<FieldRef> = takes.iter().map(|take| Arc::clone(&take.field)).collect();
        let inputs = optimized.schema().join(&DFSchema::try_from(Schema::new(taken))?)?;
        let output = |(at, late): (usize, Option<Expr>)| match late {
            Some(expr) => self.state.create_physical_expr(expr, &inputs).map(Output::Computed),
            None => Ok(Output::Listed(listed.partition_point(|&other| other < at))),
        };
        let outputs = late.into_iter().enumerate().map(output).collect::<Result<_, _>>()?;
        let with_address = |take: Take| inputs.as_arrow().index_of(&take.address).map(|address| (take, address));
        let takes = takes.into_iter().map(with_address).collect::<Result<_, _>>()?;
        let finisher = Arc::new(Finisher { schema: self.schema(), takes, outputs });
        Ok(Split { listing: Self { optimized, ..self.clone() }, finisher })
    }
}

impl Split {
    /// Whether a column that is taken late has to be scanned as well, for a filter or an order.
    pub fn reads_twice(&self) -> bool {
        let scans_taken = |node: &LogicalPlan| {
            let LogicalPlan::TableScan(scan) = node else { return Ok(false) };
            Ok(self.finisher.takes.iter().any(|(take, _)| {
                scan.projected_schema.has_column_with_unqualified_name(&take.address)
                    && scan.projection.as_ref().is_none_or(|columns| columns.contains(&take.column))
            }))
        };
        self.listing.optimized.exists(scans_taken).unwrap_or(true)
    }
}

impl Finisher {
    pub fn finish(&self, listed: &RecordBatch) -> Result<RecordBatch> {
        let (mut fields, mut arrays) = (listed.schema_ref().fields().to_vec(), listed.columns().to_vec());
        for (take, address) in &self.takes {
            arrays.push(take.table.take(take.column, listed.column(*address).as_primitive())?);
            fields.push(Arc::clone(&take.field));
        }
        let inputs = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?;
        let column = |(output, field): (&Output, &FieldRef)| -> Result<ArrayRef> {
            let values = match output {
                Output::Listed(at) => Arc::clone(inputs.column(*at)),
                Output::Computed(expr) => expr
                    .evaluate(&inputs)
                    .and_then(|values| values.into_array(inputs.num_rows()))
                    .map_err(from_engine)?,
            };
            // The members of a nested type may be named otherwise than the plan has them.
            Ok(if values.data_type() == field.data_type() { values } else { cast(&values, field.data_type())? })
        };
        let columns = self.outputs.iter().zip(self.schema.fields()).map(column).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }

    /// The listed column that an output is, if it is not computed late.
    pub fn listed(&self, output: usize) -> Option<usize> {
        if let Output::Listed(at) = self.outputs[output] { Some(at) } else { None }
    }

    pub fn taken(&self) -> Taken {
        let takes = || self.takes.iter().map(|(take, _)| take);
        Taken {
            row_bytes: takes().filter_map(|take| take.table.row_bytes(take.column)).fold(0, u64::saturating_add),
            is_remote: takes().any(|take| take.table.is_remote()),
            digest: self.hashed(|take, hasher| (take.table.digest, take.column).hash(hasher)),
            editions: self.hashed(|take, hasher| take.table.files.iter().for_each(|file| file.edition().hash(hasher))),
        }
    }

    fn hashed(&self, add: impl Fn(&Take, &mut Xxh3)) -> u64 {
        let mut hasher = Xxh3::new();
        self.takes.iter().for_each(|(take, _)| add(take, &mut hasher));
        hasher.digest()
    }
}

impl std::fmt::Debug for Finisher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let late = self.schema.fields().iter().enumerate().filter(|(at, _)| self.listed(*at).is_none());
        write!(f, "columns=[{}]", late.map(|(_, field)| field.name().as_str()).collect::<Vec<_>>().join(", "))
    }
}
