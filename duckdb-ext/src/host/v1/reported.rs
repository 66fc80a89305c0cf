//! The stable API shows a function no settings. So our macros pass them to a function that remembers them.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::BooleanArray;
use arrow::datatypes::DataType;

use crate::functions::{Function, Output, text_list, texts_at};
use crate::settings::{self, Settings};

const REPORT: &str = "ferrosql_report_settings";

/// One database's settings, as last reported.
#[derive(Clone, Default)]
pub(super) struct Reported(Arc<Mutex<Settings>>);

impl Reported {
    pub fn settings(&self) -> Settings {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn function(&self) -> Function {
        let known = Arc::clone(&self.0);
        Function {
            name: REPORT,
            parameters: vec![text_list(); settings::NAMES.len()],
            constants: 0,
            result: DataType::Boolean,
            media: None,
            body: Box::new(move |_, arguments| {
                let values = std::array::from_fn(|at| texts_at(&arguments[at], 0).unwrap_or_default());
                let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
                let newer = Settings::new(&values, &known.stores);
                known.update(newer);
                Ok(Output::Values(Arc::new(BooleanArray::from(vec![true; arguments[0].len()]))))
            }),
        }
    }
}

/// The expression that reports the current settings.
pub(super) fn expression() -> String {
    let values = settings::NAMES.map(|(name, is_list)| match is_list {
        true => format!("current_setting('{name}')"),
        false => format!("[CAST(current_setting('{name}') AS VARCHAR)]"),
    });
    format!("{REPORT}({})", values.join(", "))
}
