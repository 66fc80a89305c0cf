use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, TableFactor, Value};
use ferrosql_dataset::{Access, Dataset, Error, ErrorKind, Location, Result, Table, Version};

use crate::{FerroloadTable, Params, from_engine};

/// A table that SQL has asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    path: String,
    view: View,
    version: Version,
    layers: Option<Vec<String>>,
    refs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum View {
    Joined,
    Layer(String),
    Layers,
    Versions,
}

#[derive(Clone, Debug)]
pub(crate) struct Opened {
    pub provider: Arc<dyn TableProvider>,
    /// The optimiser takes scans of one name for the same rows, so this tells every table apart.
    pub identity: String,
    /// What qualifies its columns where the query gives no alias.
    pub short_name: String,
}

#[derive(Debug)]
enum Argument {
    Text(String),
    Number(u64),
    Flag(bool),
    List(Vec<String>),
}

fn misuse(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Query, message)
}

impl Argument {
    fn of_sql(expr: &Expr, params: &Params) -> Option<Self> {
        match expr {
            Expr::Array(array) => {
                let text = |item| if let Self::Text(text) = Self::of_sql(item, params)? { Some(text) } else { None };
                array.elem.iter().map(text).collect::<Option<_>>().map(Self::List)
            }
            Expr::Value(value) => match &value.value {
                Value::SingleQuotedString(text) => Some(Self::Text(text.clone())),
                Value::Number(digits, _) => digits.parse().ok().map(Self::Number),
                Value::Boolean(flag) => Some(Self::Flag(*flag)),
                Value::Placeholder(name) => Self::of_param(params.get(name.get(1..)?)?),
                _ => None,
            },
            _ => None,
        }
    }

    fn of_param(value: &ScalarValue) -> Option<Self> {
        match value {
            ScalarValue::Boolean(flag) => flag.map(Self::Flag),
            ScalarValue::Int64(number) => u64::try_from((*number)?).ok().map(Self::Number),
            ScalarValue::List(list) => {
                let items = cast(&list.value(0), &DataType::Utf8).ok()?;
                items
                    .as_string::<i32>()
                    .iter()
                    .map(|item| item.map(str::to_owned))
                    .collect::<Option<_>>()
                    .map(Self::List)
            }
            other => other.try_as_str()?.map(|text| Self::Text(text.to_owned())),
        }
    }
}

impl Request {
    pub fn of_path(path: &str) -> Self {
        Self { path: path.to_owned(), view: View::Joined, version: Version::Head, layers: None, refs: false }
    }

    /// `None` if the relation is neither a quoted path nor one of our functions.
    pub fn of_relation(relation: &TableFactor, params: &Params) -> Result<Option<Self>> {
        let TableFactor::Table { name, args, .. } = relation else { return Ok(None) };
        let Some(name) = name.0.first().and_then(|part| part.as_ident()).filter(|_| name.0.len() == 1) else {
            return Ok(None);
        };
        let Some(args) = args else { return Ok((name.quote_style == Some('\'')).then(|| Self::of_path(&name.value))) };
        let function = name.value.to_lowercase();
        let usage = match function.as_str() {
            "read_ferroload" | "ferroload_layers" | "ferroload_versions" => "a path",
            "ferroload_layer" => "a path and a layer's name",
            _ => return Ok(None),
        };
        let (mut positional, mut named) = (Vec::new(), Vec::new());
        for arg in &args.args {
            let (name, value) = match arg {
                FunctionArg::Named { name, arg, .. } => (Some(name.value.clone()), arg),
                FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
                FunctionArg::Unnamed(arg) => (None, arg),
            };
            let value = if let FunctionArgExpr::Expr(expr) = value { Argument::of_sql(expr, params) } else { None };
            let value =
                value.ok_or_else(|| misuse(format_args!("{function}: {arg} is not a constant that it can take")))?;
            match name {
                Some(name) => named.push((name.to_lowercase(), value)),
                None => positional.push(value),
            }
        }
        let (path, view) = match (function.as_str(), &positional[..]) {
            ("read_ferroload", [Argument::Text(path)]) => (path, View::Joined),
            ("ferroload_layers", [Argument::Text(path)]) => (path, View::Layers),
            ("ferroload_versions", [Argument::Text(path)]) => (path, View::Versions),
            ("ferroload_layer", [Argument::Text(path), Argument::Text(layer)]) => (path, View::Layer(layer.clone())),
            _ => return Err(misuse(format_args!("{function} takes {usage}, and then options such as version => 2"))),
        };
        let request = Self { view, ..Self::of_path(path) };
        let request = named.into_iter().try_fold(request, |request, (name, value)| request.with(&name, value));
        request.map(Some).map_err(|error| error.at(function))
    }

    /// From the options of `CREATE EXTERNAL TABLE`, which are all text.
    pub fn of_options<'a>(path: &str, mut options: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        options.try_fold(Self::of_path(path), |request, (name, text)| {
            let value = match (name, text.parse(), text.to_lowercase().parse()) {
                ("layers", ..) => Argument::List(
                    text.split(',').map(str::trim).filter(|layer| !layer.is_empty()).map(str::to_owned).collect(),
                ),
                ("version", Ok(number), _) => Argument::Number(number),
                ("refs", _, Ok(flag)) => Argument::Flag(flag),
                _ => Argument::Text(text.to_owned()),
            };
            request.with(name, value)
        })
    }

    fn with(mut self, option: &str, value: Argument) -> Result<Self> {
        match (option, value, &self.view) {
            ("version", Argument::Number(number), _) => self.version = Version::Number(number),
            ("version", Argument::Text(tag), _) => self.version = Version::Tag(tag),
            ("version", ..) => return Err(misuse("version takes a number or a tag")),
            ("layers", Argument::List(names), View::Joined) => self.layers = Some(names),
            ("layers", _, View::Joined) => return Err(misuse("layers takes a list of names, such as ['captions']")),
            ("refs", Argument::Flag(refs), View::Joined | View::Layer(_)) => self.refs = refs,
            ("refs", _, View::Joined | View::Layer(_)) => return Err(misuse("refs takes true or false")),
            (_, _, View::Joined) => {
                return Err(misuse(format_args!("'{option}' is none of its options: version, layers, refs")));
            }
            _ => return Err(misuse(format_args!("it has no option '{option}'"))),
        }
        Ok(self)
    }

    pub fn open(&self, access: &Access) -> Result<Opened> {
        let root = Location::parse(&self.path)?;
        let dataset = Dataset::open(&root, &self.version, access)?;
        let mut identity = format!("{root}@{}", dataset.version());
        if *self != (Self { version: self.version.clone(), ..Self::of_path(&self.path) }) {
            identity += &format!("{:?}", (&self.view, &self.layers, self.refs));
        }
        let provide =
            |table: Table| Arc::new(FerroloadTable::new(if self.refs { table.with_references() } else { table }));
        let provider: Arc<dyn TableProvider> = match &self.view {
            View::Joined => provide(Table::new(dataset, self.layers.as_deref())?),
            View::Layer(name) => provide(Table::of_layer(dataset, name)?),
            View::Layers => in_memory(dataset.layer_listing()?)?,
            View::Versions => in_memory(dataset.version_listing()?)?,
        };
        let written_name = std::path::Path::new(&self.path).file_name().and_then(|name| name.to_str());
        let short_name = if let View::Layer(name) = &self.view { name } else { written_name.unwrap_or(root.name()) };
        Ok(Opened { provider, identity, short_name: short_name.to_owned() })
    }
}

fn in_memory(batch: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]]).map_err(from_engine)?))
}
