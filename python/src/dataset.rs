//! A dataset's versions, and the commits that bring no rows.

use std::num::NonZero;
use std::time::Duration;

use ferrosql_dataset::{self as dataset, Dataset, VacuumOptions, Version};
use pyo3::prelude::*;
use serde_json::json;

use crate::errors::detached;
use crate::progress::progress;
use crate::query::Query;
use crate::session::Session;

#[derive(FromPyObject)]
pub enum NumberOrTag {
    Number(u64),
    Tag(String),
}

fn version_of(given: Option<NumberOrTag>) -> Version {
    match given {
        None => Version::Head,
        Some(NumberOrTag::Number(number)) => Version::Number(number),
        Some(NumberOrTag::Tag(name)) => Version::Tag(name),
    }
}

#[pyfunction]
pub fn verify(
    py: Python<'_>,
    path: &str,
    version: Option<NumberOrTag>,
    checksums: bool,
    session: &Session,
    report: Option<Py<PyAny>>,
) -> PyResult<Vec<String>> {
    let access = session.0.access();
    detached(py, || dataset::verify(&access.locate(path)?, &version_of(version), access, checksums, &progress(report)))
}

/// The version that was the newest when this was made.
#[pyclass(frozen, module = "ferrosql._native")]
pub struct Head(Dataset);

#[pymethods]
impl Head {
    #[new]
    fn new(py: Python<'_>, path: &str, session: &Session) -> PyResult<Self> {
        let access = session.0.access();
        detached(py, || Dataset::open(&access.locate(path)?, &Version::Head, access)).map(Self)
    }

    #[getter]
    fn root(&self) -> String {
        self.0.root().to_string()
    }

    #[getter]
    fn version(&self) -> u64 {
        self.0.version()
    }

    /// With `key`, a layer that has another is an error.
    fn has_layer(&self, py: Python<'_>, name: &str, key: Option<&str>) -> PyResult<bool> {
        detached(py, || {
            key.map_or_else(|| Ok(self.0.layer_names().contains(&name)), |key| self.0.has_layer_under(name, key))
        })
    }

    fn delete(&self, py: Python<'_>, ids: &Query) -> PyResult<u64> {
        detached(py, || ids.0.delete_from(&self.0, &progress(None)))
    }

    fn check_links(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.check_links())
    }

    fn drop_layer(&self, py: Python<'_>, name: &str) -> PyResult<u64> {
        detached(py, || self.0.drop_layer(name))
    }

    fn restore(&self, py: Python<'_>, version: NumberOrTag) -> PyResult<u64> {
        detached(py, || self.0.restore(&version_of(Some(version))))
    }

    fn tag(&self, py: Python<'_>, name: &str, version: Option<NumberOrTag>, replace: bool) -> PyResult<u64> {
        detached(py, || {
            let tagged = self.0.find(&version_of(version))?;
            tagged.tag(name, replace).map(|()| tagged.version())
        })
    }

    fn untag(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        detached(py, || self.0.untag(name))
    }

    /// As JSON.
    fn diff(
        &self,
        py: Python<'_>,
        old: NumberOrTag,
        new: Option<NumberOrTag>,
        report: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        detached(py, || {
            let (old, new) = (self.0.find(&version_of(Some(old)))?, self.0.find(&version_of(new))?);
            Ok(json!(old.diff(&new, &progress(report))?).to_string())
        })
    }

    /// As JSON.
    fn sync(&self, py: Python<'_>, path: &str, report: Option<Py<PyAny>>) -> PyResult<String> {
        detached(py, || Ok(json!(self.0.sync_to(&self.0.access().locate(path)?, &progress(report))?).to_string()))
    }

    /// As JSON.
    fn vacuum(
        &self,
        py: Python<'_>,
        delete: bool,
        seconds: f64,
        keep_versions: Option<NonZero<usize>>,
        report: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        detached(py, || {
            let options = VacuumOptions {
                delete,
                older_than: Duration::from_secs_f64(seconds),
                keep_versions,
                progress: progress(report),
            };
            Ok(json!(self.0.vacuum(&options)?).to_string())
        })
    }
}
