//! Hugging Face's media columns become modalities. As structs, their bytes would fill the index.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, create_udf};
use ferrosql_dataset::Result;

use crate::Query;
use crate::error::to_engine;
use crate::formats::names::Names;
use crate::import::media::{embedded, is_media, paths};

/// The call that gives one `part` of a media column.
fn call(part: &str, field: &Field, column: Expr, gives: DataType, read: fn(&ArrayRef) -> Result<ArrayRef>) -> Expr {
    let place = format!("column '{}'", field.name());
    let run = move |arguments: &[ColumnarValue]| -> datafusion::error::Result<ColumnarValue> {
        let values = read(&ColumnarValue::values_to_arrays(arguments)?[0]);
        values.map(ColumnarValue::Array).map_err(|error| to_engine(error.at(&place)))
    };
    create_udf(part, vec![field.data_type().clone()], gives, Volatility::Immutable, Arc::new(run)).call(vec![column])
}

impl Query {
    /// The same query with each `struct<bytes, path>` as a blob and a column `<name>_path`.
    pub(super) fn with_media_as_blobs(self) -> Result<Self> {
        let (schema, mut names, mut exprs) = (self.plan.schema(), Names::default(), Vec::new());
        if !schema.fields().iter().any(|field| is_media(field.data_type())) {
            return Ok(self);
        }
        schema.fields().iter().for_each(|field| drop(names.take(field.name())));
        for (table, field) in schema.iter() {
            let column = Expr::from((table, field));
            if is_media(field.data_type()) {
                let bytes = call("media_bytes", field, column.clone(), DataType::LargeBinary, embedded);
                let path = call("media_path", field, column, DataType::Utf8, paths);
                exprs.extend([bytes.alias(field.name()), path.alias(names.take(&format!("{}_path", field.name())))]);
            } else {
                exprs.push(column);
            }
        }
        self.then(|rows| rows.project(exprs))
    }
}
