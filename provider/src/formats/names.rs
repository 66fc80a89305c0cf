//! Column names that SQL can tell apart.

use std::collections::HashSet;

use ferrosql_dataset::free_name;

/// The names given out so far. SQL ignores case, and so does this.
#[derive(Default)]
pub(crate) struct Names(HashSet<String>);

impl Names {
    /// For a table that may be written: the writer makes `sample_id` afresh, and would drop a column of that name.
    pub fn for_import() -> Self {
        Self(HashSet::from(["sample_id".to_owned()]))
    }

    pub fn is_free(&self, name: &str) -> bool {
        !self.0.contains(&name.to_lowercase())
    }

    /// `wanted`, with a number after it if it is taken.
    pub fn take(&mut self, wanted: &str) -> String {
        let name = free_name(wanted, |name| self.is_free(name));
        self.0.insert(name.to_lowercase());
        name
    }

    /// Also keeps `<name>_len` for the blob's size.
    pub fn take_for_blob(&mut self, wanted: &str) -> String {
        let name = free_name(wanted, |name| self.is_free(name) && self.is_free(&format!("{name}_len")));
        self.0.extend([name.to_lowercase(), format!("{name}_len").to_lowercase()]);
        name
    }
}
