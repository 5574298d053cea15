//! MySQL's answers to the lifecycle.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};
use pool_core::Interrupter;

use super::classify::Classified;
use super::connect::connect;
use super::connection::{AsyncMysqlConnection, Guard, one};
use super::endings::Watch;
use super::link::grade;
use super::target::Target;
use super::traces::Traces;
use crate::datasource;
use crate::reset::Dirt;
use crate::server::{
    Driver, Exposure, Flavour, Ledger, Listing, Monitored, Result, SessionId, Settings, Watchdog,
};

impl Flavour for AsyncMysqlConnection {
    type Driver = Self;
}

impl Driver for AsyncMysqlConnection {
    type Target = Target;
    type Native = Conn;

    const SET_READ_ONLY: &str = "SET SESSION TRANSACTION READ ONLY";
    const ROLLBACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";
    /// The server speaks first.
    const GREETING: &[u8] = &[];

    fn parse(url: &str, settings: &mut Settings) -> Result<Target> {
        Target::parse(url, settings)
    }

    /// The schema is part of the login, and the client keeps the query timeout.
    fn session_defaults(&self, _: &Target, settings: &Settings) -> Vec<String> {
        let levels = settings.isolation.iter().map(|level| level.sql());
        let set = |level| format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}");
        let variables = settings.session_variables.iter();
        let variables = variables.map(|assignments| format!("SET {assignments}"));
        variables.chain(levels.map(set)).collect()
    }

    async fn connect(target: &Arc<Target>, settings: &Arc<Settings>) -> Result<Self> {
        connect(target, settings).await
    }

    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn for_callback(&mut self) -> Result<&mut Conn> {
        self.link.hand_out().map_err(grade)
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let is_waiting = Arc::clone(&self.silence.is_waiting);
        let socket = self.link.socket.as_ref()?;
        Some(socket.interrupter(move || is_waiting.load(Relaxed)))
    }

    fn check_open(&mut self) -> Result<()> {
        self.link.check_open()
    }

    fn inspect(&mut self) -> Result<Dirt> {
        self.link.inspect()
    }

    fn is_running(&mut self) -> bool {
        self.link.is_running()
    }

    fn accept_state(&mut self) {
        self.link.accept_state();
    }

    /// A trigger's or a function's key is forgotten when it ends, so there is nothing to doubt.
    fn begin_loan(&mut self, _: bool) {
        self.link.traces.begin_loan();
    }

    /// From here on the server's status decides whether to roll back.
    fn end_loan(&mut self) {
        self.guard = Guard::None;
        self.silence.is_waiting.store(false, Relaxed);
        self.link.watch.set_guard(datasource::Guard::None);
    }

    async fn settle(&mut self) -> Result<()> {
        self.link.settle().await
    }

    async fn ping(&mut self) -> Result<()> {
        Self::ping(self).await.map_err(grade)
    }

    async fn run(&mut self, sql: &str) -> Result<()> {
        self.query_drop(sql).await.map_err(grade)?;
        self.link.restore_autocommit().await.map_err(grade)
    }

    async fn study(&mut self) -> Result<()> {
        match self.origin.is_portable {
            true => self.learn_zone().await.map_err(grade),
            false => Ok(()),
        }
    }

    async fn wipe(&mut self, _: Dirt) -> Result<bool> {
        let user = self.link.conn().and_then(|conn| conn.opts().user());
        if user != self.origin.user.as_deref() || self.origin.has_init_connect {
            return Ok(false);
        }
        self.link.epoch += 1;
        self.link.watch = Watch::default();
        let reset = self.call(None, |conn| Box::pin(conn.reset()));
        if !reset.await.map_err(grade)? {
            return Ok(false);
        }
        self.link.traces = Traces::default();
        self.prepared.forget();
        self.run(&self.origin.restore.clone()).await?;
        (self.link.reading.moves, self.link.is_utc) = (0, None);
        // No statement takes a session back to having no database.
        Ok(self.origin.has_database || self.ask("SELECT DATABASE() IS NULL").await?)
    }

    fn exposure<T>(&mut self, look: impl FnOnce(&mut Exposure) -> T) -> T {
        look(&mut self.link.exposure)
    }

    async fn catalog_version(&mut self) -> Result<String> {
        self.version().await.map_err(grade)
    }

    async fn list_stored_code(&mut self, qualifiers: &[String]) -> Result<Listing> {
        self.list(qualifiers).await.map_err(grade)
    }

    async fn is_replica(&mut self) -> Result<bool> {
        // MariaDB 12 reports `read_only` as a word.
        self.ask("SELECT CONCAT(@@read_only, @@innodb_read_only) NOT IN ('00', 'OFF0', 'OFFOFF')")
            .await
    }

    fn peer(&self) -> Option<SocketAddr> {
        self.link.socket.as_ref()?.peer()
    }

    /// A user sees only its own sessions, so it is part of what identifies the server.
    async fn session_id(&mut self) -> Result<Option<SessionId>> {
        let question = "SELECT CONNECTION_ID(), \
                        CONCAT_WS(' ', @@hostname, @@port, @@server_id, CURRENT_USER()) LIMIT 1";
        let (number, server) = self
            .query_first(question)
            .await
            .and_then(one)
            .map_err(grade)?;
        let is_own = self
            .link
            .conn()
            .is_some_and(|conn| u64::from(conn.id()) == number);
        Ok(is_own.then_some(SessionId { server, number }))
    }

    /// A session that is being sent a command sleeps too, but has a state.
    async fn working_sessions(&mut self) -> Result<HashSet<u64>> {
        let sessions: Vec<Row> = self.query("SHOW PROCESSLIST").await.map_err(grade)?;
        let is_working = |session: &&Row| {
            let field = |name| session.get_opt::<String, _>(name)?.ok();
            let state = field("State").unwrap_or_default();
            match &*state {
                "Writing to net" | "Sending to client" => false,
                "" => field("Command").is_none_or(|it| it != "Sleep"),
                _ => true,
            }
        };
        let working = sessions.iter().filter(is_working);
        Ok(working.filter_map(|it| it.get_opt("Id")?.ok()).collect())
    }

    fn watch(&mut self, monitored: Monitored) {
        self.silence.watchdog = Some(Watchdog::new(monitored));
    }

    async fn close(self) {
        self.link.close().await;
    }
}

impl AsyncMysqlConnection {
    /// Zones have many names, so it tries a day in winter and one in summer.
    pub(super) async fn learn_zone(&mut self) -> mysql_async::Result<()> {
        let question = "SELECT UNIX_TIMESTAMP('2024-01-01') = 1704067200 \
                        AND UNIX_TIMESTAMP('2024-07-01') = 1719792000";
        let own = Some(Classified::default());
        let answer = self
            .call(own, move |conn| conn.query_first(question))
            .await?;
        (self.link.is_utc, self.link.doubts_zone) = (Some(one(answer)?), false);
        Ok(())
    }

    async fn ask(&mut self, question: &str) -> Result<bool> {
        let row = self.query_first(question).await;
        row.and_then(one).map_err(grade)
    }
}
