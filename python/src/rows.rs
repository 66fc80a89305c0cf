//! A batch's rows as dicts. Each is made when it is asked for, and so mostly in the memory of the one before.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use ferrosql_dataset::convert;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use crate::arrow_stream::Stream;
use crate::errors::exception;
use crate::values::{self, Scalar};

enum Kind {
    Scalars(Scalar, ArrayRef),
    Lists(OffsetBuffer<i32>, Box<Values>),
    Structs(Members),
    /// What only pyarrow converts.
    Objects(Py<PyList>),
}

struct Values {
    kind: Kind,
    nulls: Option<NullBuffer>,
}

impl Values {
    fn new(py: Python<'_>, field: &FieldRef, array: &ArrayRef) -> PyResult<Self> {
        let converted = |data_type| convert(array, &data_type).map_err(|error| exception(py, &error));
        let kind = match array.data_type() {
            _ if field.extension_type_name().is_some() => Self::by_pyarrow(py, field, array)?,
            DataType::Float32 => return Self::new(py, field, &converted(DataType::Float64)?),
            DataType::FixedSizeList(item, _) => return Self::new(py, field, &converted(DataType::List(item.clone()))?),
            DataType::List(item) => {
                let lists = array.as_list::<i32>();
                let (first, last) = (lists.offsets().first(), lists.offsets().last());
                let (first, last) = (*first.unwrap_or(&0) as usize, *last.unwrap_or(&0) as usize);
                let items = Self::new(py, item, &lists.values().slice(first, last - first))?;
                Kind::Lists(OffsetBuffer::from_lengths(lists.offsets().lengths()), Box::new(items))
            }
            DataType::Struct(fields) => Kind::Structs(Members::new(py, fields, array.as_struct().columns())?),
            other => match values::scalar(other) {
                Some(scalar) => Kind::Scalars(scalar, array.clone()),
                None => Self::by_pyarrow(py, field, array)?,
            },
        };
        Ok(Self { kind, nulls: array.nulls().cloned() })
    }

    fn by_pyarrow(py: Python<'_>, field: &FieldRef, array: &ArrayRef) -> PyResult<Kind> {
        let field = field.as_ref().clone().with_data_type(array.data_type().clone()).with_nullable(true);
        let batch = RecordBatch::try_new(Schema::new(vec![field]).into(), vec![array.clone()]);
        let stream = Stream::of_batch(batch.map_err(|error| exception(py, &error.into()))?);
        let table = py.import("pyarrow")?.call_method1("table", (stream,))?;
        Ok(Kind::Objects(table.get_item(0)?.call_method0("to_pylist")?.cast_into()?.unbind()))
    }

    fn get<'py>(&self, py: Python<'py>, row: usize) -> PyResult<Bound<'py, PyAny>> {
        match &self.kind {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ok(py.None().into_bound(py)),
            Kind::Scalars(scalar, array) => scalar(py, array.as_ref(), row),
            Kind::Lists(offsets, items) => {
                let items = (offsets[row] as usize..offsets[row + 1] as usize).map(|row| Item(items, row));
                PyList::new(py, items).map(Bound::into_any)
            }
            Kind::Structs(members) => members.get(py, row).map(Bound::into_any),
            Kind::Objects(objects) => objects.bind(py).get_item(row),
        }
    }
}

/// Lets a list be filled with no vector in between.
struct Item<'a>(&'a Values, usize);

impl<'py> IntoPyObject<'py> for Item<'_> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        self.0.get(py, self.1)
    }
}

struct Members {
    members: Vec<(Py<PyString>, Values)>,
    /// Has every key. To copy it is quicker than to grow a dict.
    blank: Py<PyDict>,
}

impl Members {
    fn new(py: Python<'_>, fields: &Fields, arrays: &[ArrayRef]) -> PyResult<Self> {
        let (mut members, blank) = (Vec::new(), PyDict::new(py));
        for (field, array) in fields.iter().zip(arrays) {
            let key = PyString::intern(py, field.name());
            blank.set_item(&key, py.None())?;
            members.push((key.unbind(), Values::new(py, field, array)?));
        }
        Ok(Self { members, blank: blank.unbind() })
    }

    fn get<'py>(&self, py: Python<'py>, row: usize) -> PyResult<Bound<'py, PyDict>> {
        let dict = self.blank.bind(py).copy()?;
        self.members.iter().try_for_each(|(key, values)| dict.set_item(key, values.get(py, row)?))?;
        Ok(dict)
    }
}

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Rows {
    columns: Members,
    count: usize,
    next: AtomicUsize,
}

impl Rows {
    pub fn new(py: Python<'_>, batch: &RecordBatch) -> PyResult<Self> {
        let columns = Members::new(py, batch.schema_ref().fields(), batch.columns())?;
        Ok(Self { columns, count: batch.num_rows(), next: AtomicUsize::new(0) })
    }
}

#[pymethods]
impl Rows {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let row = self.next.fetch_add(1, Relaxed);
        (row < self.count).then(|| self.columns.get(py, row)).transpose()
    }
}
