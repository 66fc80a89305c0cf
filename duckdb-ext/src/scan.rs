//! The tables that queries are scanning. SQL names each by a number, its handle.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arrow::array::ArrayRef;
use ferrosql_dataset::request::{Relation, Request};
use ferrosql_dataset::{BlobReader, Error, PerProcess, Result, StoredTable, Table};
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::Xxh3;

use crate::sandbox::Sandbox;
use crate::settings::Settings;
use crate::stores::ReadAhead;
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
    stops_at_ctrl_c: bool,
}

#[derive(Debug)]
pub struct Scan {
    pub handle: i64,
    pub table: Table,
    pub stored: StoredTable,
    pub survey: Arc<Survey>,
    pub remote: Option<Remote>,
    checked: Mutex<Instant>,
}

/// What a query's threads and batches share, to spare requests. Each binding of the query makes it anew.
#[derive(Debug)]
pub struct Remote {
    pub blobs: Arc<BlobReader>,
    pub stops_at_ctrl_c: bool,
    ahead: ReadAhead,
}

impl Scan {
    /// `request` is pinned, and `table` is its answer.
    pub fn begin(
        request: Request,
        table: Table,
        batch_rows: Option<NonZeroU64>,
        stops_at_ctrl_c: bool,
        settings: &Settings,
    ) -> Result<Arc<Self>> {
        let recipe = Recipe { request, batch_bytes: settings.batch_bytes(), batch_rows, stops_at_ctrl_c };
        let scan = Self::open(&recipe, table, settings)?;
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
        let scan = Self::open(&recipe, table, settings)?;
        if scan.handle != handle {
            let root = scan.table.dataset().root();
            return Err(Error::corrupt(format_args!("dataset {root} has changed since the query was planned")));
        }
        Ok(scan)
    }

    fn open(recipe: &Recipe, table: Table, settings: &Settings) -> Result<Arc<Self>> {
        let (mut stored, mut remote, mut hasher) = (table.stored()?, None, Xxh3::new());
        if table.dataset().root().is_remote() {
            stored = settings.stores.row_files.stand_in(stored, &settings.scratch_folder()?)?;
            // They are one database's, and so are the table's credentials.
            stored.parts.first().map(|(file, _)| file.to_string()).hash(&mut hasher);
            let (stops_at_ctrl_c, ahead) = (recipe.stops_at_ctrl_c, ReadAhead::of(&table));
            remote = Some(Remote { blobs: Arc::default(), stops_at_ctrl_c, ahead });
        }
        (recipe, stored.fingerprint).hash(&mut hasher);
        let key = ((hasher.finish() >> 1) as i64, settings.sandbox.clone());
        let survey = match OPEN.get().get(&key) {
            Some(earlier) => Arc::clone(&earlier.survey),
            None => Arc::new(Survey::of(&table, &stored, recipe.batch_bytes, recipe.batch_rows)?),
        };
        let scan = Arc::new(Self { handle: key.0, table, stored, survey, remote, checked: Mutex::new(Instant::now()) });
        OPEN.get().insert(key, Arc::clone(&scan));
        Ok(scan)
    }

    /// ferroload rewrites parts in place, and a plan that has waited must not pair their new rows with our old ones.
    /// In a store we make every read ourselves, and each checks that.
    fn check_unchanged(&self) -> Result<()> {
        let mut checked = self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        if self.remote.is_none() && checked.elapsed() > CHECK_INTERVAL {
            self.table.check_parts_unchanged()?;
            *checked = Instant::now();
        }
        Ok(())
    }

    /// Calls `read`, which gives a column, or with `None` the layers' coverage.
    pub fn read(
        &self,
        column: Option<usize>,
        ids: &[u64],
        read: impl Fn(&[u64]) -> Result<ArrayRef> + Sync,
    ) -> Result<ArrayRef> {
        self.remote.iter().try_for_each(|remote| remote.ahead.prepare(column, ids, &read))?;
        read(ids)
    }

    pub fn is_sliced(&self) -> bool {
        self.survey.slices.iter().any(|slice| slice.ids.start != slice.first_id_of_file)
    }
}
