//! What a borrower can leave on a connection, and when that is cleaned up.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer};

/// When a returned connection's session state is reset. Whatever the choice, transactions are
/// rolled back and abandoned queries are seen to their end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionReset {
    /// When the borrower may have changed it.
    #[default]
    WhenDirty,
    /// After every loan.
    Always,
    /// Never, so one borrower's settings reach the next.
    Never,
}

/// Why a returned connection needed work before its next loan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResetCause {
    /// A transaction was open or had failed.
    Transaction,
    /// A query was still running or its result unread, or may have been so out of sight.
    RunningQuery,
    /// The server refused a write, or may have out of sight, so it may no longer be the primary.
    RefusedWrite,
    /// A change that no reset can undo, so the connection was replaced.
    Irreversible,
    /// The role or session user.
    Role,
    /// The search path, the current database or an attached one.
    Schema,
    /// A setting, a PRAGMA or a user variable.
    Variable,
    /// A temporary table or other temporary object.
    TemporaryObject,
    /// A cursor that outlives its transaction.
    Cursor,
    /// An advisory or table lock that outlives its transaction.
    Lock,
    /// `LISTEN` or `UNLISTEN`.
    Listen,
    /// `PREPARE` and its kin, written in SQL.
    PreparedStatement,
    /// `CALL`, `DO`, or another statement that could do anything.
    Unclassified,
    /// A function, trigger, view or other stored code, which had the other causes or cannot be read.
    StoredCode,
    /// `mark_dirty`, or access to the driver that the adapter cannot observe.
    Marked,
    /// [`SessionReset::Always`].
    Always,
}

const CAUSES: [ResetCause; ResetCause::Always as usize + 1] = {
    use ResetCause::*;
    [
        Transaction,
        RunningQuery,
        RefusedWrite,
        Irreversible,
        Role,
        Schema,
        Variable,
        TemporaryObject,
        Cursor,
        Lock,
        Listen,
        PreparedStatement,
        Unclassified,
        StoredCode,
        Marked,
        Always,
    ]
};

/// A set of [`ResetCause`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dirt(u16);

impl Dirt {
    pub const NONE: Self = Self(0);
    /// The causes that a session reset deals with.
    const SESSION: u16 = u16::MAX << ResetCause::Role as u16;

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn has(self, cause: ResetCause) -> bool {
        self.0 & Self::from(cause).0 != 0
    }

    /// Adds the cause if the condition holds.
    pub fn with(self, cause: ResetCause, condition: bool) -> Self {
        if condition { self | cause } else { self }
    }

    #[cfg(feature = "postgres")]
    pub fn without(self, causes: &[ResetCause]) -> Self {
        Self((causes.iter()).fold(self.0, |rest, &cause| rest & !Self::from(cause).0))
    }

    pub fn touches_session(self) -> bool {
        self.0 & Self::SESSION != 0
    }

    /// What is to be acted on under this policy.
    pub fn under(self, policy: SessionReset) -> Self {
        match policy {
            SessionReset::WhenDirty => self,
            SessionReset::Always => self | ResetCause::Always,
            SessionReset::Never => Self(self.0 & !Self::SESSION),
        }
    }
}

impl From<ResetCause> for Dirt {
    fn from(cause: ResetCause) -> Self {
        Self(1 << cause as u16)
    }
}

impl<T: Into<Dirt>> BitOr<T> for Dirt {
    type Output = Self;

    fn bitor(self, other: T) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl<T: Into<Dirt>> BitOrAssign<T> for Dirt {
    fn bitor_assign(&mut self, other: T) {
        *self = *self | other;
    }
}

/// How many of a factory's resets had each cause. One reset may have several.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ResetCounts([u64; CAUSES.len()]);

impl ResetCounts {
    /// The count for one cause.
    pub fn get(&self, cause: ResetCause) -> u64 {
        self.0[cause as usize]
    }

    /// The causes that have occurred, with their counts.
    pub fn iter(&self) -> impl Iterator<Item = (ResetCause, u64)> + use<> {
        let counts = CAUSES.into_iter().zip(self.0);
        counts.filter(|&(_, count)| count > 0)
    }
}

impl fmt::Debug for ResetCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// A map of the causes that have occurred, such as `{"transaction": 2}`.
impl Serialize for ResetCounts {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        // Some formats need the length first.
        to.collect_map(self.iter().collect::<Vec<_>>())
    }
}

#[derive(Default)]
pub struct ResetCounter(Mutex<ResetCounts>);

impl ResetCounter {
    pub fn record(&self, dirt: Dirt) {
        let mut counts = self.0.lock();
        for cause in CAUSES {
            counts.0[cause as usize] += u64::from(dirt.has(cause));
        }
    }

    pub fn snapshot(&self) -> ResetCounts {
        self.0.lock().clone()
    }
}
