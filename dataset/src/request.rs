//! What SQL can ask of a dataset, and the rules for its options, which are the same in every engine.

use arrow::array::RecordBatch;

use crate::{Access, Dataset, Error, ErrorKind, Result, Table, Version};

/// A table that SQL has asked for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    path: String,
    view: View,
    version: Version,
    layers: Option<Vec<String>>,
    lacking: Option<String>,
    refs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum View {
    Joined,
    Layer(String),
    Layers,
    Versions,
}

/// A constant in a call of one of the table functions.
#[derive(Debug)]
pub enum Argument {
    Text(String),
    Number(u64),
    Flag(bool),
    List(Vec<String>),
    /// Keys, each with its value.
    Pairs(Vec<(String, String)>),
}

#[derive(Debug)]
pub enum Relation {
    Table(Table),
    Listing(RecordBatch),
}

#[derive(Debug)]
pub struct Answer {
    pub relation: Relation,
    /// The same request, tied to the folder and the version that it found.
    pub pinned: Request,
    /// The same request, tied to the folder alone, if it asks for a table that rows can be added to.
    pub latest: Option<Request>,
    /// What qualifies its columns where the query gives no alias.
    pub short_name: String,
}

/// The path is left out, because a URL may hold a secret.
impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").field("view", &self.view).field("version", &self.version).finish_non_exhaustive()
    }
}

fn misuse(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Query, message)
}

impl Request {
    pub const FUNCTIONS: [&str; 4] = ["read_ferroload", "ferroload_layer", "ferroload_layers", "ferroload_versions"];

    pub fn of_path(path: &str) -> Self {
        Self {
            path: path.to_owned(),
            view: View::Joined,
            version: Version::Head,
            layers: None,
            lacking: None,
            refs: false,
        }
    }

    /// A call of one of the [`Self::FUNCTIONS`]. Names are in lower case.
    pub fn of_call(function: &str, positional: &[Argument], named: Vec<(String, Argument)>) -> Result<Self> {
        let (path, view) = match (function, positional) {
            ("read_ferroload", [Argument::Text(path)]) => (path, View::Joined),
            ("ferroload_layers", [Argument::Text(path)]) => (path, View::Layers),
            ("ferroload_versions", [Argument::Text(path)]) => (path, View::Versions),
            ("ferroload_layer", [Argument::Text(path), Argument::Text(layer)]) => (path, View::Layer(layer.clone())),
            _ => {
                let usage = if function == "ferroload_layer" { "a path and a layer's name" } else { "a path" };
                return Err(misuse(format_args!("{function} takes {usage}, and then options such as version => 2")));
            }
        };
        let request = Self { view, ..Self::of_path(path) };
        let request = named.into_iter().try_fold(request, |request, (name, value)| request.with(&name, value));
        request.map_err(|error| error.at(function))
    }

    /// The error for an argument, as `written`, that is no [`Argument`].
    pub fn unusable(function: &str, written: impl std::fmt::Display) -> Error {
        misuse(format_args!("{function}: {written} is not a constant that it can take"))
    }

    /// From options that are all text, such as those of `CREATE EXTERNAL TABLE`.
    pub fn of_options<'a>(path: &str, mut options: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        options.try_fold(Self::of_path(path), |request, (name, text)| {
            let value = match (name, text.parse(), text.to_lowercase().parse()) {
                ("layers", ..) => Argument::List(
                    text.split(',').map(str::trim).filter(|layer| !layer.is_empty()).map(str::to_owned).collect(),
                ),
                ("version", Ok(number), _) => Argument::Number(number),
                ("refs", _, Ok(flag)) => Argument::Flag(flag),
                _ => Argument::Text(text.to_owned()),
            };
            request.with(name, value)
        })
    }

    fn with(mut self, option: &str, value: Argument) -> Result<Self> {
        match (option, value, &self.view) {
            ("version", Argument::Number(number), _) => self.version = Version::Number(number),
            ("version", Argument::Text(tag), _) => self.version = Version::Tag(tag),
            ("version", ..) => return Err(misuse("version takes a number or a tag")),
            ("layers", Argument::List(names), View::Joined) => self.layers = Some(names),
            ("layers", _, View::Joined) => return Err(misuse("layers takes a list of names, such as ['captions']")),
            ("lacking", Argument::Text(layer), View::Joined) => self.lacking = Some(layer),
            ("lacking", _, View::Joined) => return Err(misuse("lacking takes a layer's name")),
            ("refs", Argument::Flag(refs), View::Joined | View::Layer(_)) => self.refs = refs,
            ("refs", _, View::Joined | View::Layer(_)) => return Err(misuse("refs takes true or false")),
            (_, _, View::Joined) => {
                return Err(misuse(format_args!("'{option}' is none of its options: version, layers, lacking, refs")));
            }
            _ => return Err(misuse(format_args!("it has no option '{option}'"))),
        }
        Ok(self)
    }

    /// As it was written, so it may hold a secret.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn open(&self, access: &Access) -> Result<Answer> {
        let root = access.locate(&self.path)?;
        let dataset = Dataset::open(&root, &self.version, access)?;
        let pinned = Self { path: root.to_string(), version: Version::Number(dataset.version()), ..self.clone() };
        let shown = |table: Table| Relation::Table(if self.refs { table.with_references() } else { table });
        let relation = match &self.view {
            View::Joined => {
                let table = Table::new(dataset, self.layers.as_deref())?;
                shown(self.lacking.iter().try_fold(table, |table, layer| table.lacking(layer))?)
            }
            View::Layer(name) => shown(Table::of_layer(dataset, name)?),
            View::Layers => Relation::Listing(dataset.layer_listing()?),
            View::Versions => Relation::Listing(dataset.version_listing()?),
        };
        let written_name = std::path::Path::new(&self.path).file_name().and_then(|name| name.to_str());
        // The end of a URL may be a signature.
        let written_name = written_name.filter(|_| !root.is_remote());
        let short_name = if let View::Layer(name) = &self.view { name } else { written_name.unwrap_or(root.name()) };
        let is_whole = (&self.view, &self.version, &self.lacking) == (&View::Joined, &Version::Head, &None);
        let latest = is_whole.then(|| Self { version: Version::Head, ..pinned.clone() });
        Ok(Answer { relation, pinned, latest, short_name: short_name.to_owned() })
    }

    /// The folder and the version that a pinned request is tied to.
    pub fn pin(&self) -> Option<(&str, u64)> {
        if let Version::Number(number) = self.version { Some((&self.path, number)) } else { None }
    }

    /// The same request of the folder `root`, and of the version `number` unless it states a number itself.
    #[must_use]
    pub fn pinned_to(&self, root: &str, number: u64) -> Self {
        let version = Version::Number(self.pin().map_or(number, |(_, stated)| stated));
        Self { path: root.to_owned(), version, ..self.clone() }
    }

    /// A name that differs between any two pinned requests.
    pub fn identity(&self) -> String {
        let mut identity = match &self.version {
            Version::Head => self.path.clone(),
            Version::Number(number) => format!("{}@{number}", self.path),
            Version::Tag(tag) => format!("{}@{tag}", self.path),
        };
        if *self != (Self { version: self.version.clone(), ..Self::of_path(&self.path) }) {
            identity += &format!("{:?}", (&self.view, &self.layers, &self.lacking, self.refs));
        }
        identity
    }
}
