//! What a returned connection needs before its next loan, and doing that.

use pool_core::Condition;

use super::lifecycle::Lifecycle;
use super::stored_code::{Reach, Review, unknown_code};
use super::{Driver, Exposure, Result};
use crate::reset::Dirt;
use crate::{ResetCause, SessionReset};

impl<D: Driver> Lifecycle<D> {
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
            let ledger = connection.ledger();
            // A wipe that is fitted to known dirt does not cover what a later catalog may find.
            if dirt.has(ResetCause::Unclassified) {
                ledger.reach = Reach::default();
            }
            ledger.unmark();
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
            ledger.suspected |= unknown_code();
        }
        ledger.suspected
    }

    /// If the server refuses, the statements that were to be judged by it count as unknown code.
    pub(super) async fn read_catalog(&self, connection: &mut D) -> Result<()> {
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
                    connection.ledger().suspected |= unknown_code();
                }
            }
            Ok(()) => {}
        }
        Self::accept_state(connection);
        Ok(())
    }

    /// What the pool's own statements have done is part of a clean session.
    pub(super) fn accept_state(connection: &mut D) {
        connection.accept_state();
        connection.exposure(Exposure::take_reach);
    }

    /// Behind a pooler, a reset would reach some other client's session.
    pub(super) fn policy(&self) -> SessionReset {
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
}
