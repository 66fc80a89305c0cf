use std::sync::Arc;

use ::arrow::array::*;
use ::arrow::buffer::{NullBuffer, OffsetBuffer};
use ::arrow::compute::{cast, concat, take};
use ::arrow::datatypes::{DataType, Field};
use ::arrow::ipc::writer::{FileWriter, StreamWriter};
use ::parquet::arrow::ArrowWriter;
use ::parquet::basic::Compression;
use ::parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use rand::prelude::*;

use super::{Layout, Source};
use crate::{DerivedCache, ErrorKind, Location, OpenFile};

const ROWS: usize = 700;

fn nulls(count: usize, random: &mut StdRng) -> Option<NullBuffer> {
    Some((0..count).map(|_| random.random_bool(0.9)).collect())
}

fn texts(count: usize, longest: usize, random: &mut StdRng) -> ArrayRef {
    let text = |_| {
        let words = random.random_range(0..longest);
        random
            .random_bool(0.9)
            .then(|| (0..words).map(|_| format!("{} ", random.random_range(0..300))).collect::<String>())
    };
    Arc::new((0..count).map(text).collect::<StringArray>())
}

fn lists(
    count: usize,
    longest: usize,
    random: &mut StdRng,
    items: impl Fn(usize, &mut StdRng) -> ArrayRef,
) -> ArrayRef {
    let valid = nulls(count, random);
    let length = |row| if valid.as_ref().unwrap().is_valid(row) { random.random_range(0..longest) } else { 0 };
    let offsets = OffsetBuffer::<i32>::from_lengths((0..count).map(length).collect::<Vec<_>>());
    let items = items(offsets[count] as usize, random);
    Arc::new(ListArray::new(Arc::new(Field::new_list_field(items.data_type().clone(), true)), offsets, items, valid))
}

/// With no NULL and no empty list.
fn full_lists(count: usize, random: &mut StdRng, items: impl Fn(usize, &mut StdRng) -> ArrayRef) -> ArrayRef {
    let offsets = OffsetBuffer::<i32>::from_lengths((0..count).map(|_| random.random_range(1..6)).collect::<Vec<_>>());
    let items = items(offsets[count] as usize, random);
    Arc::new(ListArray::new(Arc::new(Field::new_list_field(items.data_type().clone(), true)), offsets, items, None))
}

fn table(random: &mut StdRng) -> RecordBatch {
    let numbers = |count, random: &mut StdRng| -> ArrayRef {
        Arc::new(Int32Array::from_iter_values((0..count).map(|_| random.random_range(0..5000))))
    };
    let flags = |count, random: &mut StdRng| -> ArrayRef {
        Arc::new((0..count).map(|_| random.random_bool(0.9).then(|| random.random::<bool>())).collect::<BooleanArray>())
    };
    let item = Arc::new(Field::new_list_field(DataType::Float64, true));
    let floats = cast(&numbers(ROWS * 40, random), &DataType::Float64).unwrap();
    let members =
        [("bytes", cast(&texts(ROWS, 100, random), &DataType::LargeBinary).unwrap()), ("flag", flags(ROWS, random))];
    let (fields, members, _) = StructArray::try_from(members.to_vec()).unwrap().into_parts();
    let list_of = |item| DataType::List(Arc::new(Field::new_list_field(item, true)));
    let large_list_of = |item| DataType::LargeList(Arc::new(Field::new_list_field(item, true)));
    let signed = |count, random: &mut StdRng| -> ArrayRef {
        Arc::new(Int8Array::from_iter_values((0..count).map(|_| random.random())))
    };
    let ragged = full_lists(ROWS, random, |count, random| full_lists(count, random, signed));
    let columns: [(&str, ArrayRef); 10] = [
        ("text", texts(ROWS, 300, random)),
        ("view", cast(&texts(ROWS, 8, random), &DataType::Utf8View).unwrap()),
        ("tokens", lists(ROWS, 200, random, numbers)),
        ("flags", lists(ROWS, 20, random, flags)),
        ("nested", lists(ROWS, 4, random, |count, random| lists(count, 4, random, |n, random| texts(n, 9, random)))),
        ("vector", Arc::new(FixedSizeListArray::new(item, 40, floats, None))),
        ("media", Arc::new(StructArray::new(fields, members, nulls(ROWS, random)))),
        ("short", cast(&full_lists(ROWS, random, numbers), &list_of(DataType::UInt16)).unwrap()),
        ("halves", cast(&ragged, &large_list_of(list_of(DataType::Float16))).unwrap()),
        ("ragged", ragged),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn parquet(table: &RecordBatch, case: usize, random: &mut StdRng) -> Vec<u8> {
    let codecs = [Compression::SNAPPY, Compression::UNCOMPRESSED, Compression::ZSTD(Default::default())];
    let properties = WriterProperties::builder()
        .set_compression(codecs[case % 3])
        .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][case / 3 % 2])
        .set_dictionary_enabled((case / 6).is_multiple_of(2))
        .set_offset_index_disabled((case / 12).is_multiple_of(2))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_write_batch_size(20)
        .set_dictionary_page_size_limit(random.random_range(1000..300_000))
        .set_data_page_size_limit(*[2000, 150_000, 1 << 20].choose(random).unwrap())
        .set_max_row_group_row_count(Some(random.random_range(300..900)));
    let mut writer = ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties.build())).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

