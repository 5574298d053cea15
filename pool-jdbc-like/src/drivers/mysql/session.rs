//! How the pool observes and cleans a MySQL connection.

use std::ops::DerefMut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row, Value};
use pool_core::Interrupter;

use super::connect::connect;
use super::connection::{AsyncMysqlConnection, convert_required};
use super::error::grade;
use super::target::Target;
use super::transaction::HandleState;
use super::transaction_end::EndDetector;
use crate::backend::GuardKind;
use crate::session::{FactoryError, Result, Session, Settings, TextRow, Tracker, Watchdog, ask};
use crate::sql::mysql::Classified;
use crate::sql::mysql::diagnostics::Diagnostics;
use crate::sql::{Database, Dirt};

impl Session for AsyncMysqlConnection {
    type Target = Target;
    type Native = Conn;

    const DATABASE: Database = Database::Mysql;

    fn parse_url(url: &str, settings: &mut Settings) -> Result<Target> {
        Target::parse(url, settings)
    }

    async fn connect(target: &Arc<Target>, settings: &Arc<Settings>) -> Result<Self> {
        connect(target, settings).await
    }

    fn tracker(&mut self) -> impl DerefMut<Target = Tracker> {
        &mut self.tracked.tracker
    }

    fn native(&mut self) -> Result<&mut Conn> {
        self.tracked.lend_native().map_err(grade)
    }

    fn inspect(&mut self) -> Result<Dirt> {
        self.tracked.inspect()
    }

    async fn run(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let rows: Vec<Row> = self.query(sql).await.map_err(grade)?;
        self.tracked.restore_autocommit().await.map_err(grade)?;
        // The text protocol sends every value but NULL as bytes.
        let text = |value| match value {
            Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            _ => None,
        };
        let texts = |row: Row| row.unwrap().into_iter().map(text).collect();
        Ok(rows.into_iter().map(texts).collect())
    }

    async fn wipe(&mut self, _: Dirt) -> Result<bool> {
        let user = self.tracked.native().and_then(|conn| conn.opts().user());
        if user != self.login.user.as_deref() || self.login.has_init_connect {
            return Ok(false);
        }
        self.tracked.generation += 1;
        self.tracked.detector = EndDetector::default();
        let reset = self.call(None, |conn| Box::pin(conn.reset()));
        if !reset.await.map_err(grade)? {
            return Ok(false);
        }
        self.tracked.diagnostics = Diagnostics::default();
        self.statements.clear();
        self.run(&self.login.restore.clone()).await?;
        (self.tracked.context.changes, self.tracked.is_utc) = (0, None);
        // No statement takes a session back to having no database.
        Ok(self.login.has_database || ask(self, "SELECT DATABASE() IS NULL").await?)
    }

    fn url_sql(&self, _: &Target, settings: &Settings) -> Vec<String> {
        let variables = settings.session_variables.iter();
        variables.map(|list| format!("SET {list}")).collect()
    }

    async fn after_set_up(&mut self) -> Result<()> {
        match self.login.for_data_source {
            true => self.refresh_zone().await.map_err(grade),
            false => Ok(()),
        }
    }

    fn mark_clean(&mut self) {
        self.tracked.mark_clean();
    }

    /// The server forgets an id that a trigger or a function generates, so none can be unseen.
    fn begin_loan(&mut self, _: bool) -> Result<()> {
        self.tracked.diagnostics.begin_loan();
        // An idle socket has something to read only if the server has closed the connection.
        let is_open = self.tracked.socket.as_ref().is_none_or(|it| it.is_silent());
        is_open.then_some(()).ok_or_else(FactoryError::closed)
    }

    /// From here on the server's status decides whether to roll back.
    fn end_loan(&mut self) -> Result<()> {
        self.tracked.handle = HandleState::None;
        self.timer.is_waiting.store(false, Relaxed);
        self.tracked.detector.set_guard(GuardKind::None);
        Ok(())
    }

    async fn ping(&mut self) -> Result<()> {
        Self::ping(self).await.map_err(grade)
    }

    fn is_running(&mut self) -> bool {
        self.tracked.is_running()
    }

    async fn finish_running(&mut self) -> Result<()> {
        self.tracked.finish_running().await
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let is_waiting = Arc::clone(&self.timer.is_waiting);
        let socket = self.tracked.socket.as_ref()?;
        Some(socket.interrupter(move || is_waiting.load(Relaxed)))
    }

    fn watch(&mut self, watchdog: Watchdog) {
        self.timer.watchdog = Some(watchdog);
    }

    async fn close(self) {
        self.tracked.close().await;
    }
}

impl AsyncMysqlConnection {
    /// Asks whether the time zone is UTC. UTC has many names, so this tries a winter and a summer
    /// day.
    pub(super) async fn refresh_zone(&mut self) -> mysql_async::Result<()> {
        let question = "SELECT UNIX_TIMESTAMP('2024-01-01') = 1704067200 \
                        AND UNIX_TIMESTAMP('2024-07-01') = 1719792000";
        let own = Some(Classified::default());
        let answer = self.call(own, move |conn| conn.query_first(question));
        self.tracked.is_utc = Some(convert_required(answer.await?)?);
        self.tracked.is_zone_stale = false;
        Ok(())
    }
}
