//! How a connection is made, set up, checked and closed, for every driver. What happens when it is
//! returned is in `cleaning`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pool_core::Condition;
use tokio::time::timeout;

use super::monitor::{Monitor, Monitored};
use super::reset::ResetCounter;
use super::server::{has_temporary_tables, is_replica, read_only_sql, session_id, settings_sql};
use super::stored_code::CatalogCache;
use super::tracker::ConnectFacts;
use super::{FactoryError, Result, Session, SessionReset, Settings, Watchdog};
use crate::sql::{Database, Dirt, ResetCause};

/// A cancel request stops one statement, and only if that has started. So it may take several.
const CANCEL_ATTEMPTS: usize = 5;
const CANCEL_INTERVAL: Duration = Duration::from_millis(100);
/// The most that a slow network adds to an abandoned query's grace period.
const MAX_LATENCY_ALLOWANCE: Duration = Duration::from_millis(500);
/// How long to stay with a replica that the primary's address still leads to after a failover.
const PRIMARY_RETRY: Duration = Duration::from_secs(1);

const DEMOTED: &str = "the server has become read-only";

/// The rules of a connection's life, and what all connections of one factory share.
pub struct Lifecycle<S: Session> {
    pub target: Arc<S::Target>,
    pub settings: Arc<Settings>,
    pub resets: ResetCounter,
    /// It is made with the first connection, when the settings are final.
    monitor: OnceLock<Arc<Monitor>>,
    pub(super) catalog: Arc<CatalogCache>,
    has_seen_primary: AtomicBool,
    /// How many times a primary has been found read-only.
    demotions: AtomicU64,
}

impl<S: Session> Lifecycle<S> {
    pub fn new(target: S::Target, settings: Settings) -> Self {
        Self {
            target: Arc::new(target),
            settings: Arc::new(settings),
            resets: ResetCounter::default(),
            monitor: OnceLock::new(),
            catalog: Arc::new(CatalogCache::new()),
            has_seen_primary: AtomicBool::new(false),
            demotions: AtomicU64::new(0),
        }
    }

    pub async fn create(&self) -> Result<S> {
        let mut session = S::connect(&self.target, &self.settings).await?;

        let (start, demotions) = (Instant::now(), self.demotions.load(Relaxed));
        let is_on_primary = !is_replica(&mut session).await?;
        let round_trip = start.elapsed();
        self.has_seen_primary.fetch_or(is_on_primary, Relaxed);
        self.start_watchdog(&mut session).await?;

        // SQLite's triggers and views cannot change a session, so it needs no catalog.
        let uses_catalog = self.policy() != SessionReset::Never && S::DATABASE != Database::Sqlite;
        session.tracker().stored_code.catalog = uses_catalog.then(|| Arc::clone(&self.catalog));
        let script = self.set_up_script(&session);
        let dirt = self.set_up(&mut session).await?;
        let mut has_temporary_objects = dirt.has(ResetCause::TemporaryObject);
        // The callback's SQL may have gone straight to the driver, unseen.
        if self.settings.after_connect.is_some() && self.policy() == SessionReset::WhenDirty {
            has_temporary_objects |= has_temporary_tables(&mut session).await?;
            Self::mark_clean(&mut session);
        }
        session.tracker().facts = ConnectFacts {
            connected_at: Some(start),
            round_trip,
            is_on_primary,
            demotions,
            has_temporary_objects,
            knows_catalog: false,
        };
        if uses_catalog && self.catalog.wants_first_refresh() {
            self.refresh_catalog(&mut session).await?;
        }
        // A server that only speaks the same protocol may refuse a wipe, which would then fail a
        // borrower's statement. One that has listed its catalog is the real thing.
        if self.catalog.is_loaded() {
            session.tracker().facts.knows_catalog = true;
            session.prepare_deferred_wipes(script.as_deref());
        }
        Ok(session)
    }

    #[inline]
    pub fn activate(&self, session: &mut S) -> Result<()> {
        let (mut tracker, revision) = (session.tracker(), self.catalog.revision());
        if !self.catalog.missed_dirt(tracker.lookups).is_empty()
            || !tracker.facts.knows_catalog && revision > 0
        {
            let message = "stored code has changed, and may have changed this session";
            return Err(FactoryError::transient(message));
        }
        let may_have_ids = tracker.lookups.renew(revision);
        drop(tracker);
        session.begin_loan(may_have_ids)
    }

    pub async fn validate(&self, session: &mut S) -> Result<()> {
        let needs_refresh = session.tracker().needs_refresh;
        if needs_refresh {
            self.refresh_catalog(session).await?;
        }
        let is_suspect = !self.suspect_missed_dirt(session).is_empty();
        if is_suspect && self.reset(session).await? != Condition::Ready {
            return Err(FactoryError::transient("the session cannot be reset"));
        }
        if let Some(sql) = &self.settings.validation_query {
            let checked = session.run(sql).await;
            checked.map_err(|error| error.context("the validation query failed"))?;
            if session.inspect()?.has(ResetCause::Transaction) {
                session.run(S::DATABASE.rollback()).await?;
            }
            Self::mark_clean(session);
        } else if !needs_refresh {
            session.ping().await?;
        }
        // A demoted primary still answers pings, so after any demotion each connection is asked.
        let demotions = self.demotions.load(Relaxed);
        let known = std::mem::replace(&mut session.tracker().facts.demotions, demotions);
        let was_on_primary = session.tracker().facts.is_on_primary;
        if known != demotions && was_on_primary && is_replica(session).await? {
            return Err(FactoryError::transient(DEMOTED));
        }
        Ok(())
    }

