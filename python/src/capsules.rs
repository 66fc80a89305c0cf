//! The provider, the functions and the rule as capsules, for the user's own datafusion-python.

use std::ffi::CStr;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::ScalarUDF;
use datafusion_ffi::physical_optimizer::FFI_PhysicalOptimizerRule;
use datafusion_ffi::proto::logical_extension_codec::FFI_LogicalExtensionCodec;
use datafusion_ffi::table_provider::FFI_TableProvider;
use datafusion_ffi::table_provider_factory::FFI_TableProviderFactory;
use datafusion_ffi::udf::FFI_ScalarUDF;
use ferrosql_dataset::Access;
use ferrosql_provider::{Factory, LateFetch, scalar_functions};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::session::Session;

const CODEC_CAPSULE: &CStr = c"datafusion_logical_extension_codec";

/// The host passes its session, or that session's codec.
fn codec_of(session: &Bound<'_, PyAny>) -> PyResult<FFI_LogicalExtensionCodec> {
    let capsule = match session.cast::<PyCapsule>() {
        Ok(capsule) => capsule.clone(),
        Err(_) => session.call_method0("__datafusion_logical_extension_codec__")?.cast_into()?,
    };
    // SAFETY: a capsule of this name holds a codec, whose layout is fixed within the major version that was checked.
    Ok(unsafe { capsule.pointer_checked(Some(CODEC_CAPSULE))?.cast::<FFI_LogicalExtensionCodec>().as_ref() }.clone())
}

// No runtime goes with any of these: our operators enter their own.

#[pyclass(frozen, module = "ferrosql._native")]
pub struct DataFusionTable(pub Arc<dyn TableProvider>);

#[pymethods]
impl DataFusionTable {
    fn __datafusion_table_provider__<'py>(&self, session: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
        let provider = FFI_TableProvider::new_with_ffi_codec(Arc::clone(&self.0), true, None, codec_of(session)?);
        PyCapsule::new_with_value(session.py(), provider, c"datafusion_table_provider")
    }
}

#[pyclass(frozen, module = "ferrosql._native")]
pub struct DataFusionFunction(Arc<ScalarUDF>);

#[pymethods]
impl DataFusionFunction {
    fn __datafusion_scalar_udf__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(py, FFI_ScalarUDF::from(Arc::clone(&self.0)), c"datafusion_scalar_udf")
    }
}

#[pyclass(frozen, module = "ferrosql._native")]
pub struct DataFusionParts(Access);

#[pymethods]
impl DataFusionParts {
    #[new]
    fn new(session: &Session) -> Self {
        Self(session.0.access().clone())
    }

    fn __datafusion_table_provider_factory__<'py>(
        &self,
        session: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let factory =
            FFI_TableProviderFactory::new_with_ffi_codec(Arc::new(Factory(self.0.clone())), None, codec_of(session)?);
        PyCapsule::new_with_value(session.py(), factory, c"datafusion_table_provider_factory")
    }

    fn functions(&self) -> Vec<DataFusionFunction> {
        scalar_functions(&self.0).into_iter().map(Arc::new).map(DataFusionFunction).collect()
    }

    fn __datafusion_physical_optimizer_rule__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let rule = FFI_PhysicalOptimizerRule::new(Arc::new(LateFetch::across_ffi()), None);
        PyCapsule::new_with_value(py, rule, c"datafusion_physical_optimizer_rule")
    }
}
