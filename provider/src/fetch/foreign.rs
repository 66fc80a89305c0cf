//! Routes through the operators of another build of DataFusion, as datafusion-python hands them over the FFI.
//!
//! Only their names, their schemas and the text of their expressions can be seen, so columns are matched by name.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;

use super::routes::{ROW_MOVERS, Route};
use crate::plans::{Expr, Plan};
use crate::scan::{FerroloadScanExec, Threshold};

/// Operators that pass each column on under its own name, or leave it out.
const NAME_KEEPERS: [&str; 7] = [
    "BoundedWindowAggExec",
    "CrossJoinExec",
    "FilterExec",
    "HashJoinExec",
    "NestedLoopJoinExec",
    "SortMergeJoinExec",
    "WindowAggExec",
];

/// A column prints as `name@position`. Taking a text literal for one only fetches sooner.
fn column(expr: &Expr) -> Option<(String, usize)> {
    let text = expr.children().is_empty().then(|| expr.to_string())?;
    let (name, position) = text.rsplit_once('@')?;
    Some((name.to_owned(), position.parse().ok()?))
}

fn add_inspected(expr: &Expr, names: &mut HashSet<String>) {
    let is_null_test = |operand: &Expr| {
        column(operand).is_some()
            && [" IS NULL", " IS NOT NULL"].iter().any(|test| expr.to_string() == format!("{operand}{test}"))
    };
    names.extend(column(expr).map(|(name, _)| name));
    expr.children().into_iter().filter(|child| !is_null_test(child)).for_each(|child| add_inspected(child, names));
}

/// `cells` has, per child, the columns that hold cells.
pub(super) fn route(plan: &Plan, cells: &[&BTreeSet<usize>]) -> Result<Route> {
    let mut exprs = Vec::new();
    plan.apply_expressions(&mut |expr| {
        exprs.push(Expr::clone(expr));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let (output, schemas) = (plan.schema(), plan.children().iter().map(|child| child.schema()).collect::<Vec<_>>());
    let inputs = || {
        let sides = schemas.iter().enumerate();
        sides.flat_map(|(child, schema)| {
            schema.fields().iter().enumerate().map(move |(at, field)| (child, at, field.name()))
        })
    };
    let is_blob = |position: usize| output.field(position).data_type() == &DataType::LargeBinary;
    let (mut inspected, width) = (HashSet::new(), output.fields().len());

    let passed = if ROW_MOVERS.contains(&plan.name()) {
        (0..width).map(|position| Some((0, position))).collect()
    } else if plan.name() == "ProjectionExec" && exprs.len() == width {
        let source = |(position, expr)| column(expr).filter(|_| is_blob(position)).map(|(_, source)| (0, source));
        let passed = exprs.iter().enumerate().map(source).collect();
        exprs.retain(|expr| column(expr).is_none());
        passed
    } else if NAME_KEEPERS.contains(&plan.name()) {
        // Namesakes cannot be told apart in the output, so they stay cells only if all of them are.
        inspected.extend(inputs().filter(|(child, at, _)| !cells[*child].contains(at)).map(|(.., name)| name.clone()));
        let source = |name: &String| inputs().find(|input| input.2 == name).map(|(child, at, _)| (child, at));
        output.fields().iter().map(|field| source(field.name())).collect()
    } else if plan.name() == "AggregateExec" && (0..width).all(|position| !is_blob(position)) {
        let is_key = |name: &String| inputs().any(|input| input.2 == name);
        let is_count = |name: &String| name.starts_with("count(") && !name.starts_with("count(DISTINCT ");
        if output.fields().iter().all(|field| is_key(field.name()) || is_count(field.name())) {
            exprs.retain(|expr| column(expr).is_none());
        }
        Vec::new()
    } else {
        return Ok(Route::opaque(plan));
    };
    exprs.iter().for_each(|expr| add_inspected(expr, &mut inspected));
    let of_child =
        |child| inputs().filter(|input| input.0 == child && inspected.contains(input.2)).map(|input| input.1).collect();
    Ok(Route { inspected: (0..schemas.len()).map(of_child).collect(), passed })
}

/// Hands each top-N's threshold to the scan below it, as filter pushdown does within one build.
pub(super) fn push_thresholds(plan: Plan) -> Result<Plan> {
    // A join or a recursion may run a branch again, and the scan would not hear of its new threshold.
    if plan.exists(|node| Ok(node.children().len() > 1))? {
        return Ok(plan);
    }
    plan.transform_up(|node| {
        let threshold = node.name().starts_with("SortExec").then(|| node.dynamic_expressions_produced().pop());
        let Some(expr) = threshold.flatten() else { return Ok(Transformed::no(node)) };
        let keys = expr.children().into_iter().map(|key| Some(column(key)?.1)).collect::<Option<Vec<_>>>();
        let Some(keys) = keys.filter(|keys| !keys.is_empty()) else { return Ok(Transformed::no(node)) };
        let threshold = Threshold { expr, keys };
        node.map_children(|input| {
            input.transform_down(|below| {
                Ok(match below.downcast_ref::<FerroloadScanExec>().and_then(|scan| scan.under(threshold.clone())) {
                    Some(scan) => Transformed::yes(Arc::new(scan) as Plan),
                    None if matches!(below.name(), "CooperativeExec" | "RepartitionExec") => Transformed::no(below),
                    None => Transformed::new(below, false, TreeNodeRecursion::Jump),
                })
            })
        })
    })
    .data()
}
