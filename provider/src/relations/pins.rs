//! Which folder and version each dataset of a statement was found at, so that it can be planned on them again.

use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use ferrosql_dataset::{Access, Result};
use parking_lot::Mutex;

use super::{Named, Opened, request};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    /// What the statement asked for.
    pub request: String,
    pub root: String,
    pub version: u64,
    /// What qualified its columns.
    pub short_name: String,
}

#[derive(Debug, Default)]
pub(crate) struct Pins {
    given: Vec<Pin>,
    found: Mutex<Vec<Pin>>,
    warnings: Mutex<Vec<String>>,
}

impl Pins {
    pub fn new(given: Vec<Pin>) -> Self {
        Self { given, ..Self::default() }
    }

    /// In the order in which the statement names them.
    pub fn found(&self) -> Vec<Pin> {
        self.found.lock().clone()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lock().clone()
    }

    pub fn open(&self, request: &Named, access: &Access) -> Result<Opened> {
        let asked = request.identity();
        let opened = match self.given.iter().find(|pin| pin.request == asked) {
            Some(pin) => Opened { short_name: pin.short_name.clone(), ..request.open_at(pin, access)? },
            None => request.open(access)?,
        };
        let ((root, version), short_name) = (opened.found_at.clone(), opened.short_name.clone());
        self.found.lock().push(Pin { request: asked, root, version, short_name });
        self.warnings.lock().extend(opened.warnings.iter().cloned());
        Ok(opened)
    }

    /// `CREATE EXTERNAL TABLE` opens its dataset only when it is executed.
    pub fn cover_external_table(&self, plan: &mut LogicalPlan, access: &Access) -> Result<()> {
        if let LogicalPlan::Ddl(DdlStatement::CreateExternalTable(command)) = plan
            && command.file_type.eq_ignore_ascii_case("ferroload")
            && let [path] = &command.locations[..]
        {
            let asked = Named::Dataset(request::of_external_table(path, command)?);
            let (root, version) = self.open(&asked, access)?.found_at;
            if !self.given.is_empty() {
                command.locations = vec![root];
                command.options.retain(|key, _| key.trim_start_matches("format.") != "version");
                command.options.insert("version".to_owned(), version.to_string());
            }
        }
        Ok(())
    }
}
