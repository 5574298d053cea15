//! What a statement can leave on a connection.

use std::ops::{BitOr, BitOrAssign};

use enumflags2::{BitFlags, bitflags, make_bitflags};
use serde::Serialize;

/// Why a returned connection needed work before its next loan.
#[bitflags]
#[repr(u32)]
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
    /// [`SessionReset::Always`](crate::SessionReset::Always).
    Always,
}

/// What has been left on a connection: a set of [`ResetCause`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dirt(BitFlags<ResetCause>);

impl Dirt {
    /// A clean connection.
    pub const NONE: Self = Self(BitFlags::EMPTY);

    /// The causes that are not session state, so that a wipe is not what they need.
    const OUTSIDE_SESSION: BitFlags<ResetCause> =
        make_bitflags!(ResetCause::{Transaction | RunningQuery | RefusedWrite | Irreversible});

    /// Whether it has no cause.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Whether it has this cause.
    pub fn has(self, cause: ResetCause) -> bool {
        self.0.contains(cause)
    }

    /// Adds the cause if the condition holds.
    #[must_use]
    pub fn with(self, cause: ResetCause, condition: bool) -> Self {
        if condition { self | cause } else { self }
    }

    pub(crate) fn without(self, causes: &[ResetCause]) -> Self {
        Self(self.0 & !causes.iter().copied().collect::<BitFlags<_>>())
    }

    pub(crate) fn causes(self) -> impl Iterator<Item = ResetCause> {
        self.0.iter()
    }

    pub(crate) fn touches_session(self) -> bool {
        !Self::OUTSIDE_SESSION.contains(self.0)
    }

    pub(crate) fn outside_session(self) -> Self {
        Self(self.0 & Self::OUTSIDE_SESSION)
    }
}

impl From<ResetCause> for Dirt {
    fn from(cause: ResetCause) -> Self {
        Self(cause.into())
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

/// What running a statement or some stored code may leave in a session, and what it may read that
/// an earlier borrower has left.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    pub dirt: Dirt,
    /// It may generate an id that the session remembers, as `nextval` does.
    pub generates_id: bool,
    /// It may ask for that id, as `lastval` does.
    pub reads_last_id: bool,
    /// It may ask for the last statement's count of rows, or its warnings.
    pub reads_outcome: bool,
}

impl Footprint {
    /// The footprint of code that cannot be read.
    pub fn unknown() -> Self {
        Self {
            dirt: ResetCause::Unclassified.into(),
            generates_id: true,
            ..Self::default()
        }
    }
}

impl BitOr for Footprint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            dirt: self.dirt | other.dirt,
            generates_id: self.generates_id || other.generates_id,
            reads_last_id: self.reads_last_id || other.reads_last_id,
            reads_outcome: self.reads_outcome || other.reads_outcome,
        }
    }
}
