//! Hugging Face's media columns become modalities. As structs, their bytes would fill the index.

use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Case;
use ferrosql_dataset::Result;

use crate::Query;
use crate::formats::names::Names;
use crate::import::is_media;

/// Under a NULL struct, Arrow lets a member hold anything.
fn member(column: &Expr, name: &str) -> Expr {
    let present = (Box::new(column.clone().is_not_null()), Box::new(get_field(column.clone(), name)));
    Expr::Case(Case::new(None, vec![present], None))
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
                exprs.push(member(&column, "bytes").alias(field.name()));
                exprs.push(member(&column, "path").alias(names.take(&format!("{}_path", field.name()))));
            } else {
                exprs.push(column);
            }
        }
        self.then(|rows| rows.project(exprs))
    }
}
