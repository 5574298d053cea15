//! The rules of a connection's life, for every database and flavour.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pool_core::{BoxError, Condition};
use tokio::time::timeout;

use super::monitor::Monitor;
use super::stored_code::{Reach, Review, StoredCode};
use super::{BoxFuture, Driver, Exposure, FactoryError, Ledger, Monitored, Result, Settings};
use crate::reset::{Dirt, ResetCounter};
use crate::{ResetCause, SessionReset};

/// A cancel request stops one statement, and only if that has started. So it may take several.
const CANCEL_ATTEMPTS: usize = 5;
const CANCEL_PATIENCE: Duration = Duration::from_millis(100);
/// The most that a slow link adds to an abandoned query's grace.
const MAX_LATENCY_ALLOWANCE: Duration = Duration::from_millis(500);
/// How long to stay with a replica that the primary's address still leads to after a failover.
const PRIMARY_RETRY: Duration = Duration::from_secs(1);

pub type AfterConnect<N> = Box<dyn Fn(&mut N) -> BoxFuture<'_, Result<(), BoxError>> + Send + Sync>;

pub struct Lifecycle<D: Driver> {
    pub target: Arc<D::Target>,
    pub settings: Arc<Settings>,
    pub after_connect: Option<AfterConnect<D::Native>>,
    pub resets: ResetCounter,
    /// Made with the first connection, when the settings are final.
    monitor: OnceLock<Arc<Monitor>>,
    stored_code: Arc<StoredCode>,
    has_seen_primary: AtomicBool,
    /// How many times a primary has been found read-only.
    demotions: AtomicU64,
}

/// What was learnt when a connection was made.
pub struct Birth {
    time: Instant,
    round_trip: Duration,
    on_primary: bool,
    /// The demotions that this connection is known not to be affected by.
    demotions: u64,
    /// The set-up makes temporary tables. Writes to them look like any other, so every loan is dirty.
    has_temporary_objects: bool,
    /// The catalog had been read, so it has been prepared for wipes.
    knows_catalog: bool,
}

impl Birth {
    pub fn now() -> Self {
        Self {
            time: Instant::now(),
            round_trip: Duration::ZERO,
            on_primary: false,
            demotions: 0,
            has_temporary_objects: false,
            knows_catalog: false,
        }
    }
}

impl<D: Driver> Lifecycle<D> {
    pub fn new(url: &str, mut settings: Settings) -> Result<Self> {
        let target = D::parse(url, &mut settings)?;
        Ok(Self {
            target: Arc::new(target),
            settings: Arc::new(settings),
            after_connect: None,
            resets: ResetCounter::default(),
            monitor: OnceLock::new(),
            stored_code: Arc::new(StoredCode::new()),
            has_seen_primary: AtomicBool::new(false),
            demotions: AtomicU64::new(0),
        })
    }

    pub async fn create(&self) -> Result<D> {
        self.settings.check().map_err(FactoryError::permanent)?;
        let mut connection = D::connect(&self.target, &self.settings).await?;

        let mut birth = Birth::now();
        birth.demotions = self.demotions.load(Relaxed);
        birth.on_primary = !connection.is_replica().await?;
        birth.round_trip = birth.time.elapsed();
        self.has_seen_primary.fetch_or(birth.on_primary, Relaxed);
        self.watch(&mut connection).await?;

        let is_ever_reset = self.policy() != SessionReset::Never;
        if is_ever_reset {
            connection.exposure(|it| it.code = Some(Arc::clone(&self.stored_code)));
        }
        let script = self.set_up_script(&connection);
        let dirt = self.set_up(&mut connection).await?;
        birth.has_temporary_objects = dirt.has(ResetCause::TemporaryObject);
        connection.ledger().birth = birth;
        if is_ever_reset && self.stored_code.wants_first_reading() {
            self.read_catalog(&mut connection).await?;
        }
        // A server that only speaks the same protocol may refuse a wipe, and a borrower would pay.
        if self.stored_code.is_read() {
            connection.ledger().birth.knows_catalog = true;
            connection.prepare_wipes(script.as_deref());
        }
        Ok(connection)
    }

    pub fn activate(&self, connection: &mut D) -> Result<()> {
        connection.check_open()?;
        let (Ledger { reach, birth, .. }, edition) =
            (connection.ledger(), self.stored_code.edition());
        if !self.stored_code.missed(*reach).is_empty() || !birth.knows_catalog && edition > 0 {
            let message = "stored code has changed, and may have changed this session";
            return Err(FactoryError::passing(message));
        }
        let doubt = reach.renew(edition);
        connection.begin_loan(doubt);
        Ok(())
    }

