//! Calling the factory. Nothing that it does, by panicking, hanging or being dropped, loses a slot.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use crossbeam_utils::CachePadded;

use super::group::LockedEngine;
use super::inner::{DynFactory, JobGuard, PoolInner, PoolMember};
use super::panics::ignore_panic;
use super::spawner::Job;
use crate::engine::{CallFailure, JobId, JobKind, NewObject, Outcome};
use crate::error::Cause;
use crate::factory::{AsyncPooledObjectFactory, Condition};
use crate::lanes::LoanRecord;

impl<T: Send + 'static, F: AsyncPooledObjectFactory<Object = T>> DynFactory<T> for Arc<F> {
    #[inline]
    fn activate(&self, object: &mut T) -> Result<(), Box<CallFailure>> {
        catch(|| F::activate(self, object).map_err(|error| classify::<F>(self, error)))?
    }

    fn passivate(&self, object: &mut T) -> Result<Condition, Box<CallFailure>> {
        catch(|| F::passivate(self, object).map_err(|error| classify::<F>(self, error)))?
    }

    fn job(&self, guard: JobGuard<T>) -> Job {
        Box::pin(guard.perform(Arc::clone(self)))
    }
}

impl<T> JobGuard<T> {
    async fn perform<F: AsyncPooledObjectFactory<Object = T>>(mut self, factory: Arc<F>) {
        let (factory, pool, id) = (&*factory, &self.pool, self.id);
        let outcome = match (self.kind, &mut self.entry) {
            (Some(JobKind::Destroy), entry) => {
                if let Some(object) = entry.take().map(|entry| entry.object.object) {
                    supervise(pool, id, async { factory.destroy(object).await }).await;
                }
                Outcome::Destroyed
            }
            (_, None) => {
                let create = async { factory.create().await.map_err(|e| classify(factory, e)) };
                match supervise(pool, id, create).await.map(Result::flatten) {
                    Some(Ok(object)) => Outcome::Created(wrap_object(pool, factory, object)),
                    Some(Err(failure)) => Outcome::NotCreated(failure),
                    None => Outcome::Dropped(None),
                }
            }
            (kind, Some(entry)) => {
                let object = &mut entry.object.object;
                let check = async {
                    let result = match kind {
                        Some(JobKind::Reset) => factory.reset(object).await,
                        _ => factory.validate(object).await.map(|()| Condition::Ready),
                    };
                    result.map_err(|error| classify(factory, error))
                };
                let result = supervise(pool, id, check).await.map(Result::flatten);
                match (result, self.entry.take()) {
                    (Some(Ok(Condition::Ready)), Some(entry)) => Outcome::Passed(entry),
                    (Some(unusable), Some(entry)) => Outcome::Failed(entry, unusable.err()),
                    (_, entry) => Outcome::Dropped(entry),
                }
            }
        };
        self.kind = None;
        pool.update(|engine| engine.finish_job(id, outcome));
    }
}

/// Runs one call, and drops it if it panics (an error) or is overdue (`None`).
async fn supervise<T, R>(
    pool: &PoolInner<T>,
    id: JobId,
    call: impl Future<Output = R>,
) -> Option<Result<R, Box<CallFailure>>> {
    let mut call = pin!(call);
    poll_fn(|context| match catch(|| call.as_mut().poll(context)) {
        Ok(Poll::Ready(output)) => Poll::Ready(Some(Ok(output))),
        Err(panic) => Poll::Ready(Some(Err(panic))),
        Ok(Poll::Pending) => {
            let mut waker = Some(context.waker().clone());
            match pool.with_engine(|engine| engine.suspend_job(id, &mut waker)) {
                true => Poll::Ready(None),
                false => Poll::Pending,
            }
        }
    })
    .await
}

fn wrap_object<F: AsyncPooledObjectFactory>(
    pool: &Arc<PoolInner<F::Object>>,
    factory: &F,
    object: F::Object,
) -> NewObject<PoolMember<F::Object>> {
    let interrupter = ignore_panic(|| factory.interrupter(&object)).flatten();
    NewObject {
        record: Arc::new(LoanRecord::new(interrupter)),
        object: PoolMember {
            object,
            pool: Arc::clone(pool),
            pool_handle: Arc::new(CachePadded::new(Arc::clone(pool))),
            runtime_alive: pool.register_runtime(),
        },
    }
}

#[cold]
fn classify<F: AsyncPooledObjectFactory>(factory: &F, error: F::Error) -> Box<CallFailure> {
    Box::new(CallFailure {
        fatal: factory.is_fatal(&error),
        permanent: factory.is_permanent(&error),
        cause: Cause::new(error),
    })
}

/// Turns a panic into a failure. The object that it touched is destroyed, so nothing sees its state.
#[inline]
fn catch<R>(call: impl FnOnce() -> R) -> Result<R, Box<CallFailure>> {
    catch_unwind(AssertUnwindSafe(call)).map_err(describe_panic)
}

#[cold]
fn describe_panic(payload: Box<dyn Any + Send>) -> Box<CallFailure> {
    let literal = payload.downcast_ref::<&str>().copied();
    let message = literal.or(payload.downcast_ref::<String>().map(String::as_str));
    let message = message.unwrap_or("no message");
    CallFailure::new(format!("the factory panicked: {message}"))
}
