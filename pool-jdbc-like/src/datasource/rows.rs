//! A result that is read as it arrives.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::FusedStream;
use futures_util::{Stream, StreamExt};

use super::mode::finish;
use crate::backend::{Error, Result, Row, RowStream};
use crate::filter::Run;

/// A back end's rows, and the filters' view of them. It is `None` after the end or an error.
pub struct ObservedRows<'c>(Option<(RowStream<'c>, Run)>);

impl<'c> ObservedRows<'c> {
    pub fn new(source: RowStream<'c>, run: Run) -> Self {
        Self(Some((source, run)))
    }

    #[inline(always)]
    fn poll_row(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        let Some((source, run)) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let polled = source.poll_row(context);
        match &polled {
            Poll::Ready(Some(Ok(_))) => run.add_rows(1),
            Poll::Ready(Some(Err(error))) => self.end(Some(error)),
            Poll::Ready(None) => self.end(None),
            Poll::Pending => {}
        }
        polled
    }

    #[cold]
    fn end(&mut self, error: Option<&Error>) {
        match (self.0.take(), error) {
            (Some((_, run)), Some(error)) => run.fail(error),
            (Some((_, run)), None) => run.finish(),
            (None, _) => {}
        }
    }
}

/// The rows of [`Connection::query_stream`](crate::Connection::query_stream). It ends after an error.
#[must_use = "the statement may not run unless its rows are read"]
pub struct Rows<'c>(pub(super) ObservedRows<'c>);

impl Iterator for Rows<'_> {
    type Item = Result<Row>;

    #[inline(always)]
    fn next(&mut self) -> Option<Result<Row>> {
        if let Some((source, run)) = &mut self.0.0
            && let Some(row) = source.take_buffered()
        {
            run.add_rows(1);
            return Some(Ok(row));
        }
        finish(poll_fn(|context| self.0.poll_row(context)))
    }
}

impl std::iter::FusedIterator for Rows<'_> {}

/// The rows of [`AsyncConnection::query_stream`](crate::AsyncConnection::query_stream), as a
/// `Stream`. It ends after an error.
#[must_use = "the statement may not run unless its rows are read"]
pub struct AsyncRows<'c>(pub(super) ObservedRows<'c>);

impl AsyncRows<'_> {
    /// The next row. Dropping this future loses none.
    #[inline]
    pub async fn next(&mut self) -> Option<Result<Row>> {
        StreamExt::next(self).await
    }
}

impl Stream for AsyncRows<'_> {
    type Item = Result<Row>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        self.0.poll_row(context)
    }
}

impl FusedStream for AsyncRows<'_> {
    fn is_terminated(&self) -> bool {
        self.0.0.is_none()
    }
}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").finish_non_exhaustive()
    }
}

impl fmt::Debug for AsyncRows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncRows").finish_non_exhaustive()
    }
}
