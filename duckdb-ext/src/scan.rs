//! The tables that queries are scanning. SQL names each by a number, its handle.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use ferrosql_dataset::request::{Relation, Request};
use ferrosql_dataset::{Error, PerProcess, Result, StoredTable, Table};
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::Xxh3;

use crate::settings::{Sandbox, Settings};
use crate::survey::Survey;

const OPEN_SCANS: usize = 64;
/// With the stable API a scan is looked up for every batch, which is too often to look at its files.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// DuckDB does not say when a plan is gone. So a few scans stay open, and any other is opened again from its recipe.
static OPEN: PerProcess<Cache<(i64, Sandbox), Arc<Scan>>> = PerProcess::new(|| Cache::new(OPEN_SCANS));
static RECIPES: Mutex<BTreeMap<i64, Recipe>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Hash)]
struct Recipe {
    request: Request,
    batch_bytes: u64,
    batch_rows: Option<NonZeroU64>,
}

#[derive(Debug)]
pub struct Scan {
    pub handle: i64,
    pub table: Table,
    pub stored: StoredTable,
    pub survey: Arc<Survey>,
    checked: Mutex<Instant>,
}

impl Scan {
    /// `request` is pinned, and `table` is its answer.
    pub fn begin(
        request: Request,
        table: Table,
        batch_rows: Option<NonZeroU64>,
        settings: &Settings,
    ) -> Result<Arc<Self>> {
        let recipe = Recipe { request, batch_bytes: settings.batch_bytes(), batch_rows };
        let scan = Self::open(&recipe, table, &settings.sandbox)?;
        RECIPES.lock().unwrap_or_else(PoisonError::into_inner).insert(scan.handle, recipe);
        Ok(scan)
    }

    pub fn find(handle: i64, settings: &Settings) -> Result<Arc<Self>> {
        if let Some(scan) = OPEN.get().get(&(handle, settings.sandbox.clone())) {
            return scan.check_unchanged().map(|()| scan);
        }
        let recipe = RECIPES.lock().unwrap_or_else(PoisonError::into_inner).get(&handle).cloned();
        let recipe = recipe.ok_or_else(|| Error::argument(format_args!("no table has the handle {handle}")))?;
        let Relation::Table(table) = recipe.request.open(&settings.access())?.relation else {
            unreachable!("a listing is never scanned")
        };
        let scan = Self::open(&recipe, table, &settings.sandbox)?;
        if scan.handle != handle {
            let root = scan.table.dataset().root();
            return Err(Error::corrupt(format_args!("dataset {root} has changed since the query was planned")));
        }
        Ok(scan)
    }

    fn open(recipe: &Recipe, table: Table, sandbox: &Sandbox) -> Result<Arc<Self>> {
        let stored = table.stored()?;
        let mut hasher = Xxh3::new();
        (recipe, stored.fingerprint).hash(&mut hasher);
        let key = ((hasher.finish() >> 1) as i64, sandbox.clone());
        let survey = match OPEN.get().get(&key) {
            Some(earlier) => Arc::clone(&earlier.survey),
            None => Arc::new(Survey::of(&table, &stored, recipe.batch_bytes, recipe.batch_rows)),
        };
        let scan = Arc::new(Self { handle: key.0, table, stored, survey, checked: Mutex::new(Instant::now()) });
        OPEN.get().insert(key, Arc::clone(&scan));
        Ok(scan)
    }

    /// ferroload rewrites parts in place, and a plan that has waited must not pair their new rows with our old ones.
    fn check_unchanged(&self) -> Result<()> {
        let mut checked = self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        if checked.elapsed() > CHECK_INTERVAL {
            self.table.check_parts_unchanged()?;
            *checked = Instant::now();
        }
        Ok(())
    }

    pub fn is_sliced(&self) -> bool {
        self.survey.slices.iter().any(|slice| slice.ids.start != slice.first_id_of_file)
    }
}
