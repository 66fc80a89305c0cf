use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Builder, RecordBatch, StringArray, UInt32Array, UInt64Array};
use arrow::datatypes::{DataType, Float64Type, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;

use super::columns::Columns;
use super::files::{NewFiles, PART};
use crate::index::NAN_COLUMNS_KEY;
use crate::manifest::IndexPart;
use crate::storage::Upload;
use crate::{Result, Table};

const PAGE_ROWS: usize = 2048;

/// The offsets and lengths of rows whose blobs are in the shard, per modality.
pub(super) struct PendingRows(Vec<[Int64Builder; 2]>);

impl PendingRows {
    pub fn new(modalities: usize) -> Self {
        Self((0..modalities).map(|_| Default::default()).collect())
    }

    pub fn push(&mut self, modality: usize, place: Option<(i64, i64)>) {
        let [offsets, lengths] = &mut self.0[modality];
        offsets.append_option(place.map(|place| place.0));
        lengths.append_option(place.map(|place| place.1));
    }
}

/// One index part.
pub(super) struct PartWriter {
    entry: IndexPart,
    shard_id: u32,
    schema: SchemaRef,
    parquet: ArrowWriter<Upload>,
    nan_columns: BTreeSet<usize>,
}

impl PartWriter {
    pub fn new(files: &NewFiles, number: usize, columns: &Columns, start_id: u64) -> Result<Self> {
        let entry = IndexPart { path: files.path(PART, number), start_id, rows: 0 };
        let schema = Arc::clone(&columns.stored_schema);
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(Table::STRIPE_ROWS as usize))
            .set_data_page_row_count_limit(PAGE_ROWS);
        // These never repeat, so a dictionary would only cost time.
        let offsets = columns.modalities.iter().map(|modality| format!("{}_off", modality.name));
        for name in offsets.chain(["sample_id".to_owned()]).map(ColumnPath::from) {
            properties = properties
                .set_column_dictionary_enabled(name.clone(), false)
                .set_column_encoding(name, Encoding::DELTA_BINARY_PACKED);
        }
        let properties = properties.set_column_dictionary_enabled("basename".into(), false).build();
        // ferroload panics on Arrow types that it does not know, and would learn of them from this metadata.
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let upload = Upload::start(&files.location(&entry.path)?)?;
        let parquet = ArrowWriter::try_new_with_options(upload, Arc::clone(&schema), options)?;
        Ok(Self { entry, shard_id: number as u32, schema, parquet, nan_columns: BTreeSet::new() })
    }

    pub fn rows(&self) -> u64 {
        self.entry.rows
    }

    pub fn write(
        &mut self,
        shard: &str,
        basenames: StringArray,
        places: PendingRows,
        values: Vec<ArrayRef>,
    ) -> Result<()> {
        let (first, count) = (self.entry.start_id + self.entry.rows, basenames.iter().len());
        let mut arrays: Vec<ArrayRef> = vec![
            Arc::new(UInt64Array::from_iter_values(first..first + count as u64)),
            Arc::new(UInt32Array::from_value(self.shard_id, count)),
            Arc::new(basenames),
            Arc::new(StringArray::new_repeated(shard, count)),
        ];
        arrays.extend(places.0.into_iter().flatten().map(|mut builder| Arc::new(builder.finish()) as ArrayRef));
        arrays.extend(values);
        for (position, array) in arrays.iter().enumerate().filter(|(_, array)| array.data_type() == &DataType::Float64)
        {
            if array.as_primitive::<Float64Type>().iter().flatten().any(f64::is_nan) {
                self.nan_columns.insert(position);
            }
        }
        self.parquet.write(&RecordBatch::try_new(Arc::clone(&self.schema), arrays)?)?;
        self.entry.rows += count as u64;
        Ok(())
    }

    pub fn finish(mut self, files: &mut NewFiles) -> Result<IndexPart> {
        let positions: Vec<String> = self.nan_columns.iter().map(usize::to_string).collect();
        self.parquet.append_key_value_metadata(KeyValue::new(NAN_COLUMNS_KEY.to_owned(), positions.join(",")));
        files.finish(&self.entry.path, self.parquet.into_inner()?)?;
        Ok(self.entry)
    }
}
