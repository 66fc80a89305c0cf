//! The table's columns: their names, their types, and the sources that give their values.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Schema};

use super::layout::Layout;
use super::source::Source;
use super::types::Sightings;
use crate::index::IndexFile;
use crate::manifest::{DeclaredColumns, Modality};
use crate::{Dataset, Result, is_blob};

pub(crate) const STRUCTURAL_NAMES: [&str; 4] = ["sample_id", "shard_id", "basename", "shard"];

#[derive(Debug)]
pub(crate) struct Column {
    pub field: Field,
    /// As its writer gave it. The field's may have a suffix.
    pub given_name: String,
    pub content: Content,
    /// Positions in `Table::sources`. Per row, the first that has a value gives it.
    pub sources: Vec<usize>,
}

#[derive(Debug)]
pub(crate) enum Content {
    SampleId,
    Basename,
    Blob {
        modality: String,
        as_reference: bool,
    },
    /// Always directly after its blob.
    BlobLength {
        modality: String,
    },
    Value {
        stored_name: String,
    },
}

/// A column that has been met in some source, before it has its final name and type.
struct Found<'a> {
    field: Field,
    stored_name: String,
    /// `None` for a blob.
    sightings: Option<Sightings<'a>>,
    sources: Vec<usize>,
}

#[derive(Default)]
struct Finder<'a> {
    found: Vec<Found<'a>>,
    by_name: HashMap<String, Vec<usize>>,
    /// All the entries of a layer share one declaration.
    last_declared: Option<(&'a DeclaredColumns, Schema)>,
}

