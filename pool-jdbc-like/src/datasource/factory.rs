//! The factory of a data source's pool. It hides the driver's types, and leaves every decision
//! about a connection to the driver's own factory.

use std::sync::Arc;

use pool_core::{AsyncPooledObjectFactory, BoxError, Condition, Interrupter, PooledObjectFactory};

use super::cache::Caches;
use super::holder::{Holder, Statements};
use super::mode::{AsyncMode, BlockingMode, Mode};
use crate::backend::Backend;
use crate::session::ResetCounts;
use crate::sql::Database;

/// What a data source's pool holds.
pub type AnyHolder<M> = Box<dyn Managed<M>>;

type Outcome<T> = Result<T, Failure>;
type Create<M> =
    dyn Fn(Arc<Caches>) -> <M as Mode>::Output<'static, Outcome<AnyHolder<M>>> + Send + Sync;

pub struct Factory<M: Mode> {
    pub database: Database,
    pub caches: Arc<Caches>,
    pub reset_counts: Box<dyn Fn() -> ResetCounts + Send + Sync>,
    create: Box<Create<M>>,
}

/// A driver's error, with its factory's verdict on it. The pool gets the error alone.
pub struct Failure {
    error: BoxError,
    is_fatal: bool,
    is_permanent: bool,
}

impl From<Failure> for BoxError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// A [`Holder`] as the pool manages it, whatever its back end.
pub trait Managed<M: Mode>: Statements<M> {
    fn validate(&mut self) -> M::Output<'_, Outcome<()>>;
    fn reset(&mut self) -> M::Output<'_, Outcome<Condition>>;
    fn destroy(self: Box<Self>) -> M::Output<'static, ()>;
    fn activate(&mut self) -> Outcome<()>;
    fn passivate(&mut self) -> Outcome<Condition>;
    fn interrupter(&self) -> Option<Interrupter>;
}

/// `pool_core` has a blocking and an async factory trait that differ only in `async` and `.await`,
/// which a generic cannot abstract over. So this writes the same forwarding for each.
macro_rules! forward {
    ($factory:ident, $mode:ident $(, $async:tt $await:tt)?) => {
        impl Factory<$mode> {
            pub fn new<F: $factory<Object: Backend>>(
                driver: F,
                reset_counts: fn(&F) -> ResetCounts,
                database: Database,
                caches: Arc<Caches>,
            ) -> Self {
                let driver = Arc::new(driver);
                let counted = Arc::clone(&driver);
                let create = move |caches| {
                    let driver = Arc::clone(&driver);
                    $mode::run(async move {
                        let backend = Self::grade(&*driver, driver.create()$(.$await)?)?;
                        Ok(Box::new(Holder::new(driver, backend, caches)) as AnyHolder<$mode>)
                    })
                };
                Self {
                    database,
                    caches,
                    reset_counts: Box::new(move || reset_counts(&counted)),
                    create: Box::new(create),
                }
            }

            #[inline]
            fn grade<F: $factory, T>(driver: &F, outcome: Result<T, F::Error>) -> Outcome<T> {
                outcome.map_err(|error| Failure {
                    is_fatal: driver.is_fatal(&error),
                    is_permanent: driver.is_permanent(&error),
                    error: error.into(),
                })
            }
        }

        impl<F: $factory<Object: Backend>> Managed<$mode> for Holder<F, F::Object> {
            fn validate(&mut self) -> <$mode as Mode>::Output<'_, Outcome<()>> {
                $mode::run(async {
                    let outcome = self.factory.validate(&mut self.backend)$(.$await)?;
                    Factory::<$mode>::grade(&*self.factory, outcome)
                })
            }

            fn reset(&mut self) -> <$mode as Mode>::Output<'_, Outcome<Condition>> {
                $mode::run(async {
                    let outcome = self.factory.reset(&mut self.backend)$(.$await)?;
                    Factory::<$mode>::grade(&*self.factory, outcome)
                })
            }

            fn destroy(self: Box<Self>) -> <$mode as Mode>::Output<'static, ()> {
                $mode::run(async { self.factory.destroy(self.backend)$(.$await)? })
            }

            fn activate(&mut self) -> Outcome<()> {
                Factory::<$mode>::grade(&*self.factory, self.factory.activate(&mut self.backend))
            }

            fn passivate(&mut self) -> Outcome<Condition> {
                self.end_loan();
                Factory::<$mode>::grade(&*self.factory, self.factory.passivate(&mut self.backend))
            }

            fn interrupter(&self) -> Option<Interrupter> {
                self.factory.interrupter(&self.backend)
            }
        }

        impl $factory for Factory<$mode> {
            type Object = AnyHolder<$mode>;
            type Error = Failure;

            $($async)? fn create(&self) -> Outcome<Self::Object> {
                (self.create)(Arc::clone(&self.caches))$(.$await)?
            }

            $($async)? fn validate(&self, holder: &mut Self::Object) -> Outcome<()> {
                holder.validate()$(.$await)?
            }

            $($async)? fn reset(&self, holder: &mut Self::Object) -> Outcome<Condition> {
                holder.reset()$(.$await)?
            }

            $($async)? fn destroy(&self, holder: Self::Object) {
                holder.destroy()$(.$await)?;
            }

            fn activate(&self, holder: &mut Self::Object) -> Outcome<()> {
                holder.activate()
            }

            fn passivate(&self, holder: &mut Self::Object) -> Outcome<Condition> {
                holder.passivate()
            }

            fn is_fatal(&self, failure: &Failure) -> bool {
                failure.is_fatal
            }

            fn is_permanent(&self, failure: &Failure) -> bool {
                failure.is_permanent
            }

            fn interrupter(&self, holder: &Self::Object) -> Option<Interrupter> {
                holder.interrupter()
            }
        }
    };
}

forward!(PooledObjectFactory, BlockingMode);
forward!(AsyncPooledObjectFactory, AsyncMode, async await);
