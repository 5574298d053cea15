//! The rows of a result that a back end is still reading.

use std::fmt;
use std::task::{Context, Poll};

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};

#[cfg(feature = "sqlite")]
use super::row::sqlite::{Page, PageRows};
use super::{Result, Row};

/// A result's rows, as they arrive.
pub struct RowStream<'a>(Source<'a>);

enum Source<'a> {
    Rows(BoxStream<'a, Result<Row>>),
    /// The rest of one page, and the pages after it.
    #[cfg(feature = "sqlite")]
    Pages(Option<PageRows>, BoxStream<'a, Result<Page>>),
}

impl<'a> RowStream<'a> {
    /// Wraps a stream, which will not be polled after an error or its end.
    pub fn new(rows: impl Stream<Item = Result<Row>> + Send + 'a) -> Self {
        Self(Source::Rows(rows.boxed()))
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn of_pages(pages: impl Stream<Item = Result<Page>> + Send + 'a) -> Self {
        Self(Source::Pages(None, pages.boxed()))
    }

    /// Takes a row that needs no poll. One of SQLite's costs so little that a poll would show.
    #[inline(always)]
    pub(crate) fn take_buffered(&mut self) -> Option<Row> {
        match &mut self.0 {
            Source::Rows(_) => None,
            #[cfg(feature = "sqlite")]
            Source::Pages(page, _) => page.as_mut()?.next(),
        }
    }

    #[inline(always)]
    pub(crate) fn poll_row(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        match &mut self.0 {
            Source::Rows(rows) => rows.poll_next_unpin(context),
            #[cfg(feature = "sqlite")]
            Source::Pages(page, pages) => match page.as_mut().and_then(Iterator::next) {
                Some(row) => Poll::Ready(Some(Ok(row))),
                None => pages.poll_next_unpin(context).map_ok(|next| {
                    let first = page.insert(next.into_rows()).next();
                    first.expect("a page has a row")
                }),
            },
        }
    }

    pub(crate) async fn next(&mut self) -> Option<Result<Row>> {
        std::future::poll_fn(|context| self.poll_row(context)).await
    }
}

impl fmt::Debug for RowStream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowStream").finish_non_exhaustive()
    }
}
