//! Reads a result one page of rows at a time.

use super::SqliteConnection;
use super::backend::Plan;
use super::error::translate;
use super::execute::Running;
use crate::backend::row::sqlite::{Page, Room};
use crate::backend::{CachedStatement, Error, Result, Value};

impl SqliteConnection {
    pub(super) fn run_stream(
        &self,
        cached: &mut CachedStatement<Plan>,
        params: &[Value<'_>],
    ) -> Result<Pages<'_>> {
        let _call = self.limits.activity.begin_call();
        Ok(Pages {
            running: Some(self.start(cached, params)?),
            plan: cached.plan.clone(),
            failure: None,
            room: Room::default(),
        })
    }
}

/// A result that is stepped through one page at a time.
pub struct Pages<'c> {
    running: Option<Running<'c>>,
    plan: Plan,
    /// Reported after the rows that came before it.
    failure: Option<Error>,
    room: Room,
}

impl Pages<'_> {
    /// Says whether there may be more.
    fn fill(&mut self, page: &mut Option<Page>) -> Result<bool> {
        let Some(running) = &mut self.running else {
            return Ok(false);
        };
        let connection = running.connection;
        let _call = connection.limits.activity.begin_call();
        connection.limits.start_clock();
        let mut rows = running.statement.raw_query();
        while let Some(row) = rows.next().map_err(|error| connection.explain(error))? {
            let page =
                page.get_or_insert_with(|| Page::new(self.plan.columns(row.as_ref()), self.room));
            page.push(row).map_err(translate)?;
            if page.is_full() {
                // It owns nothing, and its drop would reset the statement.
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
        let mut page = None;
        match self.fill(&mut page) {
            Ok(true) => {}
            Ok(false) => self.running = None,
            Err(error) => (self.running, self.failure) = (None, Some(error)),
        }
        let Some(page) = page else {
            return self.failure.take().map(Err);
        };
        self.room = page.room();
        Some(Ok(page))
    }
}

impl Drop for Pages<'_> {
    fn drop(&mut self) {
        if let Some(running) = &mut self.running {
            // Resets it.
            drop(running.statement.raw_query());
        }
    }
}

/// Pages whose connection is borrowed mutably for as long as they live.
pub struct ExclusivePages<'c>(pub Pages<'c>);

// SAFETY: `Pages` is not `Send` only because it shares the connection, which is `Send` but not
// `Sync`. Under the mutable borrow nothing else can reach the connection, so the two move as one.
#[expect(unsafe_code)]
unsafe impl Send for ExclusivePages<'_> {}

impl Iterator for ExclusivePages<'_> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}
