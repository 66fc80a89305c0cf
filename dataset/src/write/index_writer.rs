use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, GenericListArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, Schema, SchemaRef, UInt64Type};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;

use super::shape::{Shape, stripes};
use super::vectors::VectorColumn;
use crate::commit::{FileKind, NewFiles};
use crate::index::{IndexFile, NAN_COLUMNS_KEY, VECTORS_KEY};
use crate::storage::Upload;
use crate::{Error, Result, Table};

const PAGE_ROWS: usize = 2048;
/// A row group is held in memory until it is whole.
const MAX_GROUP_BYTES: usize = 32 << 20;
/// The limit in bytes does not see lists of values that repeat, such as masks, which are large only once decoded.
const MAX_GROUP_VALUES: usize = 16 << 20;
/// The encoder takes about 20 bytes for each value of a list that it is given.
const MAX_PIECE_VALUES: usize = 1 << 20;

fn leaf_values(array: &dyn Array) -> usize {
    fn of_list<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> usize {
        let (start, end) = (list.offsets()[0].as_usize(), list.offsets()[list.len()].as_usize());
        leaf_values(&list.values().slice(start, end - start))
    }
    match array.data_type() {
        DataType::List(_) => of_list(array.as_list::<i32>()),
        DataType::LargeList(_) => of_list(array.as_list::<i64>()),
        DataType::FixedSizeList(..) => leaf_values(array.as_fixed_size_list().values()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|field| leaf_values(field)).sum(),
        _ => array.len(),
    }
}

fn options(schema: &Schema, vectors: &[VectorColumn]) -> ArrowWriterOptions {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_row_count(Some(Table::STRIPE_ROWS as usize))
        .set_max_row_group_bytes(Some(MAX_GROUP_BYTES))
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_enabled(false);
    for field in schema.fields().iter().filter(|field| !field.data_type().is_nested()) {
        let (name, path) = (field.name(), ColumnPath::from(field.name().as_str()));
        let mut namesakes = schema.fields().iter().filter(|other| other.name() == name);
        // Ids, offsets, names and measurements hardly repeat, so a dictionary would only cost time.
        if (name == "sample_id" || name.ends_with("_off")) && namesakes.all(|field| field.data_type().is_integer()) {
            properties = properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
        } else if name != "basename" && !field.data_type().is_floating() {
            properties = properties.set_column_dictionary_enabled(path, true);
        }
    }
    for column in vectors {
        properties = properties.set_column_compression(column.path.clone(), Compression::UNCOMPRESSED);
    }
    // ferroload panics on Arrow types that it does not know, and would learn of them from this metadata.
    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
}

/// One part or layer file.
pub(crate) struct IndexWriter {
    path: String,
    pub rows: u64,
    schema: SchemaRef,
    /// Until the first rows show how to store the columns, and `parquet` takes it over.
    upload: Option<Upload>,
    parquet: Option<ArrowWriter<Upload>>,
    nan_columns: BTreeSet<usize>,
    /// Of a layer's file: the span of its ids so far.
    ids: Option<(u64, u64)>,
    vectors: Vec<VectorColumn>,
}

impl IndexWriter {
    pub fn new(files: &NewFiles, kind: FileKind, schema: &SchemaRef) -> Result<Self> {
        let (path, upload) = files.start(kind, u64::MAX)?;
        let ids = matches!(kind, FileKind::Layer).then_some((u64::MAX, 0));
        let (schema, upload) = (Arc::clone(schema), Some(upload));
        Ok(Self {
            path,
            rows: 0,
            schema,
            upload,
            parquet: None,
            nan_columns: BTreeSet::new(),
            ids,
            vectors: Vec::new(),
        })
    }

