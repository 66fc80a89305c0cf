//! What taking rows needs of a footer. It is a small part, so that thousands of files fit in memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Fields;
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr};
use xxhash_rust::xxh3::xxh3_64;

use super::plain::fixed_width;
use crate::take::Extent;
use crate::take::memory::{Part, Weighed};
use crate::take::source::Reader;
use crate::{Result, limits};

/// About what the library's description of a leaf takes.
const LEAF_BYTES: usize = 512;

pub(super) struct Chunk {
    pub span: Range<u64>,
    pub offset_index: Option<Range<u64>>,
    pub codec: Compression,
}

pub(super) struct Footer {
    /// The schema, without row groups.
    pub bare: ParquetMetaData,
    pub fields: Fields,
    pub extents: Vec<Extent>,
    /// Each row group's first row, and then the number of rows.
    pub group_starts: Vec<u64>,
    chunks: Vec<Chunk>,
    pub digest: u64,
}

/// How a column is made of leaves.
pub(super) struct Shape {
    pub leaves: Vec<usize>,
    pub levels: FieldLevels,
}

pub(super) fn without_groups(schema: SchemaDescPtr) -> ParquetMetaData {
    ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema, None), Vec::new())
}

fn span(start: i64, length: i64) -> Range<u64> {
    start.max(0) as u64..start.max(0) as u64 + length.max(0) as u64
}

impl Chunk {
    fn new(chunk: &ColumnChunkMetaData) -> Self {
        // Some writers say 0 where there is no dictionary.
        let start = chunk.dictionary_page_offset().filter(|&start| start > 0).unwrap_or(chunk.data_page_offset());
        let index = chunk.offset_index_offset().zip(chunk.offset_index_length());
        Self {
            span: span(start, chunk.compressed_size()),
            offset_index: index.map(|(start, length)| span(start, length.into())),
            codec: chunk.compression(),
        }
    }
}

fn decoded_bytes(chunk: &ColumnChunkMetaData) -> u64 {
    let of_values = match fixed_width(chunk.column_descr()) {
        Some(width) => chunk.num_values().saturating_mul(width as i64),
        None => chunk.unencoded_byte_array_data_bytes().unwrap_or(0),
    };
    of_values.max(chunk.uncompressed_size()).max(0) as u64
}

impl Footer {
    pub fn of(file: &Reader<'_>) -> Result<Arc<Self>> {
        file.remembered(Part::Footer, || Self::read(file))
    }

    fn read(file: &Reader<'_>) -> Result<Self> {
        let bytes = limits::parquet_footer(file.size(), |range| file.read(range))?;
        let whole = ParquetMetaDataReader::decode_metadata(&bytes)?;
        let (about, groups) = (whole.file_metadata(), whole.row_groups());
        let fields = parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata())?.fields().clone();
        let mut group_starts = vec![0u64];
        for group in groups {
            group_starts.push(group_starts[group_starts.len() - 1].saturating_add(group.num_rows().max(0) as u64));
        }
        let mut extents = vec![Extent { rows: group_starts[groups.len()], bytes: 0 }; fields.len()];
        for (leaf, chunk) in groups.iter().flat_map(|group| group.columns().iter().enumerate()) {
            if let Some(extent) = extents.get_mut(about.schema_descr().get_column_root_idx(leaf)) {
                extent.bytes = extent.bytes.saturating_add(decoded_bytes(chunk));
            }
        }
        let chunks = groups.iter().flat_map(|group| group.columns()).map(Chunk::new).collect();
        let bare = without_groups(about.schema_descr_ptr());
        Ok(Self { bare, fields, extents, group_starts, chunks, digest: xxh3_64(&bytes) })
    }

    fn leaves(&self) -> usize {
        self.bare.file_metadata().schema_descr().num_columns()
    }

    pub fn column(&self, leaf: usize) -> ColumnDescPtr {
        self.bare.file_metadata().schema_descr().column(leaf)
    }

    pub fn chunk(&self, group: usize, leaf: usize) -> &Chunk {
        &self.chunks[group * self.leaves() + leaf]
    }

    pub fn shape(&self, file: &Reader<'_>, column: usize) -> Result<Arc<Shape>> {
        file.remembered(Part::Column(column), || {
            let schema = self.bare.file_metadata().schema_descr();
            let mask = ProjectionMask::roots(schema, [column]);
            let leaves = (0..self.leaves()).filter(|&leaf| mask.leaf_included(leaf)).collect();
            Ok(Shape { leaves, levels: parquet_to_arrow_field_levels(schema, mask, Some(&self.fields))? })
        })
    }
}

impl Weighed for Footer {
    fn bytes(&self) -> usize {
        size_of_val(&self.chunks[..]) + size_of_val(&self.group_starts[..]) + self.leaves() * LEAF_BYTES
    }
}

impl Weighed for Shape {
    fn bytes(&self) -> usize {
        self.leaves.len() * LEAF_BYTES
    }
}
