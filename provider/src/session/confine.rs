//! A session for SQL that is not trusted: it can query one table, and do nothing else.
//!
//! Syntax, functions and plan each pass only what is known to be harmless, so whatever sessions learn to read or write
//! stays out of reach until it is listed here.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SessionState, SessionStateDefaults as Defaults};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ObjectName, TableFactor, Visit, Visitor};
use ferrosql_dataset::blob::is_reference;
use ferrosql_dataset::{Access, Credentials, Error, ErrorKind, Fence, Location, StorageOptions};
use ferrosql_media::functions::FUNCTIONS;

use super::Session;
use crate::error::to_engine;
use crate::{Query, scalar_functions};

/// Beyond DataFusion's own functions and those on media.
const PURE_FUNCTIONS: &[&str] = &["octet_length"];

pub(super) struct Confinement {
    name: String,
    table: Arc<dyn TableProvider>,
}

/// The rules for functions, some of which take a reference and read where it points.
#[derive(Debug)]
struct Nowhere;

impl Fence for Nowhere {
    fn admit(&self, _: &Location) -> ferrosql_dataset::Result<()> {
        Err(no_references())
    }
}

impl Credentials for Nowhere {
    fn options_for(&self, _: &str) -> ferrosql_dataset::Result<StorageOptions> {
        Err(no_references())
    }
}

impl Session {
    /// From now on the session runs only queries, on the table that `rows` reads, which it calls `name`.
    pub fn confine(&self, name: &str, rows: &Query) -> ferrosql_dataset::Result<()> {
        self.register(name, rows)?;
        let nowhere = Access::default().within(Arc::new(Nowhere)).with_credentials(Arc::new(Nowhere));
        scalar_functions(&nowhere).into_iter().for_each(|function| self.context.register_udf(function));
        self.forget_unknown_functions();
        let confinement = Confinement { name: name.to_lowercase(), table: rows.table()? };
        self.context.state_ref().write().config_mut().set_extension(Arc::new(confinement));
        Ok(())
    }

    fn forget_unknown_functions(&self) {
        let ours = FUNCTIONS.iter().map(|function| function.name).chain(PURE_FUNCTIONS.iter().copied());
        let mut known: HashSet<String> = ours.map(str::to_owned).collect();
        known.extend(Defaults::default_scalar_functions().iter().map(|function| function.name().to_owned()));
        known.extend(Defaults::default_higher_order_functions().iter().map(|function| function.name().to_owned()));
        known.extend(Defaults::default_aggregate_functions().iter().map(|function| function.name().to_owned()));
        known.extend(Defaults::default_window_functions().iter().map(|function| function.name().to_owned()));
        let state = self.context.state();
        let names = (state.scalar_functions().values().map(|function| function.name()))
            .chain(state.higher_order_functions().values().map(|function| function.name()))
            .chain(state.aggregate_functions().values().map(|function| function.name()))
            .chain(state.window_functions().values().map(|function| function.name()));
        for name in names.filter(|name| !known.contains(*name)) {
            self.context.deregister_udf(name);
            self.context.deregister_higher_order_function(name);
            self.context.deregister_udaf(name);
            self.context.deregister_udwf(name);
        }
        state.table_functions().keys().for_each(|name| self.context.deregister_udtf(name));
    }
}

fn refusal(message: impl std::fmt::Display) -> DataFusionError {
    to_engine(Error::new(ErrorKind::Access, message))
}

fn no_references() -> Error {
    Error::new(ErrorKind::Access, "a blob reference cannot be read here")
}

fn not_a_query() -> DataFusionError {
    refusal("only a query can run here, such as SELECT or WITH")
}

impl Confinement {
    pub fn of(state: &SessionState) -> Option<Arc<Self>> {
        state.config().get_extension()
    }

    /// Comes before planning, which already opens what a statement names.
    pub fn check_syntax(&self, statement: &Statement) -> Result<()> {
        let Statement::Statement(statement) = statement else { return Err(not_a_query()) };
        let mut syntax = Syntax { confinement: self, defined: HashSet::new() };
        statement.visit(&mut syntax).break_value().map_or(Ok(()), Err)
    }

    /// Comes before optimising, which already evaluates constants.
    pub fn check_plan(&self, plan: &LogicalPlan) -> Result<()> {
        use LogicalPlan::*;
        if plan.schema().fields().iter().any(|field| is_reference(field.data_type())) {
            return Err(to_engine(no_references()));
        }
        let check = |node: &LogicalPlan| match node {
            TableScan(scan) => match source_as_provider(&scan.source)? {
                table if Arc::ptr_eq(&table, &self.table) || table.is::<CteWorkTable>() => Ok(()),
                _ => Err(self.other_table(&scan.table_name)),
            },
            Projection(_) | Filter(_) | Window(_) | Aggregate(_) | Sort(_) | Join(_) | Union(_) | Limit(_) => Ok(()),
            Distinct(_) | Unnest(_) | Values(_) | EmptyRelation(_) => Ok(()),
            Subquery(_) | SubqueryAlias(_) | RecursiveQuery(_) => Ok(()),
            _ => Err(not_a_query()),
        };
        plan.apply_with_subqueries(|node| check(node).map(|()| TreeNodeRecursion::Continue)).map(drop)
    }

    fn other_table(&self, table: impl std::fmt::Display) -> DataFusionError {
        refusal(format_args!("{table} cannot be read here: the only table is {}", self.name))
    }
}

struct Syntax<'a> {
    confinement: &'a Confinement,
    /// The names that a `WITH` has given so far.
    defined: HashSet<String>,
}

impl Syntax<'_> {
    /// Even a `WITH` may give only a word, because outside its scope anything else could be taken for a path.
    fn knows(&self, name: &ObjectName) -> bool {
        let [part] = &name.0[..] else { return false };
        part.as_ident().is_some_and(|ident| {
            let word = ident.value.to_lowercase();
            matches!(ident.quote_style, None | Some('"'))
                && word.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
                && (word == self.confinement.name || self.defined.contains(&word))
        })
    }
}

impl Visitor for Syntax<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &ast::Statement) -> ControlFlow<Self::Break> {
        match statement {
            ast::Statement::Query(_) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(not_a_query()),
        }
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Self::Break> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.defined.extend(tables.map(|table| table.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, relation: &TableFactor) -> ControlFlow<Self::Break> {
        match relation {
            TableFactor::Table { name, args: None, .. } if self.knows(name) => ControlFlow::Continue(()),
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } | TableFactor::UNNEST { .. } => {
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Break(self.confinement.other_table(relation)),
        }
    }
}
