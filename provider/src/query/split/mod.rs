//! A query's rows as a training part and a test part. Each is the query with a filter, so blobs are still fetched late.

mod side;
mod strata;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, not};
use ferrosql_dataset::{Error, Result};

use self::side::{Rule, is_test, splits_below};
use super::Query;
use crate::from_engine;

#[derive(Clone, Debug)]
pub struct SplitOptions {
    /// The share of the rows, between 0 and 1.
    pub test: f64,
    /// The column whose values each get that share.
    pub stratify: Option<String>,
    /// The column whose equal values stay together. By default, `basename`.
    pub group: Option<String>,
    pub seed: u64,
}

impl Query {
    /// The training rows and the test rows. To stratify, it runs the query once for the two columns involved.
    pub fn split(&self, options: &SplitOptions) -> Result<(Self, Self)> {
        // With the seed of the split that gave these rows, they would all fall on one side again.
        let options =
            &SplitOptions { seed: options.seed ^ splits_below(&self.plan).rotate_right(16), ..options.clone() };
        let mut plan = self.plan.clone();
        let mut expose = |name: &str, advice: &str| {
            let found = with_column(&plan, name).map_err(from_engine)?;
            let (wider, column) =
                found.ok_or_else(|| Error::argument(format_args!("the query has no column '{name}'{advice}")))?;
            plan = wider;
            Ok::<_, Error>(Expr::Column(column))
        };
        let key = match &options.group {
            Some(group) => expose(group, " to group by")?,
            None => expose("basename", " to tell its rows apart; name another with group=")?,
        };
        let stratum = options.stratify.as_ref().map(|name| expose(name, " to stratify by")).transpose()?;
        let wide = Self { plan, ..self.clone() };
        let rule = match stratum {
            None => Rule::Below((options.test * 2f64.powi(64)) as u64),
            Some(stratum) => {
                let pairs = wide.then(|rows| rows.project([key.clone().alias("key"), stratum.alias("stratum")]))?;
                Rule::Among(strata::test_keys(pairs.repeatable_batches(options.seed)?, options)?)
            }
        };
        let is_test = is_test(rule, options.seed, key);
        let visible = self.plan.schema().columns().into_iter().map(Expr::Column);
        let side = |condition| wide.then(|rows| rows.filter(condition)?.project(visible.clone()));
        Ok((side(not(is_test.clone()))?, side(is_test)?))
    }
}

/// The plan with the column `name`, which may come from the tables below even if it was not selected.
fn with_column(plan: &LogicalPlan, name: &str) -> datafusion::error::Result<Option<(LogicalPlan, Column)>> {
    let columns = plan.schema().columns();
    let ignoring_case = || columns.iter().find(|column| column.name.to_lowercase() == name.to_lowercase());
    if let Some(column) = columns.iter().find(|column| column.name == name).or_else(ignoring_case) {
        return Ok(Some((plan.clone(), column.clone())));
    }
    let mut inputs: Vec<LogicalPlan> = plan.inputs().into_iter().cloned().collect();
    let mut found = inputs.iter().map(|input| with_column(input, name)).collect::<Result<Vec<_>, _>>()?;
    let wider = match plan {
        LogicalPlan::Union(_) => {
            let Some(branches) = found.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
            let widen = |(input, (wide, column)): (&LogicalPlan, (LogicalPlan, Column))| {
                let columns = input.schema().columns().into_iter().chain([column]);
                LogicalPlanBuilder::from(wide).project(columns.map(Expr::Column))?.build()
            };
            let mut branches = inputs.iter().zip(branches).map(widen);
            let first = LogicalPlanBuilder::from(branches.next().expect("a union has branches")?);
            branches.try_fold(first, |union, branch| union.union(branch?))?.build()?
        }
        _ if passes_rows(plan) => {
            let Some(at) = found.iter().position(Option::is_some) else { return Ok(None) };
            let (input, column) = found.swap_remove(at).expect("it was found");
            inputs[at] = input;
            let added = matches!(plan, LogicalPlan::Projection(_)).then_some(Expr::Column(column));
            plan.with_new_exprs(plan.expressions().into_iter().chain(added).collect(), inputs)?
        }
        _ => return Ok(None),
    };
    with_column(&wider, name)
}

fn passes_rows(plan: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    match plan {
        Join(join) => matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full),
        _ => matches!(plan, Projection(_) | SubqueryAlias(_) | Filter(_) | Limit(_) | Sort(_) | Window(_)),
    }
}
