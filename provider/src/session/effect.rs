use datafusion::common::TableReference;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, Statement};

/// What a statement does, for those who would plan it, or the queries after it, again elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    #[default]
    Reads,
    /// Running it again gives the same table or view of this name.
    Creates(String),
    /// Moves the dataset of this name on to a new version, which the statement's one pin gives.
    Inserts(String),
    /// Drops or writes to any other table of this name.
    Alters(String),
    /// Changes how later statements are planned.
    Configures,
    Other,
}

impl Effect {
    pub(super) fn of(plan: &LogicalPlan, exists: impl Fn(&str) -> bool) -> Self {
        use DdlStatement::*;
        // A table in another schema is not the one that its bare name means.
        let on = |table: &TableReference, effect: fn(String) -> Self| match table.schema() {
            None | Some("public") => effect(table.table().to_owned()),
            Some(_) => Self::Other,
        };
        let creates = |table: &TableReference, if_not_exists: bool| {
            if if_not_exists && exists(table.table()) { Self::Other } else { on(table, Self::Creates) }
        };
        match plan {
            LogicalPlan::Ddl(CreateView(view)) => creates(&view.name, false),
            LogicalPlan::Ddl(CreateMemoryTable(table)) => creates(&table.name, table.if_not_exists),
            LogicalPlan::Ddl(CreateExternalTable(table)) => creates(&table.name, table.if_not_exists),
            LogicalPlan::Ddl(DropTable(table)) => on(&table.name, Self::Alters),
            LogicalPlan::Ddl(DropView(view)) => on(&view.name, Self::Alters),
            LogicalPlan::Dml(change) => on(&change.table_name, Self::Alters),
            LogicalPlan::Statement(Statement::SetVariable(_) | Statement::ResetVariable(_)) => Self::Configures,
            LogicalPlan::Statement(_) | LogicalPlan::Ddl(_) | LogicalPlan::Copy(_) => Self::Other,
            _ => Self::Reads,
        }
    }
}
