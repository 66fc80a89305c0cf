//! The SQL that names a dataset or files: `FROM 'path'`, the table functions and `CREATE EXTERNAL TABLE`.

mod named;
mod pins;
mod request;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{CreateExternalTable, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::TableFactor;
use ferrosql_dataset::Access;
use parking_lot::Mutex;

pub(crate) use self::named::Named;
pub use self::pins::Pin;
pub(crate) use self::pins::Pins;
pub(crate) use self::request::Opened;
pub use self::request::Params;
use crate::error::to_engine;

#[derive(Debug)]
pub(crate) struct Relations {
    access: Access,
    params: Params,
    /// Within one statement, each mention of a table gets the same version of it.
    opened: Option<Mutex<HashMap<Named, Opened>>>,
    pins: Arc<Pins>,
}

impl Relations {
    pub fn new(access: Access) -> Self {
        Self { access, params: Params::default(), opened: None, pins: Arc::default() }
    }

    pub fn for_statement(access: Access, params: Params, pins: Arc<Pins>) -> Self {
        Self { access, params, opened: Some(Mutex::default()), pins }
    }

    /// `None` if the relation is not one of ours.
    pub fn open(&self, relation: &TableFactor) -> Result<Option<Opened>> {
        let Some(request) = Named::of_relation(relation, &self.params).map_err(to_engine)? else { return Ok(None) };
        let Some(opened) = &self.opened else { return request.open(&self.access).map(Some).map_err(to_engine) };
        if let Some(known) = opened.lock().get(&request) {
            return Ok(Some(known.clone()));
        }
        let table = self.pins.open(&request, &self.access).map_err(to_engine)?;
        opened.lock().insert(request, table.clone());
        Ok(Some(table))
    }
}

impl RelationPlanner for Relations {
    fn plan_relation(&self, relation: TableFactor, _: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        let (Some(table), TableFactor::Table { alias, .. }) = (self.open(&relation)?, &relation) else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let mut plan =
            LogicalPlanBuilder::scan(TableReference::bare(table.identity), provider_as_source(table.provider), None)?;
        if alias.is_none() {
            plan = plan.alias(TableReference::bare(table.short_name))?;
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan.build()?, alias.clone()))))
    }
}

/// Serves `STORED AS ferroload`, with the options of `read_ferroload`.
#[derive(Debug)]
pub struct Factory(pub Access);

#[async_trait]
impl TableProviderFactory for Factory {
    async fn create(&self, _: &dyn Session, command: &CreateExternalTable) -> Result<Arc<dyn TableProvider>> {
        let ([path], true) = (&command.locations[..], command.schema.fields().is_empty()) else {
            return plan_err!("a ferroload table takes one LOCATION and no column list: its columns are the dataset's");
        };
        let opened =
            request::of_external_table(path, command).and_then(|request| Opened::of_dataset(&request, &self.0));
        Ok(opened.map_err(to_engine)?.provider)
    }
}
