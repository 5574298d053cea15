//! The log of slow statements.

use std::fmt::{self, Write};
use std::time::Duration;

use super::{Ending, Execution, Filter, Outcome};

/// The most bytes of raw SQL, and of parameters, in one line.
const MAX_LOGGED: usize = 2048;

pub(super) struct SlowLog {
    pub threshold: Duration,
    pub log_values: bool,
}

impl Filter for SlowLog {
    fn after(&self, execution: &Execution<'_>, outcome: &Outcome<'_>) {
        if outcome.elapsed < self.threshold {
            return;
        }
        // The error itself is left out, since databases quote values in theirs.
        let ending = match outcome.ending {
            Ending::Finished => "finished",
            Ending::Failed(_) => "failed",
            Ending::Abandoned => "abandoned",
            Ending::Refused => return,
        };
        let sql = match self.log_values {
            true => &Excerpt::of(format_args!("{}", execution.sql())).0,
            false => execution.merged_sql(),
        };
        tracing::warn!(
            target: "pool_jdbc_like::slow",
            elapsed = ?outcome.elapsed,
            rows = outcome.rows,
            ending,
            // Quoted and escaped, so that a line break in it starts no line of the log.
            ?sql,
            parameters = execution.parameters().map(tracing::field::debug),
            "slow statement",
        );
    }
}

/// The start of some formatted text. Formatting stops there, however large the value.
pub(super) struct Excerpt(String);

impl Excerpt {
    pub fn of(text: fmt::Arguments<'_>) -> Self {
        let mut excerpt = Self(String::new());
        if excerpt.write_fmt(text).is_err() {
            excerpt.0.push_str("...");
        }
        excerpt
    }
}

impl Write for Excerpt {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.floor_char_boundary(MAX_LOGGED - self.0.len());
        self.0.push_str(&text[..fitting]);
        (fitting == text.len()).then_some(()).ok_or(fmt::Error)
    }
}

impl fmt::Debug for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
