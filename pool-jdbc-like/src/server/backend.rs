//! A blocking connection answers a data source by running its async one.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::{Stream, StreamExt};

use super::{Blocking, PrivateRuntime};
use crate::datasource::{Backend, Cached, Found, Guard, Sets, Status};
use crate::row::Columns;
use crate::sql::Syntax;
use crate::{Result, TransactionOptions, Value};

macro_rules! blocking {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        async fn $name(&mut self, $($argument: $type),*) -> Result<$output> {
            self.runtime.block_on(self.inner.$name($($argument),*))
        }
    )*};
}

impl<B: Backend> Backend for Blocking<B> {
    type Plan = B::Plan;
    type Rows<'a> = BlockingStream<'a, B::Rows<'a>>;

    const MAX_SETS: usize = B::MAX_SETS;
    const COMMIT: &str = B::COMMIT;
    const ROLLBACK: &str = B::ROLLBACK;

    blocking! {
        fn script(sql: &str) -> ();
        fn describe(cached: &mut Cached<B::Plan>) -> Arc<Columns>;
        fn execute(cached: &mut Cached<B::Plan>, params: &[Value<'_>]) -> u64;
        fn execute_many(cached: &mut Cached<B::Plan>, sets: Sets<'_>) -> u64;
        fn query(cached: &mut Cached<B::Plan>, params: &[Value<'_>], keep: usize) -> Found;
        fn insert(cached: &mut Cached<B::Plan>, params: &[Value<'_>]) -> Found;
        fn begin(options: TransactionOptions) -> ();
        fn control(sql: &str) -> ();
        fn status() -> Status;
        fn needs_rollback() -> bool;
    }

    #[inline]
    fn set_guard(&mut self, guard: Guard) {
        self.inner.set_guard(guard);
    }

    fn is_in_same_transaction(&mut self) -> bool {
        self.inner.is_in_same_transaction()
    }

    fn syntax(&self) -> Syntax {
        self.inner.syntax()
    }

    async fn stream<'a>(
        &'a mut self,
        cached: &mut Cached<B::Plan>,
        params: &[Value<'_>],
    ) -> Result<Self::Rows<'a>> {
        let needs_runtime = self.inner.streams_need_runtime();
        let rows = self.runtime.block_on(self.inner.stream(cached, params))?;
        Ok(BlockingStream {
            rows,
            runtime: &self.runtime,
            needs_runtime,
        })
    }
}

pub struct BlockingStream<'a, S> {
    rows: S,
    runtime: &'a PrivateRuntime,
    needs_runtime: bool,
}

impl<S: Stream + Unpin> Stream for BlockingStream<'_, S> {
    type Item = S::Item;

    /// Most rows have arrived with an earlier one, and entering the runtime costs as much as a row.
    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<S::Item>> {
        if !self.needs_runtime {
            let polled = self.rows.poll_next_unpin(context);
            if polled.is_ready() {
                return polled;
            }
        }
        Poll::Ready(self.runtime.block_on(self.rows.next()))
    }
}
