//! Carries addresses up through a logical plan, beside its own columns.
//!
//! No column is replaced, so an operator that looks at a wide one still has it. What nothing looks at is pruned later.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, TableScan, TableScanBuilder, Union, ident, lit};
use ferrosql_dataset::DerivedCache;

use super::backing::backing;
use crate::error::to_engine;
use crate::in_place::{InPlace, may_be_wide};

/// Each branch of a union has the added columns of all the others too.
const MOST_BRANCHES: usize = 64;

/// A wide column, which late expressions know by the name of `field`.
#[derive(Clone)]
pub(super) struct Take {
    pub table: Arc<InPlace>,
    pub column: usize,
    pub address: String,
    pub field: FieldRef,
}

pub(super) struct Deferred {
    /// It has the columns that it had, and then the added ones.
    pub plan: LogicalPlan,
    /// For each of the former, how else to get it: from added columns and takes.
    pub late: Vec<Option<Expr>>,
}

pub(super) fn columns(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + '_ {
    plan.schema().iter().map(Expr::from)
}

pub(super) fn projected(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
}

impl Deferred {
    fn unchanged(plan: &LogicalPlan) -> Self {
        Self { plan: plan.clone(), late: vec![None; plan.schema().fields().len()] }
    }

    fn is_unchanged(&self) -> bool {
        self.late.iter().all(Option::is_none)
    }

    fn added(&self) -> &[FieldRef] {
        &self.plan.schema().fields()[self.late.len()..]
    }

    fn late_of(&self, column: &Column) -> Option<&Expr> {
        self.late.get(self.plan.schema().maybe_index_of_column(column)?)?.as_ref()
    }

    /// A dataset's blob may be a cell where the late expressions run.
    fn may_hold_cells(&self, position: usize) -> bool {
        self.late[position].is_none() && self.plan.schema().field(position).data_type().is_binary()
    }
}

pub(super) struct Deferrer {
    cache: DerivedCache,
    least_row_bytes: u64,
    names: usize,
    pub takes: Vec<Take>,
}

impl Deferrer {
    pub fn new(cache: DerivedCache, least_row_bytes: u64) -> Self {
        Self { cache, least_row_bytes, names: 0, takes: Vec::new() }
    }

    fn name(&mut self, what: &str) -> String {
        self.names += 1;
        format!("__late_{what}_{}", self.names)
    }

    pub fn defer(&mut self, plan: &LogicalPlan) -> Result<Deferred> {
        use LogicalPlan::*;
        match plan {
            TableScan(scan) => return Ok(self.scan(scan)?.unwrap_or_else(|| Deferred::unchanged(plan))),
            Projection(_) | Filter(_) | Sort(_) | Limit(_) | SubqueryAlias(_) | Window(_) | Join(_) => {}
            Union(union) if union.inputs.len() <= MOST_BRANCHES => {}
            _ => return Ok(Deferred::unchanged(plan)),
        }
        let mut inputs = plan.inputs().into_iter().map(|input| self.defer(input)).collect::<Result<Vec<_>>>()?;
        match plan {
            _ if inputs.iter().all(Deferred::is_unchanged) => Ok(Deferred::unchanged(plan)),
            Projection(projection) => self.project(plan, &projection.expr, inputs.remove(0)),
            Union(union) => self.unite(union, inputs),
            _ => pass(plan, inputs),
        }
    }

