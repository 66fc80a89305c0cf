//! `COPY … STORED AS ferroload` and `INSERT INTO` in our session, where each is a query and a place for its rows.
//!
//! DataFusion's own plan for an insert would cast 1.5 into an integer column, and could not link.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, DFParser, Statement};
use datafusion::sql::sqlparser::ast::{self, Insert, SetExpr, TableObject, Value};
use ferrosql_dataset::request::Request;
use ferrosql_dataset::{Access, Mode, WriteOptions};

use super::copy::{FORMAT_NAME, NO_PARTITIONS};
use crate::error::to_engine;
use crate::relations::Opened;
use crate::{FerroloadTable, Query};

pub(crate) struct Destination {
    path: String,
    options: WriteOptions,
    /// The columns that an insert fills, by position.
    columns: Option<SchemaRef>,
    is_from_literals: bool,
    /// The table that an insert names, and how to open it again.
    pub table: Option<(String, Request)>,
}

fn query_statement(query: ast::Query) -> Statement {
    Statement::Statement(Box::new(ast::Statement::Query(Box::new(query))))
}

impl Destination {
    /// If `statement` writes to a dataset, this leaves only its query in it.
    pub async fn take_from(statement: &mut Statement, state: &SessionState, access: &Access) -> Result<Option<Self>> {
        let (statement, is_explained) = match statement {
            Statement::Explain(explain) => (explain.statement.as_mut(), true),
            other => (other, false),
        };
        let found = match statement {
            Statement::CopyTo(copy)
                if copy.stored_as.as_ref().is_some_and(|format| format.eq_ignore_ascii_case(FORMAT_NAME)) =>
            {
                Some(Self::of_copy(copy)?)
            }
            Statement::Statement(inner) if let ast::Statement::Insert(insert) = inner.as_ref() => {
                Self::of_insert(insert, state, access).await?
            }
            Statement::Statement(inner)
                if matches!(**inner, ast::Statement::Delete(_) | ast::Statement::Update(_))
                    && ["DELETE FROM '", "UPDATE '"].iter().any(|start| inner.to_string().starts_with(start)) =>
            {
                return plan_err!(
                    "a dataset's rows are deleted by fs.delete, and changed by a write with the mode 'update'"
                );
            }
            _ => None,
        };
        Ok(found.and_then(|(destination, query)| {
            *statement = query;
            (!is_explained).then_some(destination)
        }))
    }

    fn of_copy(copy: &CopyToStatement) -> Result<(Self, Statement)> {
        if !copy.partitioned_by.is_empty() {
            return plan_err!("{NO_PARTITIONS}");
        }
        let mut options = WriteOptions::default();
        for (name, value) in &copy.options {
            let text = if let Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) = value {
                text.clone()
            } else {
                value.to_string()
            };
            options.set(name.trim_start_matches("format."), &text).map_err(to_engine)?;
        }
        let query = match &copy.source {
            CopyToSource::Query(query) => query_statement(query.as_ref().clone()),
            CopyToSource::Relation(name) => {
                DFParser::parse_sql(&format!("SELECT * FROM {name}"))?.remove(0).expect("it is one statement")
            }
        };
        Ok((Self { path: copy.target.clone(), options, columns: None, is_from_literals: false, table: None }, query))
    }

    async fn of_insert(insert: &Insert, state: &SessionState, access: &Access) -> Result<Option<(Self, Statement)>> {
        let (TableObject::TableName(name), Some(source)) = (&insert.table, &insert.source) else { return Ok(None) };
        let [Some(name)] = name.0.iter().map(|part| part.as_ident()).collect::<Vec<_>>()[..] else { return Ok(None) };
        let is_path = name.quote_style == Some('\'');
        let provider = if is_path {
            Some(Opened::of_dataset(&Request::of_path(&name.value), access).map_err(to_engine)?.provider)
        } else {
            state.schema_for_ref(TableReference::bare(name.value.as_str()))?.table(&name.value).await?.map(under_view)
        };
        let Some(table) = provider.as_ref().and_then(|provider| provider.downcast_ref::<FerroloadTable>()) else {
            return Ok(None);
        };
        if insert.on.is_some()
            || insert.or.is_some()
            || insert.returning.is_some()
            || insert.replace_into
            || insert.ignore
        {
            return plan_err!("an insert into a dataset only adds rows; to change rows, write with mode 'update'");
        }
        let (latest, schema) = (table.latest()?.clone(), table.schema());
        let position = |column: &ast::ObjectName| {
            let given = column.0.last().and_then(|part| part.as_ident()).map_or("", |ident| &ident.value);
            let namesake =
                || schema.fields().iter().position(|field| field.name().to_lowercase() == given.to_lowercase());
            schema.index_of(given).ok().or_else(namesake).map_or_else(|| plan_err!("{name} has no column {column}"), Ok)
        };
        let listed = insert.columns.iter().map(position).collect::<Result<Vec<_>>>()?;
        let destination = Self {
            path: table.current().dataset().root().to_string(),
            options: WriteOptions {
                mode: if insert.overwrite { Mode::Overwrite } else { Mode::Append },
                ..WriteOptions::default()
            },
            columns: Some(if listed.is_empty() { schema } else { Arc::new(schema.project(&listed)?) }),
            is_from_literals: matches!(*source.body, SetExpr::Values(_)),
            table: (!is_path).then(|| (name.value.clone(), latest)),
        };
        Ok(Some((destination, query_statement(source.as_ref().clone()))))
    }

    /// Gives an insert's rows the names of the columns that they fill.
    pub fn name_columns(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let Some(schema) = &self.columns else { return Ok(plan) };
        let (given, names) =
            (plan.schema().columns(), schema.fields().iter().map(|field| field.name()).collect::<Vec<_>>());
        if given.len() != names.len() {
            return plan_err!(
                "the insert gives {} columns for {names:?}; name those that it fills after the table",
                given.len()
            );
        }
        let name = |(column, field): (_, &FieldRef)| {
            // SQL has no literal for a date or a float32, so these take the column's type. The writer checks the others.
            let (data_type, value) = (field.data_type(), Expr::Column(column));
            let is_approximate =
                is_floats(data_type) || (data_type.is_temporal() && value.get_type(plan.schema())?.is_string());
            let value =
                if self.is_from_literals && is_approximate { value.cast_to(data_type, plan.schema())? } else { value };
            Ok(value.alias(field.name()))
        };
        let exprs = given.into_iter().zip(schema.fields()).map(name).collect::<Result<Vec<_>>>()?;
        LogicalPlanBuilder::from(plan).project(exprs)?.build()
    }

    pub fn table_name(&self) -> Option<String> {
        self.table.as_ref().map(|(name, _)| name.clone())
    }

    /// Gives the number of rows.
    pub fn write(&self, query: &Query) -> ferrosql_dataset::Result<u64> {
        Ok(query.write(&self.path, WriteOptions { access: query.access(), ..self.options.clone() })?.rows)
    }
}

fn is_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            is_floats(item.data_type())
        }
        other => other.is_floating(),
    }
}

/// A registered path is a view of nothing but its scan.
fn under_view(table: Arc<dyn TableProvider>) -> Arc<dyn TableProvider> {
    let scanned = match table.get_logical_plan().as_deref() {
        Some(LogicalPlan::TableScan(scan)) => source_as_provider(&scan.source).ok(),
        _ => None,
    };
    scanned.unwrap_or(table)
}
