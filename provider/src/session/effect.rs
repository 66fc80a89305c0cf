use datafusion::logical_expr::{DdlStatement, LogicalPlan};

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
        let creates =
            |name: &str, yields: bool| if yields && exists(name) { Self::Other } else { Self::Creates(name.into()) };
        match plan {
            LogicalPlan::Ddl(CreateView(view)) => creates(view.name.table(), false),
            LogicalPlan::Ddl(CreateMemoryTable(table)) => creates(table.name.table(), table.if_not_exists),
            LogicalPlan::Ddl(CreateExternalTable(table)) => creates(table.name.table(), table.if_not_exists),
            LogicalPlan::Ddl(DropTable(table)) => Self::Alters(table.name.table().into()),
            LogicalPlan::Ddl(DropView(view)) => Self::Alters(view.name.table().into()),
            LogicalPlan::Dml(change) => Self::Alters(change.table_name.table().into()),
            LogicalPlan::Statement(_) => Self::Configures,
            LogicalPlan::Ddl(_) | LogicalPlan::Copy(_) => Self::Other,
            _ => Self::Reads,
        }
    }
}
