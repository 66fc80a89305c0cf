//! `COPY` to one Parquet, Arrow, CSV or JSON file.
//!
//! DataFusion's own sinks hold a million rows of blobs at once, and put what a failed query gave so far in the place
//! of the old file. They still serve folders and partitions, to which they add files, on the local disk.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::ipc::writer::FileWriter;
use arrow::{csv, json};
use datafusion::common::file_options::csv_writer::CsvWriterOptions;
use datafusion::config::{ConfigFileType, ConfigNonZeroUsize, ConfigOptions, MaxRowGroupBytes, TableParquetOptions};
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::CopyTo;
use ferrosql_dataset::{Access, Error, ErrorKind, Location, Result};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use crate::formats::widen::conformed;
use crate::plans::count_batch;
use crate::{Batches, from_engine};

const ROW_GROUP_BYTES: usize = 64 << 20;

/// Bounds the row groups of either sink, and keeps the order of the rows in a folder of files.
pub(crate) fn configure(options: &mut ConfigOptions) {
    options.execution.parquet.max_row_group_bytes = MaxRowGroupBytes::try_new(ROW_GROUP_BYTES).ok();
    options.execution.parquet.allow_single_file_parallelism = false;
    options.execution.minimum_parallel_output_files = ConfigNonZeroUsize::try_new(1).expect("one is not zero");
}

enum Format {
    Parquet { options: Box<TableParquetOptions>, compresses_blobs: bool },
    Arrow,
    Csv(Box<csv::WriterBuilder>),
    Json,
}

pub(crate) struct File {
    location: Location,
    format: Format,
}

impl File {
    /// `None` if the statement writes anything else.
    pub fn of(copy: &CopyTo, state: &SessionState, access: &Access) -> Result<Option<Self>> {
        let extension = copy.file_type.get_ext();
        let is_one_file = copy.partition_by.is_empty() && !copy.output_url.ends_with('/');
        let location = access.locate(&copy.output_url)?;
        if !is_one_file || !["parquet", "arrow", "csv", "json"].contains(&extension.as_str()) {
            let why = "outside the local disk, COPY writes a dataset, or one file";
            return if location.is_remote() {
                Err(Error::new(ErrorKind::Unsupported, why).at(location))
            } else {
                Ok(None)
            };
        }
        if let Some(path) = location.local_path().filter(|path| path.exists() && !path.is_file()) {
            let message = if path.is_dir() {
                "it is a folder; name a file, or end the path with / to add a file to the folder"
            } else {
                "it is a device or a pipe, and only a file can be replaced"
            };
            return Err(Error::argument(message).at(location));
        }
        let options = |kind| {
            let mut options = state.default_table_options();
            options.set_config_format(kind);
            options.alter_with_string_hash_map(&copy.options).map(|()| options).map_err(from_engine)
        };
        let compresses = copy.options.keys().any(|key| key.starts_with("format.compression"));
        let format = match (extension.as_str(), copy.options.keys().min()) {
            ("parquet", _) => Format::Parquet {
                options: Box::new(options(ConfigFileType::PARQUET)?.parquet),
                compresses_blobs: compresses,
            },
            ("csv", _) if compresses => return Err(Error::new(ErrorKind::Unsupported, "CSV is written uncompressed")),
            ("csv", _) => {
                let options = CsvWriterOptions::try_from(&options(ConfigFileType::CSV)?.csv).map_err(from_engine)?;
                Format::Csv(Box::new(options.writer_options))
            }
            (_, Some(key)) => {
                let key = key.trim_start_matches("format.");
                return Err(Error::argument(format_args!("{extension} takes no options, and '{key}' was given")));
            }
            ("json", None) => Format::Json,
            _ => Format::Arrow,
        };
        Ok(Some(Self { location, format }))
    }

