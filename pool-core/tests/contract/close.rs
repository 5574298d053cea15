//! Closing.

use std::sync::Arc;

use pool_core::testing::Sandbox;
use pool_core::{Pool, PooledObjectFactory};

use crate::rig::*;

#[test]
fn closing_refuses_waiters_and_newcomers_and_leaves_loans_usable() {
    both(max(2), |rig| {
        let (mut things, mut waiters) = (rig.get_many(2), rig.wait_many(2));
        rig.advance(ms(5));
        things.pop();
        rig.close();
        assert_eq!(
            rig.stats().destroying,
            1,
            "the assigned object goes at once"
        );
        let errors = [
            waiters[0].error(),
            waiters[1].error(),
            rig.refusal(),
            rig.try_get().unwrap_err(),
            rig.resize(3).unwrap_err(),
        ];
        assert!(
            errors
                .iter()
                .all(|error| matches!(error, PoolError::Closed))
        );
        rig.run_jobs();
        assert_eq!((things[0].id, rig.notes().destroyed.len()), (0, 1));

        drop(things);
        rig.run_jobs();
        let stats = rig.stats();
        assert_eq!((stats.destroyed.closed, stats.refusals), (2, 4));
    });
}

#[test]
fn a_graceful_close_waits_for_returns_creates_resets_and_keep_alive_checks() {
    asynchronous(max(5).min_idle(1).keep_alive(true), |rig| {
        let mut things = rig.get_many(3);
        things.pop();
        rig.advance(mins(2));
        return_dirty(things.pop().unwrap());
        drop(rig.wait_many(3));
        let stats = rig.stats();
        assert_eq!([stats.validating, stats.resetting, stats.creating], [1; 3]);

        let mut close = Task::pending(rig.async_pool().close_gracefully(secs(5)));
        rig.run_jobs();
        assert!(close.poll().is_none());
        drop(things);
        assert!(close.poll().is_none());
        rig.run_jobs();
        close.answer().unwrap();
        assert_eq!(rig.notes().destroyed.len(), 4);
    });
}

#[test]
fn a_leaked_guard_makes_a_graceful_close_time_out_and_is_named() {
    for reclaim in [false, true] {
        asynchronous(max(1).remove_abandoned(reclaim), |rig| {
            let (_leaked, line) = (rig.get(), line!());
            rig.pass(mins(5));
            let mut close = Task::pending(rig.async_pool().close_gracefully(secs(5)));
            rig.pass(secs(4));
            assert!(close.poll().is_none());
            rig.pass(secs(1));
            let error = close.answer().unwrap_err();
            assert!(matches!(error, PoolError::CloseTimedOut { .. }) && error.is_timeout());
            assert!(error.to_string().contains(&format!("{}:{line}:", file!())));
        });
    }
}

#[test]
fn a_closed_pool_still_times_its_jobs_and_refills_nothing() {
    both(max(2).min_idle(2).initial_size(2), |rig| {
        rig.close();
        rig.advance(secs(1));
        rig.advance(secs(1));
        rig.run_jobs();
        assert_eq!(rig.notes().interrupted.len(), 2);
        assert_eq!(rig.notes().created, 2);
    });
}

#[test]
fn only_the_last_handle_closes_the_pool() {
    let (sandbox, things) = (Sandbox::new(), Things::default());
    let config = max(1).initial_size(1);
    let blocking = sandbox.pool(things.clone(), config.clone()).unwrap();
    let asynchronous = sandbox.async_pool(AsyncThings(things.clone()), config);
    let handles = (blocking, asynchronous.unwrap());
    drop(handles.clone());
    assert_eq!(sandbox.runnable_jobs(), 0);
    drop(handles);
    sandbox.run_jobs();
    assert_eq!(things.notes().destroyed, [0, 1]);
}

struct Counted(Arc<()>);

impl PooledObjectFactory for Counted {
    type Object = Arc<()>;
    type Error = anyhow::Error;

    fn create(&self) -> anyhow::Result<Arc<()>> {
        Ok(Arc::clone(&self.0))
    }

    fn validate(&self, _: &mut Arc<()>) -> anyhow::Result<()> {
        Ok(())
    }
}

#[test]
fn a_guard_may_outlive_its_pool_and_then_nothing_is_left() {
    let (sandbox, token) = (Sandbox::new(), Arc::new(()));
    let pool: Pool<_> = sandbox.pool(Counted(token.clone()), max(2)).unwrap();
    assert!(Arc::ptr_eq(&pool.factory().0, &token));
    let guard = sandbox.block_on(pool.get_async()).unwrap();
    drop(sandbox.block_on(pool.get_async()));
    drop(pool);
    sandbox.run_jobs();
    assert_eq!(Arc::strong_count(&guard), 3);
    drop(guard);
    sandbox.run_jobs();
    assert_eq!(Arc::strong_count(&token), 1);
}
