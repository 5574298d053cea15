//! A result that is read as it arrives.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::stream::{BoxStream, FusedStream, LocalBoxStream};
use futures_util::{Stream, StreamExt};

use super::now;
use crate::filter::Run;
use crate::{Result, Row};

type Batch = Result<Vec<Row>>;

pub struct RowStream<S> {
    batch: std::vec::IntoIter<Row>,
    /// `None` after the end or an error.
    source: Option<(S, Run)>,
}

impl<S: Stream<Item = Batch> + Unpin> RowStream<S> {
    pub fn new(batches: S, run: Run) -> Self {
        Self {
            batch: Vec::new().into_iter(),
            source: Some((batches, run)),
        }
    }

    pub fn map_source<T>(self, convert: impl FnOnce(S) -> T) -> RowStream<T> {
        RowStream {
            batch: self.batch,
            source: self.source.map(|(batches, run)| (convert(batches), run)),
        }
    }

    #[inline(never)]
    fn poll_batch(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        while let Some((batches, run)) = &mut self.source {
            match ready!(batches.poll_next_unpin(context)) {
                Some(Ok(rows)) => {
                    run.add_rows(rows.len() as u64);
                    self.batch = rows.into_iter();
                    if let Some(row) = self.batch.next() {
                        return Poll::Ready(Some(Ok(row)));
                    }
                }
                end => {
                    let (_, run) = self.source.take().expect("it was just polled");
                    let error = end.and_then(Result::err);
                    match &error {
                        Some(error) => run.fail(error),
                        None => run.finish(),
                    }
                    return Poll::Ready(error.map(Err));
                }
            }
        }
        Poll::Ready(None)
    }
}

/// The rows of [`Connection::query_stream`](crate::Connection::query_stream). It ends after an error.
#[must_use = "the statement may not run unless its rows are read"]
pub struct Rows<'c>(pub(super) RowStream<LocalBoxStream<'c, Batch>>);

impl Iterator for Rows<'_> {
    type Item = Result<Row>;

    #[inline]
    fn next(&mut self) -> Option<Result<Row>> {
        match self.0.batch.next() {
            Some(row) => Some(Ok(row)),
            None => now(poll_fn(|context| self.0.poll_batch(context))),
        }
    }
}

impl std::iter::FusedIterator for Rows<'_> {}

/// The rows of [`AsyncConnection::query_stream`](crate::AsyncConnection::query_stream), as a
/// `Stream`. It ends after an error.
#[must_use = "the statement may not run unless its rows are read"]
pub struct AsyncRows<'c>(pub(super) RowStream<BoxStream<'c, Batch>>);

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
        match self.0.batch.next() {
            Some(row) => Poll::Ready(Some(Ok(row))),
            None => self.0.poll_batch(context),
        }
    }
}

impl FusedStream for AsyncRows<'_> {
    fn is_terminated(&self) -> bool {
        self.0.source.is_none()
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