    /// Closing the socket does not stop the server's work, so a running query is cancelled first.
    pub async fn destroy(&self, mut session: S) {
        session.tracker().end_loan();
        let is_overdue = session.tracker().is_overdue;
        if session.is_running() && !is_overdue {
            self.wait_for_query(&mut session).await.ok();
        }
        let cancel = session.tracker().cancel.clone();
        for cancel in std::iter::repeat_n(cancel, CANCEL_ATTEMPTS).flatten() {
            if !session.is_running()
                || cancel.cancel().await.is_err()
                || (timeout(CANCEL_INTERVAL, session.finish_running()).await).is_ok()
            {
                break;
            }
        }
        session.close().await;
    }

    async fn start_watchdog(&self, session: &mut S) -> Result<()> {
        let Some((address, _)) = session.tracker().peer else {
            return Ok(());
        };
        let id = match session_id(session).await {
            Err(error) if error.is_fatal() => return Err(error),
            // A server that only speaks the same protocol may lack what is asked for.
            id => id.ok().flatten(),
        };
        let new = || Arc::new(Monitor::new::<S>(&self.target, &self.settings));
        session.watch(Watchdog::new(Monitored {
            monitor: Arc::clone(self.monitor.get_or_init(new)),
            address,
            session: id.filter(|_| !self.settings.transaction_pooler),
        }));
        Ok(())
    }

    /// Gives an abandoned query its grace period, and says whether it ended in that time.
    pub(super) async fn wait_for_query(&self, session: &mut S) -> Result<bool> {
        let latency = (2 * session.tracker().facts.round_trip).min(MAX_LATENCY_ALLOWANCE);
        let grace = self.settings.abandoned_query_grace.saturating_add(latency);
        session.tracker().is_overdue = true;
        let Ok(finished) = timeout(grace, session.finish_running()).await else {
            return Ok(false);
        };
        finished?;
        session.tracker().is_overdue = false;
        Ok(true)
    }

    fn default_sql(&self, session: &S) -> Vec<String> {
        let mut statements = session.url_sql(&self.target, &self.settings);
        statements.extend(settings_sql(S::DATABASE, &self.settings));
        statements
    }

    /// All that [`set_up`](Self::set_up) runs, or `None` if a callback is part of it.
    fn set_up_script(&self, session: &S) -> Option<Vec<String>> {
        let mut script = self.default_sql(session);
        script.extend_from_slice(&self.settings.init_sql);
        script.extend((self.settings.read_only).then(|| read_only_sql(S::DATABASE).into()));
        self.settings.after_connect.is_none().then_some(script)
    }

    /// Gives a new or wiped session the configured state, and returns the dirt that this made.
    pub(super) async fn set_up(&self, session: &mut S) -> Result<Dirt> {
        session.mark_clean();
        let defaults = self.default_sql(session);
        if !defaults.is_empty() {
            session.run(&defaults.join("; ")).await?;
        }
        for sql in &self.settings.init_sql {
            let ran = session.run(sql).await;
            ran.map_err(|error| error.context("the init SQL failed"))?;
        }
        if let Some(callback) = &self.settings.after_connect {
            callback.call(session.native()?).await?;
            session.finish_running().await?;
        }
        // This comes last, so that the set-up itself may write.
        if self.settings.read_only {
            session.run(read_only_sql(S::DATABASE)).await?;
        }
        session.after_set_up().await?;
        let dirt = session.inspect()? | session.tracker().noted;
        if dirt.has(ResetCause::Transaction) {
            let message = "the init SQL or after_connect leaves a transaction open";
            return Err(FactoryError::permanent(message));
        }
        Self::mark_clean(session);
        Ok(dirt)
    }

    /// Fails if a refused write shows that the primary has moved. A pool that has never met a
    /// primary is on a replica on purpose, and stays.
    pub(super) async fn leave_if_demoted(&self, session: &mut S) -> Result<()> {
        let was_on_primary = session.tracker().facts.is_on_primary;
        let connected_at = session.tracker().facts.connected_at;
        let is_due = connected_at.is_some_and(|at| at.elapsed() >= PRIMARY_RETRY);
        let wants_primary = !self.settings.read_only && self.has_seen_primary.load(Relaxed);
        let may_leave = wants_primary && (was_on_primary || is_due);
        if !may_leave || !is_replica(session).await? {
            Ok(())
        } else if was_on_primary {
            self.demotions.fetch_add(1, Relaxed);
            Err(FactoryError::fatal(DEMOTED))
        } else {
            Err(FactoryError::transient(DEMOTED))
        }
    }
}
