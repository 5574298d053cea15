//! Why objects are destroyed.

use serde::Serialize;

/// Declares each reason once, as a variant for the engine and a counter for users.
macro_rules! destroy_reasons {
    ($($(#[$doc:meta])+ $variant:ident => $field:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Reason { $($variant),+ }

        /// How many objects were destroyed for each reason.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub struct DestroyCounts { $($(#[$doc])+ pub $field: u64),+ }

        impl DestroyCounts {
            /// Each reason's name and count.
            pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($field), self.$field)),+].into_iter()
            }

            pub(super) fn merge(&mut self, other: &Self, merge: impl Fn(&mut u64, u64)) {
                $(merge(&mut self.$field, other.$field);)+
            }

            pub(crate) fn count(&mut self, reason: Reason) {
                match reason { $(Reason::$variant => self.$field += 1),+ }
            }
        }
    };
}

destroy_reasons! {
    /// Idle for too long, or removed by `shrink`.
    Idle => idle,
    /// Reached `max_lifetime`.
    Expired => expired,
    /// Reached `max_uses`.
    WornOut => worn_out,
    /// Failed `validate` or `activate`.
    Invalid => invalid,
    /// Found broken by `passivate` or `reset`.
    Broken => broken,
    /// A call on it outlasted `validation_timeout` or lost its executor.
    Unfinished => unfinished,
    /// Its borrower panicked.
    Panicked => panicked,
    /// Its borrower discarded it.
    Discarded => discarded,
    /// Its loan was reclaimed.
    Abandoned => abandoned,
    /// Retired by `retire_all`, or by the end of the runtime that made it.
    Retired => retired,
    /// There was no room for it, after a `resize` or a late create.
    Surplus => surplus,
    /// Another key of a keyed pool needed its slot.
    Displaced => displaced,
    /// The pool closed.
    Closed => closed,
}

impl DestroyCounts {
    /// The sum over all reasons.
    pub fn total(&self) -> u64 {
        self.iter().map(|(_, count)| count).sum()
    }
}
