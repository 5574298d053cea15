//! Makes a driver's factory lend sessions. Every decision stays with that factory.

use std::sync::Arc;

use pool_core::{AsyncPooledObjectFactory, Condition, Interrupter, PooledObjectFactory};

use super::Backend;
use super::cache::Caches;
use super::session::Session;

pub struct Sessions<F> {
    pub driver: F,
    pub caches: Arc<Caches>,
}

macro_rules! delegate {
    ($factory:ident $(, $async:tt $await:tt)?) => {
        impl<F: $factory<Object: Backend>> $factory for Sessions<F> {
            type Object = Session<F::Object>;
            type Error = F::Error;

            $($async)? fn create(&self) -> Result<Self::Object, F::Error> {
                Ok(Session::new(self.driver.create()$(.$await)??, &self.caches))
            }

            $($async)? fn validate(&self, session: &mut Self::Object) -> Result<(), F::Error> {
                self.driver.validate(&mut session.backend)$(.$await)?
            }

            $($async)? fn reset(&self, session: &mut Self::Object) -> Result<Condition, F::Error> {
                self.driver.reset(&mut session.backend)$(.$await)?
            }

            $($async)? fn destroy(&self, session: Self::Object) {
                self.driver.destroy(session.backend)$(.$await)?;
            }

            #[inline]
            fn activate(&self, session: &mut Self::Object) -> Result<(), F::Error> {
                self.driver.activate(&mut session.backend)
            }

            #[inline]
            fn passivate(&self, session: &mut Self::Object) -> Result<Condition, F::Error> {
                session.end_loan();
                self.driver.passivate(&mut session.backend)
            }

            fn is_fatal(&self, error: &F::Error) -> bool {
                self.driver.is_fatal(error)
            }

            fn is_permanent(&self, error: &F::Error) -> bool {
                self.driver.is_permanent(error)
            }

            fn interrupter(&self, session: &Self::Object) -> Option<Interrupter> {
                self.driver.interrupter(&session.backend)
            }
        }
    };
}

delegate!(PooledObjectFactory);
delegate!(AsyncPooledObjectFactory, async await);
