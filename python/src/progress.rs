use ferrosql_dataset::Progress;
use pyo3::prelude::*;

use crate::errors::{carry, check_signals};

/// Lets Ctrl-C stop long work, and tells `report` what is done and the total.
pub fn progress(report: Option<Py<PyAny>>) -> Progress {
    Progress::new(move |done, total| {
        check_signals()?;
        let tell =
            |report: &Py<PyAny>| Python::try_attach(|py| report.call1(py, (done, total)).map(drop).map_err(carry));
        report.as_ref().and_then(tell).unwrap_or(Ok(()))
    })
}
