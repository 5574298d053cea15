//! A blocking connection is a back end whose futures finish in their first poll.

use std::sync::Arc;
use std::task::Poll;

use futures_util::stream;

use super::{
    Backend, CachedStatement, Columns, GuardKind, ParamSets, QueryResult, Result, RowStream,
    TransactionStatus, Value,
};
use crate::session::Blocking;
use crate::sql::{Database, TransactionOptions};

type Statement<B> = CachedStatement<<B as Backend>::Plan>;

impl<B: Backend> Backend for Blocking<B> {
    type Plan = B::Plan;

    const MAX_SETS: usize = B::MAX_SETS;

    fn database(&self) -> Database {
        self.inner.database()
    }

    async fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.runtime.block_on(self.inner.execute_batch(sql))
    }

    async fn describe(&mut self, it: &mut Statement<B>) -> Result<Arc<Columns>> {
        self.runtime.block_on(self.inner.describe(it))
    }

    async fn execute(&mut self, it: &mut Statement<B>, params: &[Value<'_>]) -> Result<u64> {
        self.runtime.block_on(self.inner.execute(it, params))
    }

    async fn query_stream<'a>(
        &'a mut self,
        it: &mut Statement<B>,
        params: &[Value<'_>],
    ) -> Result<RowStream<'a>> {
        let (runtime, needs_runtime) = (&self.runtime, self.inner.streams_need_runtime());
        let mut rows = runtime.block_on(self.inner.query_stream(it, params))?;
        Ok(RowStream::new(stream::poll_fn(move |context| {
            if !needs_runtime && let ready @ Poll::Ready(_) = rows.poll_row(context) {
                return ready;
            }
            Poll::Ready(runtime.block_on(rows.next()))
        })))
    }

    async fn transaction_status(&mut self) -> Result<TransactionStatus> {
        self.runtime.block_on(self.inner.transaction_status())
    }

    async fn query(
        &mut self,
        it: &mut Statement<B>,
        params: &[Value<'_>],
        keep: usize,
    ) -> Result<QueryResult> {
        self.runtime.block_on(self.inner.query(it, params, keep))
    }

    async fn insert(&mut self, it: &mut Statement<B>, params: &[Value<'_>]) -> Result<QueryResult> {
        self.runtime.block_on(self.inner.insert(it, params))
    }

    async fn execute_many(&mut self, it: &mut Statement<B>, sets: ParamSets<'_>) -> Result<u64> {
        self.runtime.block_on(self.inner.execute_many(it, sets))
    }

    async fn begin(&mut self, options: TransactionOptions) -> Result<()> {
        self.runtime.block_on(self.inner.begin(options))
    }

    async fn control(&mut self, sql: &str) -> Result<()> {
        self.runtime.block_on(self.inner.control(sql))
    }

    #[inline]
    fn set_guard(&mut self, guard: GuardKind) {
        self.inner.set_guard(guard);
    }

    fn is_in_same_transaction(&mut self) -> bool {
        self.inner.is_in_same_transaction()
    }

    async fn needs_rollback(&mut self) -> Result<bool> {
        self.runtime.block_on(self.inner.needs_rollback())
    }

    fn has_backslash_escapes(&self) -> bool {
        self.inner.has_backslash_escapes()
    }
}