    /// The file appears whole or not at all. The result is the row that `COPY` answers with.
    pub fn write(&self, batches: Batches) -> Result<RecordBatch> {
        let rows = self.location.replace(|output| self.encode(batches, output))?;
        Ok(count_batch(rows))
    }

    fn encode(&self, batches: Batches, output: impl Write + Send) -> Result<u64> {
        let (schema, mut rows) = (batches.schema(), 0);
        let mut batches = batches.inspect(|batch| rows += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64));
        match &self.format {
            Format::Parquet { options, compresses_blobs } => {
                let properties = properties(options, &schema, *compresses_blobs)?;
                let mut writer = ArrowWriter::try_new(output, schema, Some(properties)).map_err(|e| self.blame(e))?;
                batches.try_for_each(|batch| writer.write(&batch?).map_err(|error| self.blame(error)))?;
                writer.close().map_err(|error| self.blame(error))?;
            }
            Format::Arrow => {
                let schema = without_dictionaries(&schema);
                let mut writer = FileWriter::try_new(output, &schema).map_err(|error| self.blame(error))?;
                for batch in batches {
                    let batch = batch?;
                    let plain = |(column, field): (_, &FieldRef)| conformed(Some(column), field, batch.num_rows());
                    let columns = batch.columns().iter().zip(schema.fields()).map(plain).collect::<Result<_>>()?;
                    writer.write(&RecordBatch::try_new(Arc::clone(&schema), columns)?).map_err(|e| self.blame(e))?;
                }
                writer.finish().map_err(|error| self.blame(error))?;
            }
            Format::Csv(options) => {
                // The header comes with the first batch, and a query may give none.
                let (mut writer, empty) = (options.clone().build(output), RecordBatch::new_empty(schema));
                let mut batches = [Ok(empty)].into_iter().chain(batches);
                batches.try_for_each(|batch| writer.write(&batch?).map_err(|error| self.blame(error)))?;
            }
            Format::Json => {
                let mut writer = json::LineDelimitedWriter::new(output);
                batches.try_for_each(|batch| writer.write(&batch?).map_err(|error| self.blame(error)))?;
                writer.finish().map_err(|error| self.blame(error))?;
            }
        }
        Ok(rows)
    }

    /// The writers wrap a failure of the disk or the store in errors of their own.
    fn blame(&self, error: impl std::error::Error + 'static) -> Error {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let of_disk = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>());
        let of_disk = of_disk.map(|cause| std::io::Error::new(cause.kind(), cause.to_string()));
        Error::within(&error).or(of_disk.map(Error::from)).unwrap_or_else(|| Error::argument(&error)).at(&self.location)
    }
}

/// Media neither repeat nor shrink, so blobs get no dictionary, and no compression unless it was asked for.
fn properties(options: &TableParquetOptions, schema: &SchemaRef, compresses_blobs: bool) -> Result<WriterProperties> {
    // `ArrowWriter` stores the schema itself.
    let options = options.clone().with_skip_arrow_metadata(true);
    let mut properties = WriterPropertiesBuilder::try_from(&options).map_err(from_engine)?;
    for field in schema.fields().iter().filter(|field| field.data_type() == &DataType::LargeBinary) {
        let column = ColumnPath::new(vec![field.name().clone()]);
        properties = properties.set_column_dictionary_enabled(column.clone(), false);
        if !compresses_blobs {
            properties = properties.set_column_compression(column, Compression::UNCOMPRESSED);
        }
    }
    Ok(properties.build())
}

/// An Arrow file has one dictionary for a column, and a query may give each batch its own.
fn without_dictionaries(schema: &Schema) -> SchemaRef {
    let plain = |field: &FieldRef| match field.data_type() {
        DataType::Dictionary(_, values) => Arc::new(field.as_ref().clone().with_data_type(values.as_ref().clone())),
        _ => Arc::clone(field),
    };
    Arc::new(Schema::new_with_metadata(
        schema.fields().iter().map(plain).collect::<Vec<_>>(),
        schema.metadata().clone(),
    ))
}