    fn scan(&mut self, scan: &TableScan) -> Result<Option<Deferred>> {
        let schema = scan.source.schema();
        let mut wanted = scan.projection.clone().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let has_candidate = wanted.iter().any(|&column| may_be_wide(schema.field(column).data_type()));
        let Some(backing) = backing(scan).filter(|_| has_candidate) else { return Ok(None) };
        let table = InPlace::open(backing, Arc::clone(&schema), &wanted, &self.cache).map_err(to_engine)?;
        let least = self.least_row_bytes;
        let Some(table) = table.filter(|table| wanted.iter().any(|&column| table.is_wide(column, least))) else {
            return Ok(None);
        };
        let (table, address) = (Arc::new(table), self.name("address"));
        let mut late = |&column: &usize| {
            table.is_wide(column, least).then(|| {
                let field = Arc::new(schema.field(column).clone().with_name(self.name("value")).with_nullable(true));
                let value = ident(field.name());
                self.takes.push(Take { table: Arc::clone(&table), column, address: address.clone(), field });
                value
            })
        };
        let late = wanted.iter().map(&mut late).collect();
        wanted.push(schema.fields().len());
        let fields = schema.fields().iter().cloned().chain([Arc::new(Field::new(address, DataType::UInt64, true))]);
        let numbered = Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone());
        let source = provider_as_source(table.table.with_addresses(Arc::new(numbered), &table));
        let scan = TableScanBuilder::new(scan.table_name.clone(), source)
            .with_projection(Some(wanted))
            .with_filters(scan.filters.clone())
            .with_fetch(scan.fetch);
        Ok(Some(Deferred { plan: LogicalPlan::TableScan(scan.build()?), late }))
    }

    /// An expression on a wide column runs late too, unless its result is small enough to list.
    fn project(&mut self, plan: &LogicalPlan, own: &[Expr], input: Deferred) -> Result<Deferred> {
        let has_subquery = plan.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop;
        let mut exprs: Vec<Expr> = own.iter().cloned().chain(columns(&input.plan).skip(input.late.len())).collect();
        let mut late = Vec::new();
        for (expr, field) in own.iter().zip(plan.schema().fields()) {
            let (expr, schema) = (expr.clone().unalias_nested().data, input.plan.schema());
            let used = expr.column_refs().into_iter().map(|column| schema.index_of_column(column));
            let used = used.collect::<Result<Vec<_>>>()?;
            let runs_late = used.iter().any(|&column| input.late[column].is_some())
                && !used.iter().any(|&column| input.may_hold_cells(column))
                && may_be_wide(field.data_type())
                && !expr.is_volatile()
                && (!has_subquery || matches!(expr, Expr::Column(_)));
            let mut replace = |expr: Expr| {
                let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
                Ok(Transformed::yes(input.late_of(column).cloned().unwrap_or_else(|| {
                    let name = self.name("input");
                    exprs.push(expr.clone().alias(&name));
                    ident(name)
                })))
            };
            late.push(runs_late.then(|| expr.transform_up(&mut replace).data()).transpose()?);
        }
        Ok(Deferred { plan: projected(input.plan, exprs)?, late })
    }

    /// Each row says which branch it is of, and so which expression is its own.
    fn unite(&mut self, union: &Union, branches: Vec<Deferred>) -> Result<Deferred> {
        let (tag, width) = (self.name("branch"), union.schema.fields().len());
        // Each added column with the branch that has it, and what it is there.
        let mut added: Vec<(Field, usize, Expr)> = Vec::new();
        for (number, branch) in branches.iter().enumerate() {
            let own = branch.added().iter().zip(columns(&branch.plan).skip(width));
            added.extend(own.map(|(field, column)| (field.as_ref().clone(), number, column)));
        }
        let mut late = vec![None; width];
        for (position, late) in late.iter_mut().enumerate() {
            if branches.iter().all(|branch| branch.late[position].is_none())
                || branches.iter().any(|branch| branch.may_hold_cells(position))
            {
                continue;
            }
            let mut choice = |(number, branch): (usize, &Deferred)| {
                let value = branch.late[position].clone().unwrap_or_else(|| {
                    let (name, own) = (self.name("input"), branch.plan.schema().qualified_field(position));
                    added.push((own.1.as_ref().clone().with_name(&name), number, Expr::from(own)));
                    ident(name)
                });
                (Box::new(lit(number as u8)), Box::new(value))
            };
            let choices = branches.iter().enumerate().map(&mut choice).collect();
            *late = Some(Expr::Case(Case::new(Some(Box::new(ident(&tag))), choices, None)));
        }
        let mut inputs = Vec::new();
        for (number, branch) in branches.into_iter().enumerate() {
            let mut exprs: Vec<Expr> = columns(&branch.plan).take(width).collect();
            for (field, owner, value) in &added {
                let value =
                    if *owner == number { value.clone() } else { lit(ScalarValue::try_from(field.data_type())?) };
                exprs.push(value.alias(field.name()));
            }
            exprs.push(lit(number as u8).alias(&tag));
            inputs.push(Arc::new(projected(branch.plan, exprs)?));
        }
        let added = added.into_iter().map(|(field, ..)| Field::new(field.name(), field.data_type().clone(), true));
        let added: Vec<Field> = added.chain([Field::new(tag, DataType::UInt8, true)]).collect();
        let schema = Arc::new(union.schema.join(&DFSchema::try_from(Schema::new(added))?)?);
        Ok(Deferred { plan: LogicalPlan::Union(Union { inputs, schema }), late })
    }
}

/// For an operator that hands on its inputs' columns as they are.
fn pass(plan: &LogicalPlan, mut inputs: Vec<Deferred>) -> Result<Deferred> {
    if let LogicalPlan::Join(join) = plan {
        let pads = [JoinType::Right, JoinType::Left].map(|kind| [kind, JoinType::Full].contains(&join.join_type));
        // Where a row has no partner its address is NULL, and so is the value. A function of it need not be.
        for (input, _) in inputs.iter_mut().zip(pads).filter(|(_, is_padded)| *is_padded) {
            input.late.iter_mut().for_each(|late| drop(late.take_if(|late| !matches!(late, Expr::Column(_)))));
        }
    }
    let late = match plan {
        LogicalPlan::SubqueryAlias(_) => inputs[0].late.clone(),
        _ => {
            let late_of = |column: &Column| inputs.iter().find_map(|input| input.late_of(column)).cloned();
            plan.schema().columns().iter().map(late_of).collect()
        }
    };
    let mut plans = inputs.iter().map(|input| input.plan.clone());
    let replace = |_| Ok(Transformed::yes(plans.next().expect("each input has been deferred")));
    let wider = plan.clone().map_children(replace)?.data.recompute_schema()?;
    let names = inputs.iter().flat_map(Deferred::added).map(|field| field.name());
    let added =
        names.filter_map(|name| wider.schema().qualified_field_with_unqualified_name(name).ok().map(Expr::from));
    let exprs = columns(plan).chain(added).collect();
    Ok(Deferred { plan: projected(wider, exprs)?, late })
}
