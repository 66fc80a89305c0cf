//! The name of each class, for datasets that have `label` and `label_name`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use serde::{Deserialize, Serialize};

use super::fit::fit;
use crate::arrays::undictionaried;
use crate::manifest::Manifest;
use crate::{BlobReader, Error, Result, Rows, Table};

pub(super) const CLASS_COLUMNS: [&str; 2] = ["label", "label_name"];
/// Above this, `label` is taken for an id and not for a class.
pub(super) const MAX_CLASSES: usize = 100_000;

fn position(schema: &Schema, name: &str, is_right: fn(&DataType) -> bool) -> Option<usize> {
    let namesake = || schema.fields().iter().position(|field| field.name().eq_ignore_ascii_case(name));
    schema.index_of(name).ok().or_else(namesake).filter(|&at| is_right(undictionaried(schema.field(at).data_type())))
}

fn class_columns(schema: &Schema) -> Option<[usize; 2]> {
    Some([position(schema, "label", DataType::is_integer)?, position(schema, "label_name", DataType::is_string)?])
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Classes(BTreeMap<i64, String>);

impl Classes {
    fn recorded(manifest: &Manifest) -> Option<Self> {
        let classes = manifest.schema.iter().find(|entry| entry.name == "label")?.attrs.get("classes")?;
        serde_json::from_value(classes.clone()).ok().map(Self)
    }

    /// As the manifest records them, or else as the rows have them.
    pub fn of(table: &Table) -> Result<Self> {
        match Self::recorded(&table.dataset().manifest).filter(|_| class_columns(table.schema()).is_some()) {
            Some(recorded) => Ok(recorded),
            None => Self::default().recounted(table),
        }
    }

    /// As the rows have them. A class with no rows left keeps its number.
    pub fn recounted(self, table: &Table) -> Result<Self> {
        let Some(columns) = class_columns(table.schema()) else { return Ok(Self::default()) };
        let mut census = Census::default();
        for ids in table.runs(1) {
            let arrays = table.read(&Rows::all(ids), &columns, &BlobReader::default())?;
            if !census.count(&arrays[0], &arrays[1])? {
                return Ok(Self::default());
            }
        }
        Ok(census.classes(self))
    }

    /// Adds the classes that a write has brought. Returns false if another has given their names or numbers away.
    pub fn absorb(&mut self, new: &Self) -> bool {
        let names: HashSet<String> = self.0.values().cloned().collect();
        new.0.iter().all(|(label, name)| match self.0.insert(*label, name.clone()) {
            Some(known) => &known == name,
            None => !names.contains(name),
        })
    }

    pub fn record(&self, manifest: &mut Manifest) {
        if let Some(label) = manifest.schema.iter_mut().find(|entry| entry.name == "label") {
            if self.0.is_empty() {
                label.attrs.remove("classes");
            } else {
                label.attrs.insert("classes".to_owned(), serde_json::json!(self.0));
            }
        }
    }
}

/// How many rows have each number with each name. A corrected label may have left its old name behind.
#[derive(Default, Serialize, Deserialize)]
struct Census {
    counts: HashMap<i64, BTreeMap<String, u64>>,
    pairs: usize,
}

impl Census {
    /// Returns false once there are too many for them to be classes.
    fn count(&mut self, labels: &ArrayRef, names: &ArrayRef) -> Result<bool> {
        if self.pairs <= MAX_CLASSES {
            let (labels, names) = (cast(labels, &DataType::Int64)?, cast(names, &DataType::Utf8)?);
            let pairs = labels.as_primitive::<Int64Type>().iter().zip(names.as_string::<i32>());
            for (label, name) in pairs.filter_map(|(label, name)| label.zip(name)) {
                self.add(label, name, 1);
            }
        }
        Ok(self.pairs <= MAX_CLASSES)
    }

    fn add(&mut self, label: i64, name: &str, rows: u64) {
        let counts = self.counts.entry(label).or_default();
        if let Some(count) = counts.get_mut(name) {
            *count += rows;
        } else {
            counts.insert(name.to_owned(), rows);
            self.pairs += 1;
        }
    }

    /// Each name gets the number that most of its rows have. Where two want one, that which had it before keeps it.
    fn classes(&self, Classes(before): Classes) -> Classes {
        let pairs = self
            .counts
            .iter()
            .flat_map(|(&label, counts)| counts.iter().map(move |(name, &count)| (label, name, count)));
        let had = |label: i64, name: &String| before.get(&label) == Some(name);
        let mut pairs: Vec<_> = pairs.filter(|_| self.pairs <= MAX_CLASSES).collect();
        pairs.sort_unstable_by_key(|&(label, name, count)| (Reverse((count, had(label, name))), label, name));
        let mut named = HashSet::new();
        let (mut wishes, others): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|&(_, name, _)| named.insert(name));
        wishes.sort_by_key(|&(label, name, _)| !had(label, name));
        let mut classes = BTreeMap::new();
        for (label, name, _) in wishes {
            classes.entry(label).or_insert_with(|| name.clone());
        }
        let placed: HashSet<String> = classes.values().cloned().collect();
        let unplaced = before.iter().filter(|(_, name)| !placed.contains(*name)).map(|(&label, name)| (label, name));
        // A name may stand for two classes, as "crane" does.
        for (label, name) in unplaced.chain(others.into_iter().map(|(label, name, _)| (label, name))) {
            classes.entry(label).or_insert_with(|| name.clone());
        }
        Classes(classes)
    }
}

