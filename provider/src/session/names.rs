//! Names that ignore case. DataFusion compares them exactly, so each is given one spelling before it is planned.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::SchemaProvider;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// By lower-case name, the spellings that the statement's tables use.
#[derive(Default)]
pub(super) struct Spellings(HashMap<String, Vec<String>>);

fn default_schema(state: &SessionState) -> Option<Arc<dyn SchemaProvider>> {
    let names = &state.config_options().catalog;
    state.catalog_list().catalog(&names.default_catalog)?.schema(&names.default_schema)
}

pub(super) fn table_names(state: &SessionState) -> Vec<String> {
    default_schema(state).map_or_else(Vec::new, |schema| schema.table_names())
}

impl Spellings {
    fn add(&mut self, name: &str) {
        self.0.entry(name.to_lowercase()).or_default().push(name.to_owned());
    }

    fn add_field(&mut self, field: &Field) {
        self.add(field.name());
        self.add_members(field.data_type());
    }

    fn add_members(&mut self, data_type: &DataType) {
        match data_type {
            DataType::Struct(members) => members.iter().for_each(|member| self.add_field(member)),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                self.add_members(item.data_type());
            }
            _ => {}
        }
    }

    pub fn add_table(&mut self, name: &str, schema: &Schema) {
        schema.fields().iter().for_each(|field| self.add_field(field));
        self.add(name);
    }

    /// Adds the registered tables whose names occur among `tokens`.
    pub async fn add_registered(&mut self, state: &SessionState, tokens: &[TokenWithSpan]) -> Result<()> {
        let Some(schema) = default_schema(state) else { return Ok(()) };
        let word = |token: &TokenWithSpan| {
            if let Token::Word(word) = &token.token { Some(word.value.to_lowercase()) } else { None }
        };
        let words: HashSet<String> = tokens.iter().filter_map(word).collect();
        for name in schema.table_names().iter().filter(|name| words.contains(&name.to_lowercase())) {
            if let Some(table) = schema.table(name).await? {
                self.add_table(name, &table.schema());
            }
        }
        Ok(())
    }

    /// Spells each word as its table does, or else as it first appears. Where tables disagree, an exact match stays.
    pub fn unify(mut self, tokens: &mut [TokenWithSpan]) {
        for token in tokens {
            if let Token::Word(word) = &mut token.token {
                let known = self.0.entry(word.value.to_lowercase()).or_insert_with(|| vec![word.value.clone()]);
                if !known.contains(&word.value) {
                    word.value.clone_from(&known[0]);
                }
            }
        }
    }
}

/// Gives the result's columns their aliases as they were written, which `unify` may have respelled.
pub(super) fn restore_aliases(plan: LogicalPlan, as_written: &Statement) -> Result<LogicalPlan> {
    let Statement::Statement(statement) = as_written else { return Ok(plan) };
    let ast::Statement::Query(query) = statement.as_ref() else { return Ok(plan) };
    let mut body = query.body.as_ref();
    let items = loop {
        body = match body {
            SetExpr::Select(select) => break &select.projection,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return Ok(plan),
        };
    };
    let aliases: Vec<&String> = items
        .iter()
        .filter_map(|item| if let SelectItem::ExprWithAlias { alias, .. } = item { Some(&alias.value) } else { None })
        .collect();
    let respelled = |name: &String| {
        aliases.iter().find(|alias| alias.to_lowercase() == name.to_lowercase()).filter(|_| !aliases.contains(&name))
    };
    let columns = plan.schema().columns();
    if !columns.iter().any(|column| respelled(&column.name).is_some()) {
        return Ok(plan);
    }
    let exprs = columns.into_iter().map(|column| match respelled(&column.name) {
        Some(alias) => Expr::Column(column).alias(*alias),
        None => Expr::Column(column),
    });
    LogicalPlanBuilder::from(plan).project(exprs)?.build()
}
