//! The user's closures that dirty, break and inspect an object.

use std::cell::{Cell, RefCell};

use crate::factory::BoxError;

pub(super) type HookResult = Result<(), BoxError>;
pub(super) type Hook<T> = Box<dyn Fn(&mut T) -> HookResult>;

pub(super) struct Hooks<T> {
    pub actions: Vec<UserAction<T>>,
    pub clean: Option<Hook<T>>,
}

/// A way to dirty or break an object.
pub(super) struct UserAction<T> {
    pub name: String,
    pub breaks: bool,
    pub hook: Hook<T>,
    pub has_worked: Cell<bool>,
    pub last_error: RefCell<Option<String>>,
}

impl<T> UserAction<T> {
    pub fn apply(&self, object: &mut T) -> HookResult {
        (self.hook)(object)
            .inspect(|()| self.has_worked.set(true))
            .inspect_err(|error| *self.last_error.borrow_mut() = Some(error.to_string()))
    }
}