    pub async fn validate(&self, connection: &mut D) -> Result<()> {
        let owed_reading = connection.ledger().owes_reading;
        if owed_reading {
            self.read_catalog(connection).await?;
        }
        let missed = self.stored_code.missed(connection.ledger().reach);
        connection.ledger().suspected |= missed;
        if !connection.ledger().suspected.is_empty()
            && self.reset(connection).await? != Condition::Ready
        {
            return Err(FactoryError::passing("the session cannot be reset"));
        }
        if let Some(sql) = &self.settings.validation_query {
            let checked = connection.run(sql).await;
            checked.map_err(|error| error.context("the validation query failed"))?;
            if connection.inspect()?.has(ResetCause::Transaction) {
                connection.run(D::ROLLBACK).await?;
            }
            Self::accept_state(connection);
        } else if !owed_reading {
            connection.ping().await?;
        }
        // A demoted primary still answers pings.
        let demotions = self.demotions.load(Relaxed);
        let birth = &mut connection.ledger().birth;
        let is_news = std::mem::replace(&mut birth.demotions, demotions) != demotions;
        if is_news && birth.on_primary && connection.is_replica().await? {
            return Err(FactoryError::passing(DEMOTED));
        }
        Ok(())
    }

    pub fn passivate(&self, connection: &mut D) -> Result<Condition> {
        connection.end_loan();
        let was_cancelled = connection.ledger().end_loan();
        let observed = self.dirt(connection)?;
        if was_cancelled {
            return Ok(Condition::Broken);
        }
        let dirt = observed | self.review(connection);
        let owes_reading = connection.ledger().owes_reading;
        Ok(match dirt.is_empty() {
            true if owes_reading => Condition::NeedsValidation,
            true => Condition::Ready,
            false if !owes_reading && self.wipe_ahead(connection, dirt) => Condition::Ready,
            false => Condition::NeedsReset,
        })
    }

    pub async fn reset(&self, connection: &mut D) -> Result<Condition> {
        let was_running = self.dirt(connection)?.has(ResetCause::RunningQuery);
        if was_running {
            self.resets.record(ResetCause::RunningQuery.into());
            if !self.let_finish(connection).await? {
                return Ok(Condition::Broken);
            }
        }
        let (dirt, reach) = (self.dirt(connection)?, connection.ledger().reach);
        if !self.clean(connection, dirt).await? {
            return Ok(Condition::Broken);
        }
        // Only now, since the borrower's role or transaction would limit what is seen.
        if connection.ledger().owes_reading {
            self.read_catalog(connection).await?;
            let late = connection.ledger().suspected | self.stored_code.missed(reach);
            let is_undone = dirt.touches_session() && !late.has(ResetCause::Irreversible);
            connection.ledger().unmark();
            if !is_undone && !self.clean(connection, late).await? {
                return Ok(Condition::Broken);
            }
        }
        Ok(Condition::Ready)
    }

    /// Closing the socket does not stop the server's work, so a running query is cancelled first.
    pub async fn destroy(&self, mut connection: D) {
        connection.ledger().end_loan();
        if connection.is_running() && !connection.ledger().overdue {
            self.let_finish(&mut connection).await.ok();
        }
        let line = Arc::clone(&connection.ledger().line);
        for _ in 0..CANCEL_ATTEMPTS {
            if !connection.is_running()
                || line.cancel().await.is_err()
                || timeout(CANCEL_PATIENCE, connection.settle()).await.is_ok()
            {
                break;
            }
        }
        connection.close().await;
    }

    async fn watch(&self, connection: &mut D) -> Result<()> {
        let Some(address) = connection.peer() else {
            return Ok(());
        };
        let session = match connection.session_id().await {
            Err(error) if error.is_fatal() => return Err(error),
            // A server that only speaks the same protocol may lack what is asked for.
            session => session
                .ok()
                .flatten()
                .filter(|_| !self.settings.transaction_pooler),
        };
        let new = || Arc::new(Monitor::new::<D>(&self.target, &self.settings));
        connection.watch(Monitored {
            monitor: Arc::clone(self.monitor.get_or_init(new)),
            address,
            session,
        });
        Ok(())
    }

    /// False if the connection has to be replaced instead.
    async fn clean(&self, connection: &mut D, dirt: Dirt) -> Result<bool> {
        self.resets.record(dirt);
        if dirt.has(ResetCause::Irreversible) {
            return Ok(false);
        } else if dirt.touches_session() {
            if self.stored_code.has_login_code() || !connection.wipe(dirt).await? {
                return Ok(false);
            }
            self.set_up(connection).await?;
            connection.ledger().reach = Reach::default();
        } else if dirt.has(ResetCause::Transaction) {
            connection.run(D::ROLLBACK).await?;
        }
        if dirt.has(ResetCause::RefusedWrite) {
            self.leave_if_demoted(connection).await?;
        }
        Self::accept_state(connection);
        connection.ledger().unmark();
        Ok(true)
    }

    fn wipe_ahead(&self, connection: &mut D, dirt: Dirt) -> bool {
        let is_wiped = !self.stored_code.has_login_code() && connection.wipe_ahead(dirt);
        if is_wiped {
            self.resets.record(dirt);
            connection.ledger().reach = Reach::default();
            connection.ledger().unmark();
        }
        is_wiped
    }

