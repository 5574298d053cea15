//! Reads a result one page of rows at a time.

use super::SqliteConnection;
use super::backend::{Cached, Plan};
use super::error::translate;
use super::execute::Running;
use crate::backend::row::sqlite::{Page, PageWriter};
use crate::backend::{Error, Result, Value};

/// A result that is stepped through one page at a time.
pub struct Pages<'c> {
    running: Option<Running<'c>>,
    plan: Plan,
    /// An error is held back here until the rows before it have been returned.
    failure: Option<Error>,
    writer: PageWriter,
}

// SAFETY: it is not `Send` by itself only because it shares the connection, which is `Send` but not
// `Sync`. `start` borrows that mutably, so nothing else can reach it and the two move as one.
#[expect(unsafe_code)]
unsafe impl Send for Pages<'_> {}

impl<'c> Pages<'c> {
    pub fn start(
        connection: &'c mut SqliteConnection,
        cached: &mut Cached,
        params: &[Value<'_>],
    ) -> Result<Self> {
        let _call = connection.rules.interrupts.begin_call();
        Ok(Self {
            running: Some(connection.start(cached, params)?),
            plan: cached.plan.clone(),
            failure: None,
            writer: PageWriter::default(),
        })
    }

    /// Reads rows until a page is full or the result ends, and says whether there may be more.
    fn fill(&mut self) -> Result<bool> {
        let Some(running) = &mut self.running else {
            return Ok(false);
        };
        let connection = running.owner;
        let _call = connection.rules.interrupts.begin_call();
        connection.rules.start_clock();
        let mut rows = running.statement.raw_query();
        while let Some(row) = rows.next().map_err(|error| connection.step_error(error))? {
            let columns = || self.plan.columns(row.as_ref());
            if self.writer.push(row, columns).map_err(translate)? {
                // Dropping `rows` would reset the statement. It owns nothing, so nothing leaks.
                std::mem::forget(rows);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Iterator for Pages<'_> {
    type Item = Result<Page>;

    #[inline(never)]
    fn next(&mut self) -> Option<Self::Item> {
        match self.fill() {
            Ok(true) => {}
            Ok(false) => self.running = None,
            Err(error) => (self.running, self.failure) = (None, Some(error)),
        }
        let page = self.writer.take().map(Ok);
        page.or_else(|| self.failure.take().map(Err))
    }
}

impl Drop for Pages<'_> {
    fn drop(&mut self) {
        if let Some(running) = &mut self.running {
            // Dropping the rows resets the statement, which releases its locks.
            drop(running.statement.raw_query());
        }
    }
}
