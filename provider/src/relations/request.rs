//! From DataFusion's syntax to a [`Request`], and from its answer to a table provider.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Value};
use ferrosql_dataset::request::{Argument, Relation, Request};
use ferrosql_dataset::{Access, Result};

use crate::{FerroloadTable, from_engine};

/// Values for placeholders, by name without the `$`. Positional ones are named `1`, `2` and so on.
pub type Params = HashMap<String, ScalarValue>;

#[derive(Clone, Debug)]
pub(crate) struct Opened {
    pub provider: Arc<dyn TableProvider>,
    /// The optimiser takes scans of one name for the same rows, so this tells every table apart.
    pub identity: String,
    /// What qualifies its columns where the query gives no alias.
    pub short_name: String,
    /// The dataset's folder and version.
    pub found_at: (String, u64),
    /// What was read, but perhaps not as its author meant.
    pub warnings: Vec<String>,
}

fn argument_of_sql(expr: &Expr, params: &Params) -> Option<Argument> {
    let text = |item: &Expr| if let Argument::Text(text) = argument_of_sql(item, params)? { Some(text) } else { None };
    match expr {
        Expr::Array(array) => array.elem.iter().map(text).collect::<Option<_>>().map(Argument::List),
        Expr::Dictionary(entries) => {
            let pairs = entries.iter().map(|entry| Some((entry.key.value.clone(), text(&entry.value)?)));
            pairs.collect::<Option<_>>().map(Argument::Pairs)
        }
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(text) => Some(Argument::Text(text.clone())),
            Value::Number(digits, _) => digits.parse().ok().map(Argument::Number),
            Value::Boolean(flag) => Some(Argument::Flag(*flag)),
            Value::Placeholder(name) => argument_of_param(params.get(name.get(1..)?)?),
            _ => None,
        },
        _ => None,
    }
}

fn argument_of_param(value: &ScalarValue) -> Option<Argument> {
    match value {
        ScalarValue::Boolean(flag) => flag.map(Argument::Flag),
        ScalarValue::Int64(number) => u64::try_from((*number)?).ok().map(Argument::Number),
        ScalarValue::List(list) => {
            let items = cast(&list.value(0), &DataType::Utf8).ok()?;
            let texts = items.as_string::<i32>().iter().map(|item| item.map(str::to_owned));
            texts.collect::<Option<_>>().map(Argument::List)
        }
        ScalarValue::Struct(entries) => {
            let pairs = entries.fields().iter().zip(entries.columns()).map(|(key, value)| {
                Some((key.name().clone(), value.as_string_opt::<i32>()?.iter().next()??.to_owned()))
            });
            pairs.collect::<Option<_>>().map(Argument::Pairs)
        }
        other => other.try_as_str()?.map(|text| Argument::Text(text.to_owned())),
    }
}

type Arguments = (Vec<Argument>, Vec<(String, Argument)>);

/// Those without a name, and those with one, which is in lower case.
pub(super) fn arguments(function: &str, args: &[FunctionArg], params: &Params) -> Result<Arguments> {
    let (mut positional, mut named) = (Vec::new(), Vec::new());
    for arg in args {
        let (name, value) = match arg {
            FunctionArg::Named { name, arg, .. } => (Some(name.value.clone()), arg),
            FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
            FunctionArg::Unnamed(arg) => (None, arg),
        };
        let value = if let FunctionArgExpr::Expr(expr) = value { argument_of_sql(expr, params) } else { None };
        let value = value.ok_or_else(|| Request::unusable(function, arg))?;
        match name {
            Some(name) => named.push((name.to_lowercase(), value)),
            None => positional.push(value),
        }
    }
    Ok((positional, named))
}

pub(super) fn of_external_table(path: &str, command: &CreateExternalTable) -> Result<Request> {
    let options = command.options.iter().map(|(key, value)| (key.trim_start_matches("format."), value.as_str()));
    Request::of_options(path, options)
}

impl Opened {
    pub fn of_dataset(request: &Request, access: &Access) -> Result<Self> {
        let answer = request.open(access)?;
        let provider: Arc<dyn TableProvider> = match answer.relation {
            Relation::Table(table) => Arc::new(FerroloadTable::new(table).with_latest(answer.latest)),
            Relation::Listing(rows) => {
                Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).map_err(from_engine)?)
            }
        };
        let found_at = answer.pinned.pin().map(|(root, version)| (root.to_owned(), version)).expect("it is pinned");
        Ok(Self {
            provider,
            identity: answer.pinned.identity(),
            short_name: answer.short_name,
            found_at,
            warnings: Vec::new(),
        })
    }
}
