//! A log of what happened in a case, which is printed if the case fails.

use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

/// Clones write to the same trace. The default trace records nothing.
#[derive(Clone, Default)]
pub(super) struct Trace {
    lines: Option<Arc<Mutex<Vec<String>>>>,
    key: Option<usize>,
}

impl Trace {
    pub fn recording() -> Self {
        let lines = Some(Arc::default());
        Self { lines, key: None }
    }

    /// The same trace, with each line marked as being about this key.
    pub fn for_key(&self, key: Option<usize>) -> Self {
        let lines = self.lines.clone();
        Self { lines, key }
    }

    pub fn log_action(&self, line: impl Display) {
        self.write("  - ", line);
    }

    pub fn log_result(&self, line: impl Display) {
        self.write("      ", line);
    }

    pub fn lines(&self) -> Vec<String> {
        (self.lines.as_ref()).map_or_else(Vec::new, |lines| lines.lock().clone())
    }

    fn write(&self, indent: &str, line: impl Display) {
        if let Some(lines) = &self.lines {
            let key = (self.key).map_or_else(String::new, |key| format!("key {key}: "));
            lines.lock().push(format!("{indent}{key}{line}"));
        }
    }
}
