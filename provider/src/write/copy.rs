//! `COPY … STORED AS ferroload` in a context other than our session, where it has to look like a file format.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{GetExt, Statistics, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::physical_plan::{ArrowSource, FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::physical_expr::LexRequirement;
use ferrosql_dataset::{Access, WriteOptions};

use crate::error::to_engine;
use crate::plans::Plan;
use crate::table::WriteExec;

pub(super) const FORMAT_NAME: &str = "ferroload";
pub(super) const NO_PARTITIONS: &str = "a dataset is not PARTITIONED BY columns: its index prunes by any of them";

#[derive(Clone, Debug)]
pub(crate) struct CopyFormat(WriteOptions);

impl CopyFormat {
    pub fn new(access: Access) -> Self {
        Self(WriteOptions { access, ..WriteOptions::default() })
    }
}

fn not_a_file<T>() -> Result<T> {
    plan_err!("a dataset is no file: read it with read_ferroload, or CREATE EXTERNAL TABLE … STORED AS ferroload")
}

impl GetExt for CopyFormat {
    fn get_ext(&self) -> String {
        FORMAT_NAME.to_owned()
    }
}

impl FileFormatFactory for CopyFormat {
    fn create(&self, _: &dyn Session, options: &HashMap<String, String>) -> Result<Arc<dyn FileFormat>> {
        let mut format = self.clone();
        options
            .iter()
            .try_for_each(|(name, value)| format.0.set(name.trim_start_matches("format."), value))
            .map_err(to_engine)?;
        Ok(Arc::new(format))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(self.clone())
    }
}

#[async_trait]
impl FileFormat for CopyFormat {
    async fn create_writer_physical_plan(
        &self,
        input: Plan,
        _: &dyn Session,
        target: FileSinkConfig,
        _: Option<LexRequirement>,
    ) -> Result<Plan> {
        if !target.table_partition_cols.is_empty() {
            return plan_err!("{NO_PARTITIONS}");
        }
        let root = self.0.access.locate(&target.original_url).map_err(to_engine)?;
        Ok(Arc::new(WriteExec::new(input, root, self.0.clone(), Arc::new(|| Ok(())))))
    }

    fn get_ext(&self) -> String {
        FORMAT_NAME.to_owned()
    }

    fn get_ext_with_compression(&self, _: &FileCompressionType) -> Result<String> {
        not_a_file()
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        None
    }

    async fn infer_schema(&self, _: &dyn Session, _: &Arc<dyn ObjectStore>, _: &[ObjectMeta]) -> Result<SchemaRef> {
        not_a_file()
    }

    async fn infer_stats(
        &self,
        _: &dyn Session,
        _: &Arc<dyn ObjectStore>,
        _: SchemaRef,
        _: &ObjectMeta,
    ) -> Result<Statistics> {
        not_a_file()
    }

    async fn create_physical_plan(&self, _: &dyn Session, _: FileScanConfig) -> Result<Plan> {
        not_a_file()
    }

    /// It cannot fail here, and any scan of it fails in `create_physical_plan`.
    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        Arc::new(ArrowSource::new_file_source(schema))
    }
}