fn arrow(table: &RecordBatch, is_stream: bool) -> Vec<u8> {
    let batches = [0..0, 0..300, 300..301, 301..301, 301..ROWS].map(|rows| table.slice(rows.start, rows.len()));
    if is_stream {
        let mut writer = StreamWriter::try_new(Vec::new(), &table.schema()).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        return writer.into_inner().unwrap();
    }
    let mut writer = FileWriter::try_new(Vec::new(), &table.schema()).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

fn opened(bytes: &[u8]) -> (tempfile::NamedTempFile, Source) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let location = Location::parse(file.path().to_str().unwrap()).unwrap();
    let edition = OpenFile::open(&location).unwrap().edition;
    (file, Source::open(&location, Some(&edition), &DerivedCache::default()).unwrap())
}

#[test]
fn any_rows_of_any_layout_are_those_that_were_written() {
    let random = &mut StdRng::seed_from_u64(8);
    let table = table(random);
    let mut files: Vec<_> = (0..24).map(|case| (Layout::Parquet, parquet(&table, case, random))).collect();
    files.extend([false, true].map(|is_stream| (Layout::Arrow, arrow(&table, is_stream))));
    for (case, (layout, bytes)) in files.into_iter().enumerate() {
        let (_file, source) = opened(&bytes);
        assert!(layout.survey(&source).unwrap().columns.iter().all(|(_, extent)| extent.unwrap().bytes > 0));
        for share in [0.01, 0.01, 0.3, 1.0] {
            let rows: Vec<u64> = (0..ROWS as u64).filter(|&row| row == 300 || random.random_bool(share)).collect();
            for (column, written) in table.columns().iter().enumerate() {
                let pieces = layout.take(&source, column, &rows).unwrap();
                let found = concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap();
                let expected = take(written, &UInt64Array::from(rows.clone()), None).unwrap();
                assert!(found.as_ref() == expected.as_ref(), "case {case}, column {column}");
            }
        }
        assert!(layout.take(&source, 0, &[ROWS as u64]).unwrap_err().to_string().contains("no row 700"));
    }
}

#[test]
fn damage_is_reported_as_such() {
    let random = &mut StdRng::seed_from_u64(9);
    let table = table(random).project(&[1, 3, 4]).unwrap();
    let files = [0, 1, 4, 19].map(|case| (Layout::Parquet, parquet(&table, case, random)));
    let mut refused = 0;
    for (layout, whole) in files.into_iter().chain([(Layout::Arrow, arrow(&table, true))]) {
        for _ in 0..60 {
            let (mut bytes, start) = (whole.clone(), random.random_range(0..whole.len() - 40));
            random.fill_bytes(&mut bytes[start..start + 40]);
            let (_file, source) = opened(&bytes);
            let rows: Vec<u64> = (0..ROWS as u64).step_by(3).collect();
            if let Some(error) = (0..3).find_map(|column| layout.take(&source, column, &rows).err()) {
                assert!(matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported), "{error:?}");
                refused += 1;
            }
        }
    }
    assert!(refused > 100, "{refused}");
}
