//! From DataFusion's syntax to a [`Request`], and from its answer to a table provider.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, TableFactor, Value};
use ferrosql_dataset::request::{self, Argument, Relation};
use ferrosql_dataset::{Access, Result, Table};

use crate::{FerroloadTable, Params, from_engine};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Request(request::Request);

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
        let value = value.ok_or_else(|| request::Request::unusable(function, arg))?;
        match name {
            Some(name) => named.push((name.to_lowercase(), value)),
            None => positional.push(value),
        }
    }
    Ok((positional, named))
}

impl Request {
    pub fn of_path(path: &str) -> Self {
        Self(request::Request::of_path(path))
    }

    pub fn of_options<'a>(path: &str, options: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        request::Request::of_options(path, options).map(Self)
    }

    /// `None` if the relation is none of the functions of datasets.
    pub fn of_relation(relation: &TableFactor, params: &Params) -> Result<Option<Self>> {
        let TableFactor::Table { name, args, .. } = relation else { return Ok(None) };
        let Some(name) = name.0.first().and_then(|part| part.as_ident()).filter(|_| name.0.len() == 1) else {
            return Ok(None);
        };
        let Some(args) = args else { return Ok(None) };
        let function = name.value.to_lowercase();
        if !request::Request::FUNCTIONS.contains(&function.as_str()) {
            return Ok(None);
        }
        let (positional, named) = arguments(&function, &args.args, params)?;
        request::Request::of_call(&function, &positional, named).map(|request| Some(Self(request)))
    }

    pub fn table(&self, access: &Access) -> Result<Option<Table>> {
        Ok(if let Relation::Table(table) = self.0.open(access)?.relation { Some(table) } else { None })
    }

    pub fn identity(&self) -> String {
        self.0.identity()
    }

    pub fn pinned_to(&self, root: &str, version: u64) -> Self {
        Self(self.0.pinned_to(root, version))
    }

    pub fn open(&self, access: &Access) -> Result<Opened> {
        let answer = self.0.open(access)?;
        let provider: Arc<dyn TableProvider> = match answer.relation {
            Relation::Table(table) => Arc::new(FerroloadTable::new(table).with_latest(answer.latest.map(Self))),
            Relation::Listing(rows) => {
                Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).map_err(from_engine)?)
            }
        };
        let found_at = answer.pinned.pin().map(|(root, version)| (root.to_owned(), version)).expect("it is pinned");
        Ok(Opened {
            provider,
            identity: answer.pinned.identity(),
            short_name: answer.short_name,
            found_at,
            warnings: Vec::new(),
        })
    }
}
