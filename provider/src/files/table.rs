use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use ferrosql_dataset::{Edition, Error, Location, OpenFile, Result};

use super::columns::Origin;
use super::text::Layout;
use super::{FileScanExec, Format};
use crate::formats::widen::{conformed, masked};
use crate::in_place::InPlace;
use crate::plans::Plan;
use crate::scan::pruning_predicate;

#[derive(Clone)]
pub(crate) enum Reader {
    Parquet,
    Arrow,
    Text(Arc<dyn Layout>),
}

#[derive(Clone)]
pub(crate) struct DataFile {
    pub location: Location,
    pub size: u64,
    /// As it was when the table was opened, if the file was opened then.
    pub edition: Option<Edition>,
    pub rows: Option<u64>,
    /// For each column of the table.
    pub origins: Arc<[Origin]>,
}

impl DataFile {
    pub fn open(&self) -> Result<OpenFile> {
        let file = OpenFile::open(&self.location)?;
        if file.size() != self.size || self.edition.as_ref().is_some_and(|known| *known != file.edition) {
            return Err(Error::changed());
        }
        Ok(file)
    }
}

/// Its rows are those of the files in turn.
#[derive(Clone)]
pub(crate) struct FileTable {
    pub schema: SchemaRef,
    pub format: Format,
    pub reader: Reader,
    pub files: Arc<[DataFile]>,
    /// Columns that have one value for each file.
    pub labels: Arc<[ArrayRef]>,
    /// A hash of the files' names, sizes and labels, and of the options.
    pub stamp: u64,
    /// Where wide columns are taken late. The schema then ends with a column of addresses, which has no origin.
    pub in_place: Option<Arc<InPlace>>,
}

impl FileTable {
    /// Some of its files, with the columns and types that all of them have given it.
    pub fn of_files(&self, files: Range<usize>) -> Self {
        let labels = self.labels.iter().map(|labels| labels.slice(files.start, files.len())).collect();
        Self { files: self.files[files].into(), labels, ..self.clone() }
    }

    /// So many `rows` of a column, in the table's type. `stored` gives those of one of the file's own columns.
    pub fn column(
        &self,
        file: usize,
        column: usize,
        rows: usize,
        stored: impl FnOnce(usize) -> ArrayRef,
    ) -> Result<ArrayRef> {
        let values = match self.files[file].origins[column] {
            Origin::Stored(position) => Some(stored(position)),
            Origin::Label(label) => Some(take(&self.labels[label], &UInt32Array::from_value(file as u32, rows), None)?),
            Origin::Absent => None,
        };
        masked(conformed(values.as_ref(), self.schema.field(column), rows)?)
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "format={}, files={}, first={}", self.format.name(), self.files.len(), self.files[0].location)
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters only rule out files and row groups.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Plan> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = DFSchema::try_from(self.schema())?;
        let filter = conjunction(filters.iter().filter(|filter| !filter.is_volatile()).cloned());
        let filter = filter.and_then(|filter| session.create_physical_expr(filter, &schema).ok());
        let pruning = filter.and_then(|filter| pruning_predicate(&filter, &self.schema));
        Ok(Arc::new(FileScanExec::new(self.clone(), columns, pruning, limit)?))
    }
}