    /// Decides what the loan needs on account of stored code that the catalog may lack.
    fn review(&self, connection: &mut D) -> Dirt {
        let loan = connection.exposure(Exposure::take_reach);
        let (review, ledger) = (self.stored_code.review(loan), connection.ledger());
        ledger.reach = ledger.reach.and_then(loan);
        ledger.owes_reading = review == Review::Reading;
        ledger.suspected = self.stored_code.missed(ledger.reach);
        if review == Review::Reset {
            ledger.suspected |= Self::unknown_code();
        }
        ledger.suspected
    }

    /// If the server refuses, the statements that were to be judged by it count as unknown code.
    async fn read_catalog(&self, connection: &mut D) -> Result<()> {
        let ledger = connection.ledger();
        let (was_owed, round_trip) = (
            std::mem::take(&mut ledger.owes_reading),
            ledger.birth.round_trip,
        );
        match self.stored_code.read(connection, round_trip).await {
            Err(error) if error.is_fatal() => return Err(error),
            Err(error) => {
                tracing::warn!(%error, "cannot list the stored code, so every loan is reset");
                if was_owed {
                    connection.ledger().suspected |= Self::unknown_code();
                }
            }
            Ok(()) => {}
        }
        Self::accept_state(connection);
        Ok(())
    }

    fn unknown_code() -> Dirt {
        Dirt::from(ResetCause::StoredCode) | ResetCause::Unclassified
    }

    /// What the pool's own statements have done is part of a clean session.
    fn accept_state(connection: &mut D) {
        connection.accept_state();
        connection.exposure(Exposure::take_reach);
    }

    /// Behind a pooler, a reset would reach some other client's session.
    fn policy(&self) -> SessionReset {
        match self.settings.transaction_pooler {
            true => SessionReset::Never,
            false => self.settings.session_reset,
        }
    }

    fn dirt(&self, connection: &mut D) -> Result<Dirt> {
        let observed = connection.inspect()?;
        let ledger = connection.ledger();
        let dirt = (observed | ledger.dirt()).with(
            ResetCause::TemporaryObject,
            ledger.birth.has_temporary_objects,
        );
        Ok(dirt.under(self.policy()))
    }

    /// Gives an abandoned query its grace, and says whether that was enough.
    async fn let_finish(&self, connection: &mut D) -> Result<bool> {
        let latency = (2 * connection.ledger().birth.round_trip).min(MAX_LATENCY_ALLOWANCE);
        let grace = self.settings.abandoned_query_grace.saturating_add(latency);
        connection.ledger().overdue = true;
        let Ok(settled) = timeout(grace, connection.settle()).await else {
            return Ok(false);
        };
        settled?;
        connection.ledger().overdue = false;
        Ok(true)
    }

    /// What [`set_up`](Self::set_up) runs on a pristine session, unless a callback is part of it.
    fn set_up_script(&self, connection: &D) -> Option<Vec<String>> {
        let mut script = connection.session_defaults(&self.target, &self.settings);
        script.extend_from_slice(&self.settings.init_sql);
        script.extend(self.settings.read_only.then(|| D::SET_READ_ONLY.into()));
        self.after_connect.is_none().then_some(script)
    }

    /// Gives a pristine session the configured state, and returns what that took.
    async fn set_up(&self, connection: &mut D) -> Result<Dirt> {
        connection.accept_state();
        let defaults = connection.session_defaults(&self.target, &self.settings);
        if !defaults.is_empty() {
            connection.run(&defaults.join("; ")).await?;
        }
        for sql in &self.settings.init_sql {
            let ran = connection.run(sql).await;
            ran.map_err(|error| error.context("the init SQL failed"))?;
        }
        if let Some(callback) = &self.after_connect {
            let failed = |error| FactoryError::passing("after_connect failed").caused_by(error);
            callback(connection.for_callback()?).await.map_err(failed)?;
            connection.settle().await?;
        }
        // Last, so that the set-up itself may write.
        if self.settings.read_only {
            connection.run(D::SET_READ_ONLY).await?;
        }
        connection.study().await?;
        let dirt = connection.inspect()?;
        if dirt.has(ResetCause::Transaction) {
            let message = "the init SQL or after_connect leaves a transaction open";
            return Err(FactoryError::permanent(message));
        }
        Self::accept_state(connection);
        Ok(dirt)
    }

    /// After a refused write. A pool that has never met a primary is on a replica on purpose.
    async fn leave_if_demoted(&self, connection: &mut D) -> Result<()> {
        let Birth {
            time, on_primary, ..
        } = connection.ledger().birth;
        let wants_primary = !self.settings.read_only && self.has_seen_primary.load(Relaxed);
        let may_leave = wants_primary && (on_primary || time.elapsed() >= PRIMARY_RETRY);
        if !may_leave || !connection.is_replica().await? {
            Ok(())
        } else if on_primary {
            self.demotions.fetch_add(1, Relaxed);
            Err(FactoryError::fatal(DEMOTED))
        } else {
            Err(FactoryError::passing(DEMOTED))
        }
    }
}

const DEMOTED: &str = "the server has become read-only";
