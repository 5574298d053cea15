//! When a returned connection is reset, and how often that has happened.

use std::collections::BTreeMap;
use std::fmt;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::sql::{Dirt, ResetCause};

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

impl SessionReset {
    /// The part of this dirt that the policy acts on.
    pub(super) fn apply(self, dirt: Dirt) -> Dirt {
        match self {
            Self::WhenDirty => dirt,
            Self::Always => dirt | ResetCause::Always,
            Self::Never => dirt.outside_session(),
        }
    }
}

/// How many of a factory's resets had each cause. One reset may have several.
///
/// With serde it is a map of the causes that have occurred, such as `{"transaction": 2}`.
#[derive(Clone, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct ResetCounts(BTreeMap<ResetCause, u64>);

impl ResetCounts {
    /// The count for one cause.
    pub fn get(&self, cause: ResetCause) -> u64 {
        self.0.get(&cause).copied().unwrap_or(0)
    }

    /// The causes that have occurred, with their counts.
    pub fn iter(&self) -> impl Iterator<Item = (ResetCause, u64)> + use<> {
        self.0.clone().into_iter()
    }
}

impl fmt::Debug for ResetCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Default)]
pub struct ResetCounter(Mutex<ResetCounts>);

impl ResetCounter {
    pub fn record(&self, dirt: Dirt) {
        let mut counts = self.0.lock();
        for cause in dirt.causes() {
            *counts.0.entry(cause).or_default() += 1;
        }
    }

    pub fn snapshot(&self) -> ResetCounts {
        self.0.lock().clone()
    }
}
