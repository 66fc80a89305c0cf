//! What SQL can ask of files.

use encoding_rs::Encoding;
use ferrosql_dataset::request::Argument;
use ferrosql_dataset::{Error, ErrorKind, Result};

use super::Format;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FileRequest {
    /// Files, folders, globs or brace ranges, as they were written. A URL may hold a secret.
    pub paths: Vec<String>,
    pub options: Options,
}

impl std::fmt::Debug for FileRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.options.fmt(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    pub format: Option<Format>,
    /// Stored names, each with the name that it is to have.
    pub rename: Vec<(String, String)>,
    /// The only stored columns to read, by their new names.
    pub columns: Option<Vec<String>>,
    /// Adds a column with each row's file.
    pub filename: bool,
    /// Takes the types of a text format from every line, and not from the first of some files.
    pub infer_all: bool,
    pub encoding: Option<&'static Encoding>,
    pub separator: Option<u8>,
    pub header: Option<bool>,
    /// The lines above the header.
    pub skip: Option<usize>,
    pub all_text: bool,
    /// The key under which a JSON document has its array of rows.
    pub field: Option<String>,
}

/// Each option with what it takes, and the formats that it is for unless those are all.
const OPTIONS: [(&str, &str, &[Format]); 11] = [
    ("format", "'parquet', 'arrow', 'csv', 'tsv', 'json', 'jsonl' or 'text'", &[]),
    ("rename", "old names and new ones, such as {'txt': 'text'}", &[]),
    ("columns", "a list of names, such as ['text', 'label']", &[]),
    ("filename", "true or false", &[]),
    ("infer_all", "true or false", &[]),
    ("encoding", "the name of one, such as 'cp1252'", &[Format::Csv, Format::Json, Format::Text]),
    ("separator", "one ASCII character other than a quote, a space or a line break", &[Format::Csv]),
    ("header", "true or false", &[Format::Csv]),
    ("skip", "a number of lines", &[Format::Csv]),
    ("all_text", "true or false", &[Format::Csv]),
    ("field", "a key", &[Format::Json]),
];

fn misuse(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Query, message)
}

impl FileRequest {
    /// All but the first imply a format.
    pub const FUNCTIONS: [&str; 4] = ["read_files", "read_parquet", "read_csv", "read_json"];

    pub fn of_path(path: &str) -> Self {
        Self { paths: vec![path.to_owned()], options: Options::default() }
    }

    /// A call of one of the [`Self::FUNCTIONS`]. Names are in lower case.
    pub fn of_call(function: &str, positional: &[Argument], named: Vec<(String, Argument)>) -> Result<Self> {
        let paths = match positional {
            [Argument::Text(path)] => vec![path.clone()],
            [Argument::List(paths)] => paths.clone(),
            _ => {
                let usage = "takes a path or a list of them, and then options such as filename => true";
                return Err(misuse(format_args!("{function} {usage}")));
            }
        };
        let mut options = Options { format: Format::of_extension(&function["read_".len()..]), ..Options::default() };
        for (name, value) in named {
            let Some((_, takes, _)) = OPTIONS.iter().find(|(known, ..)| *known == name) else {
                let known = OPTIONS.map(|(name, ..)| name).join(", ");
                return Err(misuse(format_args!("{function}: '{name}' is none of its options: {known}")));
            };
            options.set(&name, value).ok_or_else(|| misuse(format_args!("{function}: {name} takes {takes}")))?;
        }
        Ok(Self { paths, options })
    }
}

impl Options {
    /// `None` if the value does not suit the option.
    fn set(&mut self, option: &str, value: Argument) -> Option<()> {
        match (option, value) {
            ("format", Argument::Text(name)) => {
                self.format = Some(Format::of_extension(&name.to_lowercase())?);
                self.separator = self.separator.or(name.eq_ignore_ascii_case("tsv").then_some(b'\t'));
            }
            ("rename", Argument::Pairs(pairs)) => self.rename = pairs,
            ("columns", Argument::List(names)) if !names.is_empty() => self.columns = Some(names),
            ("filename", Argument::Flag(flag)) => self.filename = flag,
            ("infer_all", Argument::Flag(flag)) => self.infer_all = flag,
            ("encoding", Argument::Text(name)) => {
                // Python spells `latin1` and `shift_jis` as `latin-1` and `shift-jis`.
                let labels = [name.clone(), name.replace(['-', '_'], "")];
                self.encoding = Some(labels.iter().find_map(|at| Encoding::for_label_no_replacement(at.as_bytes()))?);
            }
            ("separator", Argument::Text(text)) => match text.as_bytes() {
                b"\\t" => self.separator = Some(b'\t'),
                [byte] if !b"\" \r\n".contains(byte) => self.separator = Some(*byte),
                _ => return None,
            },
            ("header", Argument::Flag(flag)) => self.header = Some(flag),
            ("skip", Argument::Number(lines)) => self.skip = Some(lines as usize),
            ("all_text", Argument::Flag(flag)) => self.all_text = flag,
            ("field", Argument::Text(key)) => self.field = Some(key),
            _ => return None,
        }
        Some(())
    }

    /// Refuses an option that would have no effect.
    pub fn check_for(&self, format: Format) -> Result<()> {
        let is_given = |name: &str| match name {
            "encoding" => self.encoding.is_some(),
            "separator" => self.separator.is_some(),
            "header" => self.header.is_some(),
            "skip" => self.skip.is_some(),
            "all_text" => self.all_text,
            "field" => self.field.is_some(),
            _ => false,
        };
        match OPTIONS.iter().find(|(name, _, formats)| is_given(name) && !formats.contains(&format)) {
            Some((name, ..)) => Err(misuse(format_args!("{name} does not apply to {} files", format.name()))),
            None => Ok(()),
        }
    }

    /// What a stored column is called in the table. `None` if it is left out.
    pub fn name_of<'a>(&'a self, stored: &'a str) -> Option<&'a str> {
        let is = |name: &str, other: &str| name == other || name.to_lowercase() == other.to_lowercase();
        let name = self.rename.iter().find(|(old, _)| is(old, stored)).map_or(stored, |(_, new)| new);
        self.columns.as_ref().is_none_or(|wanted| wanted.iter().any(|wanted| is(wanted, name))).then_some(name)
    }
}
