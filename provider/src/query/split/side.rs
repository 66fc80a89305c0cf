//! The function that tells a test row by the hash of its key.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Which hashes are on the test side.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Rule {
    Below(u64),
    /// Sorted.
    Among(Vec<u64>),
}

/// Of each value's text, so that a column's width or encoding does not change them. NULL is a value like any other.
pub(super) fn hashes(keys: &ArrayRef, seed: u64) -> Result<Vec<u64>> {
    let texts = if keys.data_type().is_binary() { Arc::clone(keys) } else { cast(keys, &DataType::LargeUtf8)? };
    let bytes = cast(&texts, &DataType::LargeBinary)?;
    Ok(bytes.as_binary::<i64>().iter().map(|key| xxh3_64_with_seed(key.unwrap_or(b"\xff"), seed)).collect())
}

pub(super) fn is_test(rule: Rule, seed: u64, key: Expr) -> Expr {
    ScalarUDF::new_from_impl(IsTest { rule, seed, signature: Signature::any(1, Volatility::Immutable) }).call(vec![key])
}

/// How many splits the plan's rows have been through.
pub(super) fn splits_below(plan: &LogicalPlan) -> u64 {
    let is_split = |expr: &Expr| Ok(matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<IsTest>()));
    let own = matches!(plan, LogicalPlan::Filter(filter) if filter.predicate.exists(is_split).unwrap_or(false));
    u64::from(own) + plan.inputs().into_iter().map(splits_below).max().unwrap_or(0)
}

#[derive(PartialEq, Eq, Hash)]
struct IsTest {
    rule: Rule,
    seed: u64,
    signature: Signature,
}

impl std::fmt::Debug for IsTest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl ScalarUDFImpl for IsTest {
    fn name(&self) -> &str {
        "is_test"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_test = |hash: u64| match &self.rule {
            Rule::Below(limit) => hash < *limit,
            Rule::Among(chosen) => chosen.binary_search(&hash).is_ok(),
        };
        let sides = hashes(&call.args[0].to_array(call.number_rows)?, self.seed)?.into_iter().map(is_test);
        Ok(ColumnarValue::Array(Arc::new(sides.collect::<BooleanArray>())))
    }
}