    /// The writer in `slot`, which is started if there is none.
    pub fn in_slot<'a>(
        slot: &'a mut Option<Self>,
        files: &NewFiles,
        kind: FileKind,
        schema: &SchemaRef,
    ) -> Result<&'a mut Self> {
        Ok(match slot {
            Some(writer) => writer,
            none => none.insert(Self::new(files, kind, schema)?),
        })
    }

    /// Writes what `rows_of` gives for each stripe of `ids`, and returns as `finish` does.
    pub(super) fn of_stripes(
        files: &NewFiles,
        kind: FileKind,
        shape: &Shape,
        ids: Range<u64>,
        mut rows_of: impl FnMut(&Range<u64>) -> Result<RecordBatch>,
    ) -> Result<(String, u64)> {
        let mut writer = Self::new(files, kind, &shape.schema)?;
        stripes(ids, shape.row_bytes).try_for_each(|ids| writer.write(&rows_of(&ids)?))?;
        writer.finish(files)
    }

    /// A file with the rows of `originals`, which have the same columns, as `change` makes them.
    pub fn copy(
        files: &NewFiles,
        kind: FileKind,
        originals: &[Arc<IndexFile>],
        change: impl Fn(RecordBatch) -> Result<RecordBatch>,
    ) -> Result<(String, u64)> {
        let schema = Arc::new(Schema::new(originals[0].fields().clone()));
        let columns = Vec::from_iter(0..schema.fields().len());
        let mut copy = Self::new(files, kind, &schema)?;
        for (file, rows) in originals.iter().flat_map(|file| file.groups().map(move |rows| (file, rows))) {
            copy.write(&change(RecordBatch::try_new(Arc::clone(&schema), file.read(&columns, rows)?)?)?)?;
        }
        copy.finish(files)
    }

    fn parquet(&mut self) -> Result<&mut ArrowWriter<Upload>> {
        if let Some(upload) = self.upload.take() {
            let options = options(&self.schema, &self.vectors);
            self.parquet = Some(ArrowWriter::try_new_with_options(upload, Arc::clone(&self.schema), options)?);
        }
        self.parquet.as_mut().ok_or_else(|| Error::argument("the index file could not be started"))
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if self.rows == 0 {
            self.vectors = VectorColumn::find(rows);
        }
        self.vectors.retain_mut(|column| column.add(rows));
        for (position, array) in rows.columns().iter().enumerate() {
            if array.as_primitive_opt::<Float64Type>().is_some_and(|floats| floats.iter().flatten().any(f64::is_nan)) {
                self.nan_columns.insert(position);
            }
        }
        self.rows += rows.num_rows() as u64;
        let widened = |(start, end): (u64, u64), &id: &u64| (start.min(id), end.max(id.saturating_add(1)));
        let ids = rows.column(0).as_primitive_opt::<UInt64Type>();
        self.ids = self.ids.zip(ids).map(|(span, ids)| ids.values().iter().fold(span, widened));
        let lists = rows.columns().iter().filter(|array| array.data_type().is_nested());
        let row_values = lists.map(|array| leaf_values(array)).sum::<usize>() / rows.num_rows().max(1);
        let step = (MAX_PIECE_VALUES / row_values.max(1)).max(1);
        for start in (0..rows.num_rows()).step_by(step) {
            let piece = rows.slice(start, step.min(rows.num_rows() - start));
            let parquet = self.parquet()?;
            parquet.write(&piece)?;
            if parquet.in_progress_rows() * row_values >= MAX_GROUP_VALUES {
                parquet.flush()?;
            }
        }
        Ok(())
    }

    /// Returns its path and its number of rows.
    pub fn finish(mut self, files: &NewFiles) -> Result<(String, u64)> {
        let positions: Vec<String> = self.nan_columns.iter().map(usize::to_string).collect();
        self.parquet()?.append_key_value_metadata(KeyValue::new(NAN_COLUMNS_KEY.to_owned(), positions.join(",")));
        let mut parquet = self.parquet.expect("it has just been used");
        if !self.vectors.is_empty() {
            let notes: Vec<_> = self.vectors.iter().map(|column| &column.note).collect();
            let notes = serde_json::to_string(&notes).expect("they are numbers");
            parquet.append_key_value_metadata(KeyValue::new(VECTORS_KEY.to_owned(), notes));
        }
        files.finish_with_ids(&self.path, parquet.into_inner()?, self.ids.map(|(start, end)| (start.min(end), end)))?;
        Ok((self.path, self.rows))
    }
}