/// The classes of the rows that a write has brought.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen {
    /// Where the dataset has classes: those, old or new, that rows have been given.
    used: Classes,
    /// Where it has none.
    census: Census,
}

impl Seen {
    pub fn classes(&self) -> Classes {
        if self.census.pairs > 0 { self.census.classes(Classes::default()) } else { self.used.clone() }
    }

    pub fn merge(&mut self, other: Self) {
        self.used.0.extend(other.used.0);
        if self.census.pairs <= MAX_CLASSES {
            for (label, counts) in other.census.counts {
                counts.into_iter().for_each(|(name, rows)| self.census.add(label, &name, rows));
            }
        }
    }
}

/// The names of the classes of some rows.
pub(super) fn class_names(batch: &RecordBatch) -> Result<Option<ArrayRef>> {
    let names = position(batch.schema_ref(), "label_name", DataType::is_string);
    Ok(names.map(|names| cast(batch.column(names), &DataType::Utf8)).transpose()?)
}

/// Gives a source's classes the numbers that they have in the dataset.
pub(super) struct Numbering {
    /// Empty where the dataset has no classes, and the source's own numbers stand.
    labels_by_name: HashMap<String, Vec<i64>>,
    /// `None` until a new class comes, because finding it reads the labels.
    next_label: Option<i64>,
    table: Option<Table>,
    pub seen: Seen,
}

impl Numbering {
    /// `table` is the dataset that the rows are appended to.
    pub fn new(table: Option<Table>) -> Result<Self> {
        let mut labels_by_name: HashMap<String, Vec<i64>> = HashMap::new();
        for (label, name) in table.as_ref().map(Classes::of).transpose()?.unwrap_or_default().0 {
            labels_by_name.entry(name).or_default().push(label);
        }
        Ok(Self { labels_by_name, next_label: None, table, seen: Seen::default() })
    }

    pub fn known_names(&self) -> Vec<String> {
        self.labels_by_name.keys().cloned().collect()
    }

    /// Numbers those of `names` that are new, in that order, for the workers of a write to [`Self::learn`].
    pub fn number_new(&mut self, names: &[String]) -> Result<()> {
        for name in names {
            if !self.labels_by_name.contains_key(name) {
                self.label_of(name, None)?;
            }
        }
        Ok(())
    }

    pub fn new_classes(&self) -> Classes {
        self.seen.used.clone()
    }

    pub fn learn(&mut self, new: Classes) {
        self.labels_by_name.extend(new.0.into_iter().map(|(label, name)| (name, vec![label])));
    }

    /// Rows without a name may have numbers that no class has.
    fn first_free_label(&self) -> Result<i64> {
        let mut highest = self.labels_by_name.values().flatten().max().copied();
        for (table, [labels, _]) in self.table.iter().filter_map(|table| Some((table, class_columns(table.schema())?)))
        {
            for ids in table.runs(1) {
                let labels =
                    cast(&table.read(&Rows::all(ids), &[labels], &BlobReader::default())?[0], &DataType::Int64)?;
                highest = highest.max(arrow::compute::max(labels.as_primitive::<Int64Type>()));
            }
        }
        Ok(highest.map_or(0, |label| label.saturating_add(1)))
    }

    pub fn apply(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let schema = batch.schema_ref();
        if self.labels_by_name.is_empty() {
            if let Some([labels, names]) = class_columns(schema) {
                self.seen.census.count(batch.column(labels), batch.column(names))?;
            }
            return Ok(batch.clone());
        }
        let Some(names) = class_names(batch)? else { return Ok(batch.clone()) };
        let (mut fields, mut arrays) = (schema.fields().to_vec(), batch.columns().to_vec());
        let labels = position(schema, "label", |_| true).unwrap_or_else(|| {
            fields.push(Arc::new(Field::new("label", DataType::Null, true)));
            arrays.push(new_null_array(&DataType::Null, batch.num_rows()));
            arrays.len() - 1
        });
        let given = fit(&arrays[labels], &mut DataType::Int64).map_err(|error| error.at("column 'label'"))?;
        let pairs = given.as_primitive::<Int64Type>().iter().zip(names.as_string::<i32>());
        let renumber =
            |(label, name): (_, Option<&str>)| name.map_or(Ok(label), |name| self.label_of(name, label).map(Some));
        arrays[labels] = Arc::new(pairs.map(renumber).collect::<Result<Int64Array>>()?);
        fields[labels] = Arc::new(Field::new(fields[labels].name(), arrays[labels].data_type().clone(), true));
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
    }

    fn label_of(&mut self, name: &str, given: Option<i64>) -> Result<i64> {
        let label = match self.labels_by_name.get(name).map(Vec::as_slice) {
            Some([only]) => Ok(*only),
            Some(several) => given.filter(|label| several.contains(label)).ok_or_else(|| {
                Error::argument(format_args!(
                    "the class '{name}' has the labels {several:?} in the dataset; give one of them"
                ))
            }),
            None if self.seen.used.0.len() >= MAX_CLASSES => Err(Error::argument(format_args!(
                "label_name has over {MAX_CLASSES} classes; if it does not name the labels, leave it out"
            ))),
            None => {
                let label = self.next_label.map_or_else(|| self.first_free_label(), Ok)?;
                self.next_label = Some(label.saturating_add(1));
                self.labels_by_name.insert(name.to_owned(), vec![label]);
                Ok(label)
            }
        }?;
        self.seen.used.0.entry(label).or_insert_with(|| name.to_owned());
        Ok(label)
    }
}
