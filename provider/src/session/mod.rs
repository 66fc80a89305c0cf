//! Our own DataFusion context: DuckDB's habits, and results in a stable order.

mod confine;
mod dialect;
mod effect;
mod names;
mod nesting;
mod overflow;
mod partitions;
mod statement;
mod syntax;
mod ties;
mod yields;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::TableReference;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use ferrosql_dataset::{Access, Result, StorageOptions, runtime};
use parking_lot::Mutex;

pub use self::effect::Effect;
pub use self::nesting::as_subquery;
use crate::interrupt::{Interrupt, interruptibly};
use crate::plans::count_batch;
use crate::query::{Scanned, stream_table, table_scan};
use crate::relations::{Named, Params, Pin, Pins};
use crate::write::Destination;
use crate::{Query, export, from_engine};

#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// By default, the cores that the process may use.
    pub threads: Option<usize>,
    /// For sorts, joins and groups. Those that can, spill to disk beyond it.
    pub memory_limit: Option<usize>,
    pub allow_roots: Vec<String>,
    pub storage: StorageOptions,
    pub interrupt: Interrupt,
}

/// A statement's result, with what it takes to plan the statement again.
pub struct Planned {
    pub query: Query,
    pub pins: Vec<Pin>,
    pub effect: Effect,
    /// What was read, but perhaps not as its author meant. The user must be shown these.
    pub warnings: Vec<String>,
}

pub struct Session {
    context: SessionContext,
    access: Access,
    /// Replacing a table takes two steps.
    registering: Mutex<()>,
    pub(crate) interrupt: Interrupt,
}

impl Session {
    pub fn new(options: SessionOptions) -> Result<Self> {
        let mut config = SessionConfig::new()
            .with_target_partitions(options.threads.unwrap_or_else(runtime::cores))
            .with_information_schema(true);
        dialect::configure(config.options_mut());
        partitions::configure(config.options_mut());
        export::configure(config.options_mut());
        let mut environment = RuntimeEnvBuilder::new();
        if let Some(limit) = options.memory_limit {
            environment = environment.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
            let reserved = &mut config.options_mut().execution.sort_spill_reservation_bytes;
            *reserved = (*reserved).min(limit / 8);
        }
        let builder = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(environment.build_arc().map_err(from_engine)?)
            .with_default_features()
            .with_physical_optimizer_rules(partitions::rules())
            .with_physical_optimizer_rule(Arc::new(yields::YieldAfterJoins));
        let access = Access::new(&options.allow_roots)?.with_storage(options.storage);
        let context = SessionContext::new_with_state(crate::install(dialect::install(builder), &access).build());
        context.add_analyzer_rule(Arc::new(ties::BreakTies));
        context.add_analyzer_rule(Arc::new(overflow::CheckOverflow));
        Ok(Self { context, access, registering: Mutex::default(), interrupt: options.interrupt })
    }

    /// Plans a query, which runs when its rows are asked for. A statement that changes something runs at once.
    pub fn sql(&self, text: &str, params: Params) -> Result<Query> {
        Ok(self.plan(text, params, Vec::new())?.query)
    }

    /// As [`Self::sql`], on the folders and versions that `pins` gives for the datasets that it knows.
    pub fn plan(&self, text: &str, params: Params, pins: Vec<Pin>) -> Result<Planned> {
        let pins = Arc::new(Pins::new(pins));
        let planned = statement::plan(self.context.state(), self.access.clone(), text, params, Arc::clone(&pins));
        let (mut plan, destination) = interruptibly(self.interrupt, planned)?;
        if let Some(destination) = destination {
            let warnings = pins.warnings();
            let (effect, pins) = (destination.table_name().map_or(Effect::Other, Effect::Inserts), Pins::default());
            return Ok(Planned { query: self.write(destination, plan, &pins)?, pins: pins.found(), effect, warnings });
        }
        pins.cover_external_table(&mut plan, &self.access)?;
        let effect = Effect::of(&plan, |name| self.context.table_exist(TableReference::bare(name)).unwrap_or(false));
        Ok(Planned { query: self.start(plan)?, pins: pins.found(), effect, warnings: pins.warnings() })
    }

    fn start(&self, plan: LogicalPlan) -> Result<Query> {
        match plan {
            LogicalPlan::Ddl(_) | LogicalPlan::Statement(_) => self
                .query(interruptibly(self.interrupt, self.context.execute_logical_plan(plan))?.into_unoptimized_plan()),
            LogicalPlan::Copy(copy)
                if let Some(file) = export::File::of(&copy, &self.context.state(), &self.access)? =>
            {
                let count = file.write(self.query(Arc::unwrap_or_clone(copy.input))?.batches()?)?;
                self.read_batches(count.schema(), vec![count])
            }
            LogicalPlan::Dml(_) | LogicalPlan::Copy(_) => {
                let outcome = self.query(plan)?.batches()?;
                let schema = outcome.schema();
                self.read_batches(schema, outcome.collect::<Result<_>>()?)
            }
            _ => self.query(plan),
        }
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    fn query(&self, plan: LogicalPlan) -> Result<Query> {
        Query::new(Arc::new(self.context.state()), plan, self.interrupt)
    }

    pub(crate) fn read_table(&self, kind: &str, table: Arc<dyn TableProvider>) -> Result<Query> {
        self.query(table_scan(kind, table)?)
    }

    /// The same as `FROM 'path'`.
    pub fn read_dataset(&self, path: &str) -> Result<Planned> {
        let pins = Pins::default();
        Ok(Planned {
            query: self.read_table("dataset", pins.open(&Named::of_path(path), &self.access)?.provider)?,
            pins: pins.found(),
            effect: Effect::Reads,
            warnings: pins.warnings(),
        })
    }

    /// Gives the number of rows, as a query. The table that was inserted into moves on to the new version.
    fn write(&self, destination: Destination, plan: LogicalPlan, pins: &Pins) -> Result<Query> {
        let count = count_batch(destination.write(&self.query(plan)?)?);
        if let Some((name, request)) = destination.table {
            let latest = pins.open(&Named::Dataset(request), &self.access)?;
            self.register(&name, &self.read_table("dataset", latest.provider)?)?;
        }
        self.read_batches(count.schema(), vec![count])
    }

    pub fn read_batches(&self, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Query> {
        self.read_table("memory", Arc::new(MemTable::try_new(schema, vec![batches]).map_err(from_engine)?))
    }

    pub fn read_scanned(&self, table: Scanned) -> Result<Query> {
        self.read_table(&table.kind.clone(), Arc::new(table))
    }

    /// A query that draws on `reader` as it runs, and so can run once.
    pub fn read_stream(&self, reader: Box<dyn RecordBatchReader + Send>) -> Result<Query> {
        self.read_table("stream", stream_table(reader).map_err(from_engine)?)
    }

    /// Gives `query` a name for later statements, in place of any table of that name.
    pub fn register(&self, name: &str, query: &Query) -> Result<()> {
        let _turn = self.registering.lock();
        for known in
            names::table_names(&self.context.state()).iter().filter(|known| known.to_lowercase() == name.to_lowercase())
        {
            self.context.deregister_table(TableReference::bare(known.as_str())).map_err(from_engine)?;
        }
        self.context.register_table(TableReference::bare(name), query.as_view()).map(drop).map_err(from_engine)
    }
}