impl<'a> Finder<'a> {
    /// Joins `field` to the first column of its name that `joins` accepts, or else starts a column.
    fn note(
        &mut self,
        source: usize,
        field: &Field,
        joins: impl Fn(&mut Found<'a>) -> bool,
        new: impl Fn() -> Found<'a>,
    ) {
        let namesakes = self.by_name.entry(field.name().clone()).or_default();
        let position = namesakes.iter().copied().find(|&at| joins(&mut self.found[at])).unwrap_or_else(|| {
            namesakes.push(self.found.len());
            self.found.push(new());
            self.found.len() - 1
        });
        let sources = &mut self.found[position].sources;
        if sources.last() != Some(&source) {
            sources.push(source);
        }
    }

    fn blob(&mut self, source: usize, field: &Field) {
        let new = || Found {
            field: field.clone().with_data_type(DataType::LargeBinary),
            stored_name: field.name().clone(),
            sightings: None,
            sources: Vec::new(),
        };
        self.note(source, field, |found| found.sightings.is_none(), new);
    }

    fn value(&mut self, source: usize, field: &Field, stored_name: &str, origin: Option<(&'a IndexFile, usize)>) {
        let joins = |found: &mut Found<'a>| {
            found.stored_name == stored_name
                && found.sightings.as_mut().is_some_and(|seen| seen.add(field.data_type(), origin))
        };
        let new = || Found {
            field: field.clone(),
            stored_name: stored_name.to_owned(),
            sightings: Some(Sightings::new(field.data_type(), origin)),
            sources: Vec::new(),
        };
        self.note(source, field, joins, new);
    }

    fn declared(&mut self, source: usize, columns: &'a DeclaredColumns) -> Result<()> {
        let schema = match self.last_declared.take() {
            Some((last, schema)) if std::ptr::eq(last, columns) => schema,
            _ => columns.schema()?,
        };
        for field in schema.fields() {
            if is_blob(field.data_type()) {
                self.blob(source, field);
            } else {
                self.value(source, field, columns.stored_name(field.name()), None);
            }
        }
        self.last_declared = Some((columns, schema));
        Ok(())
    }

    /// Notes the columns of files that no manifest describes.
    fn files(&mut self, source: usize, declared: &BTreeMap<String, Modality>, layouts: &[&'a Layout]) {
        let stored: BTreeSet<&String> = layouts.iter().flat_map(|layout| layout.blobs.keys()).collect();
        for modality in declared.keys().chain(stored) {
            self.blob(source, &Field::new(modality, DataType::LargeBinary, true));
        }
        for layout in layouts {
            for position in layout.value_positions() {
                let field = &layout.file.fields()[position];
                self.value(source, field, field.name(), Some((&layout.file, position)));
            }
        }
    }
}

/// With `base_columns` false, the base gives only `sample_id` and `basename`.
pub(super) fn resolve(dataset: &Dataset, sources: &[Source], base_columns: bool) -> Result<Vec<Column>> {
    let manifest = &dataset.manifest;
    let mut finder = Finder::default();
    for (position, source) in sources.iter().enumerate() {
        let (declared, modalities) = match source.entry() {
            Some(entry) => (manifest.layer_facts(entry).map(|facts| &facts.columns), &entry.modalities),
            None if base_columns => (manifest.extension().and_then(|ours| ours.columns.as_ref()), &manifest.modalities),
            None => continue,
        };
        match declared {
            Some(columns) => finder.declared(position, columns).map_err(|error| error.at(dataset.root()))?,
            None => finder.files(position, modalities, &source.layouts()?),
        }
    }
    name_columns(finder.found)
}

fn name_columns(found: Vec<Found<'_>>) -> Result<Vec<Column>> {
    let mut names = Names {
        wanted: found.iter().map(|column| column.field.name().to_lowercase()).collect(),
        taken: HashSet::new(),
        hidden: STRUCTURAL_NAMES.map(str::to_owned).into(),
    };
    let mut structural = |name: &str, data_type, content| Column {
        field: Field::new(names.claim(name, true), data_type, false),
        given_name: name.to_owned(),
        content,
        sources: vec![0],
    };
    let mut columns = vec![
        structural("sample_id", DataType::Int64, Content::SampleId),
        structural("basename", DataType::Utf8, Content::Basename),
    ];
    for Found { field, stored_name, sightings, mut sources } in found {
        let given_name = field.name().clone();
        // Our writer stores a column under another name to keep it clear of the hidden ones.
        let name = names.claim(&given_name, stored_name != given_name || sightings.is_none());
        let field = field.with_name(&name).with_nullable(true);
        if let Some(sightings) = sightings {
            let field = field.with_data_type(sightings.data_type()?);
            columns.push(Column { field, given_name, content: Content::Value { stored_name }, sources });
            continue;
        }
        // For blobs the base comes first, and then the layers from last to first.
        let layers_start = usize::from(sources[0] == 0);
        sources[layers_start..].reverse();
        names.hidden.insert(format!("{stored_name}_off"));
        let length = Field::new(names.claim(&format!("{name}_len"), true), DataType::Int64, true);
        let content = Content::Blob { modality: stored_name.clone(), as_reference: false };
        columns.push(Column { field, given_name, content, sources: sources.clone() });
        let (given_name, content) = (length.name().clone(), Content::BlobLength { modality: stored_name });
        columns.push(Column { field: length, given_name, content, sources });
    }
    Ok(columns)
}

/// Hands out names that differ in more than case, because SQL ignores it.
struct Names {
    /// A suffixed name must not take one that a later column has of its own.
    wanted: HashSet<String>,
    taken: HashSet<String>,
    hidden: HashSet<String>,
}

impl Names {
    fn claim(&mut self, name: &str, may_shadow_hidden: bool) -> String {
        let name = free_name(name, |candidate| {
            let folded = candidate.to_lowercase();
            let reserved = if candidate == name {
                !may_shadow_hidden && self.hidden.contains(candidate)
            } else {
                self.wanted.contains(&folded)
            };
            !reserved && !self.taken.contains(&folded)
        });
        self.taken.insert(name.to_lowercase());
        name
    }
}

/// The first of `name`, `name_1`, `name_2` and so on that `is_free` accepts.
pub fn free_name(name: &str, is_free: impl Fn(&str) -> bool) -> String {
    let mut candidates = std::iter::once(name.to_owned()).chain((1u64..).map(|suffix| format!("{name}_{suffix}")));
    candidates.find(|candidate| is_free(candidate)).expect("the suffixes do not run out")
}
