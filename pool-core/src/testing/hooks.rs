//! The user's closures that dirty, break and inspect an object.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use crate::factory::BoxError;
use crate::runtime::block_on;

pub(super) type HookResult = Result<(), BoxError>;
pub(super) type Hook<T> =
    Box<dyn for<'a> Fn(&'a mut T) -> Pin<Box<dyn Future<Output = HookResult> + 'a>>>;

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
        block_on((self.hook)(object), Duration::MAX)
            .inspect(|()| self.has_worked.set(true))
            .inspect_err(|error| *self.last_error.borrow_mut() = Some(error.to_string()))
    }
}

pub(super) fn hook<T: 'static>(call: impl AsyncFn(&mut T) -> HookResult + 'static) -> Hook<T> {
    let call = Rc::new(call);
    Box::new(move |object| {
        let call = Rc::clone(&call);
        Box::pin(async move { call(object).await })
    })
}
