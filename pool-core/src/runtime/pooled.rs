//! The guard of a loan.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::inner::BoxedEntry;
use super::recycle::{ReturnKind, detach, recycle};

/// A borrowed object. Dropping the guard returns it, which never waits, fails or panics.
///
/// An object whose guard is dropped during a panic is destroyed. The guard's own functions are
/// called as `Pooled::discard(guard)`, so that they cannot hide the object's methods.
#[must_use = "dropping the guard returns the object at once"]
pub struct Pooled<T: 'static> {
    /// `None` only while the loan is ending.
    loan: Option<BoxedEntry<T>>,
}

const LENT: &str = "a guard has its object until it is consumed";

impl<T> Pooled<T> {
    #[inline]
    pub(crate) fn new(loan: BoxedEntry<T>) -> Self {
        Self { loan: Some(loan) }
    }

    /// Has the object destroyed instead of returned.
    pub fn discard(mut this: Self) {
        recycle(this.loan.take().expect(LENT), ReturnKind::Discard);
    }

    /// Takes the object for good. The pool may create another in its place, and will not destroy
    /// this one.
    pub fn detach(mut this: Self) -> T {
        detach(this.loan.take().expect(LENT))
    }

    /// Whether the loan began before a `fork()` and the caller is in the child. The object is then
    /// the parent's, so a wrapper that uses it when dropped should leave it alone.
    pub fn is_inherited(this: &Self) -> bool {
        this.loan.as_ref().expect(LENT).object.is_inherited()
    }
}

impl<T> Drop for Pooled<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(loan) = self.loan.take() {
            recycle(loan, ReturnKind::Return);
        }
    }
}

impl<T> Deref for Pooled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.loan.as_ref().expect(LENT).object.object
    }
}

impl<T> DerefMut for Pooled<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.loan.as_mut().expect(LENT).object.object
    }
}

/// Leaves the object out: some drivers' connections print their password.
impl<T> fmt::Debug for Pooled<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pooled<{}>", std::any::type_name::<T>())
    }
}

impl<T: std::panic::UnwindSafe> std::panic::UnwindSafe for Pooled<T> {}
impl<T: std::panic::RefUnwindSafe> std::panic::RefUnwindSafe for Pooled<T> {}
