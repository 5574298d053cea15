//! What a returned connection needs before its next loan, and doing that.
//!
//! `passivate` runs on the borrower's thread and only decides. If the session is dirty, the driver
//! may defer the wipe to its next request. Otherwise the pool calls `reset` in the background.

use pool_core::Condition;

use super::stored_code::{Followup, Lookups, unknown_code};
use super::{Lifecycle, Result, Session, SessionReset};
use crate::sql::{Database, Dirt, ResetCause};

impl<S: Session> Lifecycle<S> {
    #[inline]
    pub fn passivate(&self, session: &mut S) -> Result<Condition> {
        session.end_loan()?;
        let was_cancelled = session.tracker().end_loan();
        let observed = self.dirt(session)?;
        if was_cancelled {
            return Ok(Condition::Broken);
        }
        let (suspected, needs_refresh) = self.review_stored_code(session, observed);
        let dirt = observed | suspected;
        Ok(match dirt.is_empty() {
            true if needs_refresh => Condition::NeedsValidation,
            true => Condition::Ready,
            false if !needs_refresh && self.defer_wipe(session, dirt) => Condition::Ready,
            false => Condition::NeedsReset,
        })
    }

    pub async fn reset(&self, session: &mut S) -> Result<Condition> {
        if self.dirt(session)?.has(ResetCause::RunningQuery) {
            self.resets.record(ResetCause::RunningQuery.into());
            if !self.wait_for_query(session).await? {
                return Ok(Condition::Broken);
            }
        }
        let (dirt, lookups) = (self.dirt(session)?, session.tracker().lookups);
        if !self.clean(session, dirt).await? {
            return Ok(Condition::Broken);
        }
        // The refresh comes after the cleaning, since the borrower's role or transaction would
        // limit what it sees.
        let needs_refresh = session.tracker().needs_refresh;
        if needs_refresh {
            self.refresh_catalog(session).await?;
            let late = session.tracker().suspected | self.catalog.missed_dirt(lookups);
            let is_undone = dirt.touches_session() && !late.has(ResetCause::Irreversible);
            session.tracker().clear_dirt();
            if !is_undone && !self.clean(session, late).await? {
                return Ok(Condition::Broken);
            }
        }
        Ok(Condition::Ready)
    }

    /// Wipes the session, or rolls back if that is enough. False if it has to be replaced instead.
    async fn clean(&self, session: &mut S, dirt: Dirt) -> Result<bool> {
        self.resets.record(dirt);
        if dirt.has(ResetCause::Irreversible) {
            return Ok(false);
        } else if dirt.touches_session() {
            let facts = session.tracker().facts;
            let catalog = session.tracker().stored_code.catalog.clone();
            if self.catalog.has_login_code() || !session.wipe(dirt).await? {
                return Ok(false);
            }
            // A driver that wipes by connecting again has a new tracker.
            session.tracker().facts = facts;
            session.tracker().stored_code.catalog = catalog;
            self.set_up(session).await?;
            session.tracker().lookups = Lookups::default();
        } else if dirt.has(ResetCause::Transaction) {
            session.run(S::DATABASE.rollback()).await?;
        }
        if dirt.has(ResetCause::RefusedWrite) {
            self.leave_if_demoted(session).await?;
        }
        Self::mark_clean(session);
        session.tracker().clear_dirt();
        Ok(true)
    }

    fn defer_wipe(&self, session: &mut S, dirt: Dirt) -> bool {
        let is_deferred = !self.catalog.has_login_code() && session.defer_wipe(dirt);
        if is_deferred {
            self.resets.record(dirt);
            let mut tracker = session.tracker();
            // Only a full wipe also covers whatever a later catalog may find in these statements.
            if dirt.has(ResetCause::Unclassified) {
                tracker.lookups = Lookups::default();
            }
            tracker.clear_dirt();
        }
        is_deferred
    }

    /// The loan may have run stored code that the catalog lacks. Returns the dirt that has to be
    /// assumed for that, and whether to refresh the catalog before the next loan.
    #[inline]
    fn review_stored_code(&self, session: &mut S, observed: Dirt) -> (Dirt, bool) {
        let mut tracker = session.tracker();
        if tracker.stored_code.catalog.is_none() {
            return (Dirt::NONE, false);
        } else if !observed.has(ResetCause::RunningQuery) {
            tracker.stored_code.note_idle();
        }
        let loan = tracker.stored_code.take_lookups();
        let followup = self.catalog.followup(loan);
        tracker.lookups = tracker.lookups.and_then(loan);
        tracker.needs_refresh = followup == Followup::Refresh;
        tracker.suspected = self.catalog.missed_dirt(tracker.lookups);
        if followup == Followup::Reset {
            tracker.suspected |= unknown_code();
        }
        (tracker.suspected, tracker.needs_refresh)
    }

    /// Adds what the latest catalog finds in earlier statements, and returns all that is suspected.
    pub(super) fn suspect_missed_dirt(&self, session: &mut S) -> Dirt {
        let tracker = &mut *session.tracker();
        tracker.suspected |= self.catalog.missed_dirt(tracker.lookups);
        tracker.suspected
    }

    /// If the server refuses, the statements that were waiting for it count as unknown code.
    pub(super) async fn refresh_catalog(&self, session: &mut S) -> Result<()> {
        let was_needed = std::mem::take(&mut session.tracker().needs_refresh);
        let round_trip = session.tracker().facts.round_trip;
        match self.catalog.refresh(session, round_trip).await {
            Err(error) if error.is_fatal() => return Err(error),
            Err(error) => {
                tracing::warn!(%error, "cannot list the stored code, so every loan is reset");
                if was_needed {
                    session.tracker().suspected |= unknown_code();
                }
            }
            Ok(()) => {}
        }
        Self::mark_clean(session);
        Ok(())
    }

    /// What the pool's own statements have done is part of a clean session.
    pub(super) fn mark_clean(session: &mut S) {
        session.mark_clean();
        let mut tracker = session.tracker();
        (tracker.noted, tracker.may_have_begun) = (Dirt::NONE, false);
        tracker.stored_code.take_lookups();
    }

    /// Behind a transaction pooler, a reset would reach some other client's session. SQLite has
    /// no pooler, though it may be given the same settings as a server, as in tests.
    pub(super) fn policy(&self) -> SessionReset {
        match self.settings.transaction_pooler && S::DATABASE != Database::Sqlite {
            true => SessionReset::Never,
            false => self.settings.session_reset,
        }
    }

    #[inline]
    fn dirt(&self, session: &mut S) -> Result<Dirt> {
        let dirt = session.inspect()? | session.tracker().dirt();
        Ok(self.policy().apply(dirt))
    }
}
