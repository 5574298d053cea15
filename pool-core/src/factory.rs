//! The factory traits, which tell a pool how to create, check and destroy its objects.

use std::fmt;

/// Any error, boxed.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The pool's handle on one object, for other threads. Any `Box::new(move || ...)` is one.
pub type Interrupter = Box<dyn Interrupt>;

/// What the pool can do to an object that someone else holds. A closure is never busy.
pub trait Interrupt: Send + Sync {
    /// Cuts the object off, for example by shutting its socket down.
    fn interrupt(&self);

    /// Says whether the borrower is in the middle of a call, such as a query. `remove_abandoned`
    /// leaves such a loan alone, and asks again at each eviction run.
    ///
    /// This runs on the pool's timer, only for overdue loans, and must not wait. Default: no.
    fn is_busy(&self) -> bool {
        false
    }
}

impl<F: Fn() + Send + Sync> Interrupt for F {
    fn interrupt(&self) {
        self();
    }
}

/// The state that an object is in after a loan or a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// Clean: the next borrower may have it.
    Ready,
    /// Dirty: the pool runs `reset` in the background before it lends the object again.
    NeedsReset,
    /// In doubt: after a loan, the pool runs `validate` in the background before it lends the object
    /// again.
    NeedsValidation,
    /// Unusable: the pool destroys it.
    Broken,
}

/// Creates, validates and destroys the objects of a [`Pool`](crate::Pool).
///
/// `create`, `validate`, `reset` and `destroy` may block: they run on the pool's worker threads,
/// each under a timeout. A panic in any method counts as a failure of that one call.
pub trait PooledObjectFactory: Send + Sync + 'static {
    /// What the pool lends.
    type Object: Send + 'static;
    /// What goes wrong.
    type Error: Into<BoxError> + Send + 'static;

    /// Makes a new object, ready to use.
    fn create(&self) -> Result<Self::Object, Self::Error>;

    /// Proves that the object works, for example with a ping. After an error it is destroyed.
    fn validate(&self, object: &mut Self::Object) -> Result<(), Self::Error>;

    /// Disposes of an object. Default: drops it.
    fn destroy(&self, object: Self::Object) {
        drop(object);
    }

    /// Cleans an object that [`passivate`](Self::passivate) found dirty, for example with a
    /// rollback. Unless the answer is [`Condition::Ready`], it is destroyed. Default: broken.
    fn reset(&self, object: &mut Self::Object) -> Result<Condition, Self::Error> {
        let _ = object;
        Ok(Condition::Broken)
    }

    /// Says whether the object is still usable, just before each loan. After an error the pool
    /// destroys it and goes on to the next.
    ///
    /// This runs on the borrower's thread and must not wait. Default: usable.
    fn activate(&self, object: &mut Self::Object) -> Result<(), Self::Error> {
        let _ = object;
        Ok(())
    }

    /// Tidies the object after each loan and says what state it is in. An error counts as
    /// [`Condition::Broken`].
    ///
    /// This runs on the borrower's thread and must not wait: leave slow work to
    /// [`reset`](Self::reset). Default: ready.
    fn passivate(&self, object: &mut Self::Object) -> Result<Condition, Self::Error> {
        let _ = object;
        Ok(Condition::Ready)
    }

    /// Says whether this failure of one object means that its siblings are probably dead too,
    /// as after a server restart. The pool then validates every older object before it is lent.
    /// Default: no.
    fn is_fatal(&self, error: &Self::Error) -> bool {
        let _ = error;
        false
    }

    /// Says whether retrying this failed create is pointless, as with a wrong password. The
    /// waiters then get the error at once. Default: no.
    fn is_permanent(&self, error: &Self::Error) -> bool {
        let _ = error;
        false
    }

    /// Gives the pool a way to cut a new object off from outside. The pool uses it when a call
    /// on the object outlasts `validation_timeout` or its loan is reclaimed, and never lends
    /// the object again. Default: none.
    fn interrupter(&self, object: &Self::Object) -> Option<Interrupter> {
        let _ = object;
        None
    }
}

