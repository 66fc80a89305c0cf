//! What a statement names: a dataset, files, or a path that may be either.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::TableFactor;
use ferrosql_dataset::request::Request;
use ferrosql_dataset::{Access, Dataset, Error, ErrorKind, Result};

use super::Pin;
use super::request::{Opened, Params, arguments};
use crate::files::{FileRequest, FileTable, Format, TABLE_FILES};
use crate::paths::is_glob;

/// Starts the root of a pin on files. The rest is the working folder, and the version is the table's stamp.
const FILES_PIN: &str = "files:";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Named {
    Dataset(Request),
    Files(FileRequest),
    Either(Request, FileRequest),
}

impl Named {
    pub fn of_path(path: &str) -> Self {
        Self::Either(Request::of_path(path), FileRequest::of_path(path))
    }

    /// `None` if the relation is neither a quoted path nor one of our functions.
    pub fn of_relation(relation: &TableFactor, params: &Params) -> Result<Option<Self>> {
        if let TableFactor::Table { name, args, .. } = relation
            && let [part] = &name.0[..]
            && let Some(name) = part.as_ident()
        {
            let function = name.value.to_lowercase();
            match args {
                None if name.quote_style == Some('\'') => return Ok(Some(Self::of_path(&name.value))),
                Some(args) if FileRequest::FUNCTIONS.contains(&function.as_str()) => {
                    let (positional, named) = arguments(&function, &args.args, params)?;
                    return Ok(Some(Self::Files(FileRequest::of_call(&function, &positional, named)?)));
                }
                Some(args) if Request::FUNCTIONS.contains(&function.as_str()) => {
                    let (positional, named) = arguments(&function, &args.args, params)?;
                    return Ok(Some(Self::Dataset(Request::of_call(&function, &positional, named)?)));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn identity(&self) -> String {
        match self {
            Self::Dataset(request) | Self::Either(request, _) => request.identity(),
            Self::Files(request) => format!("{:?}{:?}", request.paths, request.options),
        }
    }

    pub fn open(&self, access: &Access) -> Result<Opened> {
        match self {
            Self::Dataset(request) => Opened::of_dataset(request, access),
            Self::Files(request) => open_files(request, access),
            Self::Either(dataset, files) => open_either(dataset, files, access),
        }
    }

    /// Opens what was found when `pin` was taken.
    pub fn open_at(&self, pin: &Pin, access: &Access) -> Result<Opened> {
        let (request, folder) = match (self, pin.root.strip_prefix(FILES_PIN)) {
            (Self::Dataset(request), _) | (Self::Either(request, _), None) => {
                return Opened::of_dataset(&request.pinned_to(&pin.root, pin.version), access);
            }
            (Self::Files(request) | Self::Either(_, request), folder) => (request, folder.unwrap_or_default()),
        };
        let paths = request.paths.iter().map(|path| seen_from(folder, path)).collect();
        let opened = open_files(&FileRequest { paths, options: request.options.clone() }, access)?;
        if opened.found_at.1 != pin.version {
            let place = access.locate(&seen_from(folder, &request.paths[0]))?;
            return Err(Error::argument("its files have changed since the query was first planned").at(place));
        }
        Ok(Opened { found_at: (pin.root.clone(), pin.version), ..opened })
    }
}

fn working_folder() -> String {
    std::env::current_dir().map(|folder| folder.display().to_string()).unwrap_or_default()
}

fn seen_from(folder: &str, path: &str) -> String {
    if path.starts_with('/') || path.starts_with("~/") || path.contains("://") || folder == working_folder() {
        path.to_owned()
    } else if is_glob(path) {
        format!("{}/{path}", glob::Pattern::escape(folder))
    } else {
        format!("{folder}/{path}")
    }
}

fn open_files(request: &FileRequest, access: &Access) -> Result<Opened> {
    let (table, warnings) = FileTable::open(request, access)?;
    let places = request.paths.iter().map(|path| access.locate(path)).collect::<Result<Vec<_>>>()?;
    // As in DuckDB, `FROM 'labels.csv'` is the table `labels`.
    let name = if table.files.len() == 1 && Format::of_name(table.files[0].location.name()).is_some() {
        table.files[0].location.name().split('.').next().unwrap_or_default()
    } else {
        places[0].name()
    };
    let shown: Vec<String> = places.iter().map(ToString::to_string).collect();
    let all = xxhash_rust::xxh3::xxh3_64(shown.join("\n").as_bytes());
    Ok(Opened {
        identity: format!("{}@{:x}", shown[0], table.stamp ^ all),
        short_name: name.to_owned(),
        found_at: (format!("{FILES_PIN}{}", working_folder()), table.stamp),
        warnings,
        provider: Arc::new(table),
    })
}

/// A dataset goes before files. In a store, the likelier of the two is tried first, since each try takes requests.
fn open_either(dataset: &Request, files: &FileRequest, access: &Access) -> Result<Opened> {
    let place = access.locate(&files.paths[0])?;
    let is_missing = |error: &Error| error.kind() == ErrorKind::NotFound;
    let names_files = Format::of_name(place.name()).is_some() || place.to_string().contains(['*', '?', '[', '{']);
    if place.is_remote() && names_files {
        return open_files(files, access).or_else(|error| {
            if is_missing(&error) { Opened::of_dataset(dataset, access).or(Err(error)) } else { Err(error) }
        });
    }
    let no_dataset = match Opened::of_dataset(dataset, access) {
        Err(error) if is_missing(&error) && !Dataset::is_at(&place) => error,
        found => return found,
    };
    open_files(files, access).map_err(|error| match place.local_path() {
        _ if !is_missing(&error) && !place.is_on_the_web() => error,
        Some(path) if !path.is_dir() => {
            if names_files {
                error
            } else {
                no_dataset
            }
        }
        _ if place.is_remote() || error.to_string().ends_with(TABLE_FILES.what) => {
            let advice = "media files and tars need importing first, as by ferrosql import";
            Error::not_found(format_args!("{no_dataset}; nor does it have {}; {advice}", TABLE_FILES.what))
        }
        _ => Error::not_found(format_args!("{no_dataset}; {error}")),
    })
}
