//! The rows of `ferroload_layers` and `ferroload_versions`.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, ListBuilder, RecordBatch, StringArray, StringBuilder, TimestampMicrosecondArray,
};

use crate::{Dataset, Result, Table};

fn lists<T: AsRef<str>>(rows: impl Iterator<Item = impl IntoIterator<Item = T>>) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    rows.for_each(|row| lists.append_value(row.into_iter().map(Some)));
    Arc::new(lists.finish())
}

struct Entry {
    number: u64,
    created: Option<i64>,
    rows: u64,
    layers: Vec<String>,
    operation: Option<String>,
}

impl Dataset {
    pub fn layer_listing(&self) -> Result<RecordBatch> {
        let names = self.layer_names();
        let layers = names.iter().map(|name| Table::of_layer(self.clone(), name)).collect::<Result<Vec<_>>>()?;
        let covered = |layer: &Table| {
            let count = |ids| Ok(layer.existing(&ids)?.map_or(0, |mask| mask.count_set_bits() as i64));
            layer.runs(1).map(count).sum::<Result<i64>>()
        };
        let rows = layers.iter().map(covered).collect::<Result<Vec<_>>>()?;
        let coverage: Float64Array = rows.iter().map(|&rows| rows as f64 / self.rows().max(1) as f64).collect();
        // `sample_id` and `basename` are the base's.
        let columns = layers.iter().map(|layer| layer.schema().fields().iter().skip(2).map(|field| field.name()));
        Ok(RecordBatch::try_from_iter([
            ("name", Arc::new(StringArray::from(names)) as ArrayRef),
            ("rows", Arc::new(Int64Array::from(rows))),
            ("coverage", Arc::new(coverage)),
            ("columns", lists(columns)),
        ])?)
    }

    pub fn version_listing(&self) -> Result<RecordBatch> {
        // A manifest names every file, so only what is shown of each is kept.
        let mut history = Vec::new();
        for version in self.history()? {
            let version = version?;
            history.push(Entry {
                number: version.version(),
                created: version.created().map(|time| time.timestamp_micros()),
                rows: version.rows(),
                layers: version.layer_names().into_iter().map(str::to_owned).collect(),
                operation: version.manifest.commit().map(|commit| commit.operation.name()),
            });
        }
        let tags = self.tags()?;
        let numbers =
            |of: fn(&Entry) -> u64| Arc::new(history.iter().map(|version| of(version) as i64).collect::<Int64Array>());
        let created: TimestampMicrosecondArray = history.iter().map(|version| version.created).collect();
        let tags_of = |version: &Entry| {
            let number = version.number;
            tags.iter().filter(move |(_, tagged)| **tagged == number).map(|(name, _)| name)
        };
        Ok(RecordBatch::try_from_iter([
            ("version", numbers(|version| version.number) as ArrayRef),
            ("created", Arc::new(created.with_timezone("UTC"))),
            ("rows", numbers(|version| version.rows)),
            ("layers", lists(history.iter().map(|version| &version.layers))),
            ("tags", lists(history.iter().map(tags_of))),
            (
                "operation",
                Arc::new(history.iter().map(|version| version.operation.as_deref()).collect::<StringArray>()),
            ),
        ])?)
    }
}