/// Creates, validates and destroys the objects of an [`AsyncPool`](crate::AsyncPool). Implement it
/// with plain `async fn`.
///
/// The futures run as tasks of their own, so a borrower that gives up does not cancel them. One that
/// outlasts its timeout is dropped. A panic in any method counts as a failure of that one call.
pub trait AsyncPooledObjectFactory: Send + Sync + 'static {
    /// What the pool lends.
    type Object: Send + 'static;
    /// What goes wrong.
    type Error: Into<BoxError> + Send + 'static;

    /// Makes a new object, ready to use.
    fn create(&self) -> impl Future<Output = Result<Self::Object, Self::Error>> + Send;

    /// Proves that the object works, for example with a ping. After an error it is destroyed.
    fn validate(
        &self,
        object: &mut Self::Object,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Disposes of an object. Default: drops it.
    fn destroy(&self, object: Self::Object) -> impl Future<Output = ()> + Send {
        async { drop(object) }
    }

    /// Cleans an object that [`passivate`](Self::passivate) found dirty, for example with a
    /// rollback. Unless the answer is [`Condition::Ready`], it is destroyed. Default: broken.
    fn reset(
        &self,
        object: &mut Self::Object,
    ) -> impl Future<Output = Result<Condition, Self::Error>> + Send {
        let _ = object;
        async { Ok(Condition::Broken) }
    }

    /// Says whether the object is still usable, as [`PooledObjectFactory::activate`] does.
    fn activate(&self, object: &mut Self::Object) -> Result<(), Self::Error> {
        let _ = object;
        Ok(())
    }

    /// Tidies the object after each loan, as [`PooledObjectFactory::passivate`] does.
    fn passivate(&self, object: &mut Self::Object) -> Result<Condition, Self::Error> {
        let _ = object;
        Ok(Condition::Ready)
    }

    /// Says whether other objects are probably dead too, as [`PooledObjectFactory::is_fatal`] does.
    fn is_fatal(&self, error: &Self::Error) -> bool {
        let _ = error;
        false
    }

    /// Says whether retrying a create is pointless, as [`PooledObjectFactory::is_permanent`] does.
    fn is_permanent(&self, error: &Self::Error) -> bool {
        let _ = error;
        false
    }

    /// Gives the pool a way to cut the object off, as [`PooledObjectFactory::interrupter`] does.
    fn interrupter(&self, object: &Self::Object) -> Option<Interrupter> {
        let _ = object;
        None
    }
}

/// The factory of [`Pool::from_fn`](crate::Pool::from_fn): its objects are always valid.
pub struct FnFactory<T>(pub(crate) Box<dyn Fn() -> T + Send + Sync>);

impl<T: Send + 'static> PooledObjectFactory for FnFactory<T> {
    type Object = T;
    type Error = std::convert::Infallible;

    fn create(&self) -> Result<T, Self::Error> {
        Ok((self.0)())
    }

    fn validate(&self, _: &mut T) -> Result<(), Self::Error> {
        Ok(())
    }
}

impl<T> fmt::Debug for FnFactory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnFactory").finish_non_exhaustive()
    }
}

/// Presents a blocking factory as an async one whose futures finish in their first poll. This lets
/// one implementation serve both traits.
pub(crate) struct BlockingAdapter<F>(pub F);

impl<F: PooledObjectFactory> AsyncPooledObjectFactory for BlockingAdapter<F> {
    type Object = F::Object;
    type Error = F::Error;

    async fn create(&self) -> Result<F::Object, F::Error> {
        self.0.create()
    }

    async fn validate(&self, object: &mut F::Object) -> Result<(), F::Error> {
        self.0.validate(object)
    }

    async fn destroy(&self, object: F::Object) {
        self.0.destroy(object);
    }

    async fn reset(&self, object: &mut F::Object) -> Result<Condition, F::Error> {
        self.0.reset(object)
    }

    fn activate(&self, object: &mut F::Object) -> Result<(), F::Error> {
        self.0.activate(object)
    }

    fn passivate(&self, object: &mut F::Object) -> Result<Condition, F::Error> {
        self.0.passivate(object)
    }

    fn is_fatal(&self, error: &F::Error) -> bool {
        self.0.is_fatal(error)
    }

    fn is_permanent(&self, error: &F::Error) -> bool {
        self.0.is_permanent(error)
    }

    fn interrupter(&self, object: &F::Object) -> Option<Interrupter> {
        self.0.interrupter(object)
    }
}
