//! The guards of transactions and savepoints.

use std::ops::{Deref, DerefMut};
use std::{fmt, thread};

use pool_core::Pooled;

use super::connection::{AsyncLoan, Loan};
use super::nesting::Level;
use super::{AsyncConnection, Connection, dispatch, finish, poll_once};
use crate::{Isolation, Result};

/// How a transaction differs from the session's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransactionOptions {
    pub(crate) isolation: Option<Isolation>,
    pub(crate) read_only: Option<bool>,
}

impl TransactionOptions {
    /// Its isolation level. SQLite is always serializable.
    #[must_use]
    pub fn isolation(mut self, level: impl Into<Option<Isolation>>) -> Self {
        self.isolation = level.into();
        self
    }

    /// Whether it refuses writes. On SQLite a read-only transaction does not wait for writers.
    #[must_use]
    pub fn read_only(mut self, read_only: impl Into<Option<bool>>) -> Self {
        self.read_only = read_only.into();
        self
    }

    /// The access mode in standard SQL, if there is one.
    #[cfg(feature = "_server")]
    pub(crate) fn access_mode(self) -> &'static str {
        match self.read_only {
            Some(true) => " READ ONLY",
            Some(false) => " READ WRITE",
            None => "",
        }
    }
}

macro_rules! transaction {
    ($(#[$doc:meta])* $name:ident, $connection:ident, $loan:ident $(, $async:tt)?) => {
        $(#[$doc])*
        #[must_use = "dropping the transaction rolls it back"]
        pub struct $name<'c> {
            connection: &'c mut $connection,
            /// `None` once it needs no rollback.
            level: Option<Level>,
        }

        impl<'c> $name<'c> {
            pub(super) fn new(connection: &'c mut $connection, level: Level) -> Self {
                Self { connection, level: Some(level) }
            }

            /// Commits, or for a savepoint keeps its work in the transaction around it.
            ///
            /// # Errors
            ///
            /// [`TransactionAborted`](crate::ErrorKind::TransactionAborted) if an earlier statement
            /// has spoilt or ended it. After any error but a lost connection or a timeout, nothing
            /// was kept that a statement had not committed already.
            pub $($async)? fn commit(mut self) -> Result<()> {
                if let Some(level) = self.level {
                    dispatch!(&mut self.connection.0, $loan(session) => {
                        finish!(session.commit(level) $(, $async)?)?
                    })
                }
                self.level = None;
                Ok(())
            }

            /// Rolls back, as dropping it does, and reports any failure.
            ///
            /// # Errors
            ///
            /// [`RollbackIncomplete`](crate::ErrorKind::RollbackIncomplete) if some of its work may
            /// remain.
            pub $($async)? fn rollback(mut self) -> Result<()> {
                let Some(level) = self.level else {
                    return Ok(());
                };
                let outcome = dispatch!(&mut self.connection.0, $loan(session) => {
                    finish!(session.roll_back(level) $(, $async)?)
                });
                self.level = None;
                outcome
            }

            fn abandon(&mut self) -> Option<Level> {
                let level = self.level.take()?;
                let () = dispatch!(&mut self.connection.0, $loan(session) => session.nesting.abandon(level));
                Some(level)
            }

            /// Rolls back as far as it can without awaiting.
            fn start_rollback(&mut self) {
                dispatch!(&mut self.connection.0, $loan(session) => {
                    // In a forked child, the transaction is still the parent's.
                    if !Pooled::is_inherited(session) {
                        drop(poll_once(session.undo()));
                    }
                })
            }
        }

        impl Deref for $name<'_> {
            type Target = $connection;

            fn deref(&self) -> &$connection {
                self.connection
            }
        }

        impl DerefMut for $name<'_> {
            fn deref_mut(&mut self) -> &mut $connection {
                self.connection
            }
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

transaction! {
    /// A transaction or a savepoint, rolled back unless it is committed. It dereferences to its
    /// connection, so a function that takes a `&mut Connection` works inside one too.
    Transaction, Connection, Loan
}

transaction! {
    /// A [`Transaction`] with `.await`. If it is dropped, the rollback is sent at once if the
    /// connection is free, and in any case before the next statement or loan.
    AsyncTransaction, AsyncConnection, AsyncLoan, async
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.abandon().is_some() && !thread::panicking() {
            self.start_rollback();
        }
    }
}

impl Drop for AsyncTransaction<'_> {
    /// Its locks should not wait for the borrower's next move. A savepoint's can.
    fn drop(&mut self) {
        if self.abandon().is_some_and(|level| !level.is_savepoint())
            && !thread::panicking()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            self.start_rollback();
        }
    }
}
