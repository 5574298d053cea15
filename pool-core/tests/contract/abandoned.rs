//! Loans that last too long.

use crate::rig::*;

#[test]
fn by_default_a_long_loan_is_left_alone() {
    both(max(1), |rig| {
        let _thing = rig.get();
        rig.pass(mins(600));
        assert_eq!((rig.stats().abandoned, rig.stats().active), (0, 1));
    });
}

#[test]
fn log_abandoned_reports_each_long_loan_once_and_leaves_it_working() {
    both(max(1).log_abandoned(true), |rig| {
        for loans in 1..=2 {
            let thing = rig.get();
            rig.pass(mins(5) - secs(1));
            assert_eq!(rig.stats().abandoned, loans - 1);
            (0..5).for_each(|_| rig.pass(secs(1)));
            assert_eq!((thing.id, rig.stats().abandoned), (0, loans));
        }
        rig.pass(mins(10));
        assert_eq!(rig.stats().abandoned, 2);
        assert!(rig.notes().interrupted.is_empty());
    });
}

#[test]
fn remove_abandoned_frees_the_slot_once_and_destroys_the_object_when_it_comes_back() {
    let endings: [fn(Pooled<Thing>); 3] = [drop, Pooled::discard, |t| _ = Pooled::detach(t)];
    for end in endings {
        both(max(1).max_wait(None).remove_abandoned(true), |rig| {
            let (leaked, mut waiter) = (rig.get(), rig.wait());
            rig.pass(mins(5));
            let thing = waiter.served();
            rig.pass(secs(1));
            assert_eq!(rig.notes().interrupted, [0]);
            let stats = rig.stats();
            assert_eq!(
                (stats.active, stats.written_off, stats.abandoned),
                (1, 1, 1)
            );
            drop(thing);
            assert_eq!((rig.stats().active, rig.stats().idle), (0, 1));

            end(leaked);
            rig.run_jobs();
            let stats = rig.stats();
            assert_eq!((stats.total(), stats.written_off), (1, 0));
            assert_eq!(stats.destroyed.abandoned + stats.detached, 1);
        });
    }
}

#[test]
fn a_step_of_the_wall_clock_reclaims_no_loan() {
    both(max(1).remove_abandoned(true), |rig| {
        let _thing = rig.get();
        rig.clock().step_wall_forward(mins(600));
        rig.pass(secs(1));
        assert_eq!(rig.stats().abandoned, 0);
    });
}

#[test]
fn reclaiming_stops_at_the_limit_of_written_off_slots() {
    both(max(1).remove_abandoned(true), |rig| {
        let leak = |_| (rig.get(), rig.pass(mins(5))).0;
        let mut leaked: Vec<_> = (0..9).map(leak).collect();
        let stats = rig.stats();
        assert_eq!(
            (stats.written_off, stats.active, stats.abandoned),
            (8, 1, 9)
        );

        drop(leaked.remove(0));
        rig.run_jobs();
        rig.pass(secs(1));
        let stats = rig.stats();
        assert_eq!(
            (stats.written_off, stats.active, stats.abandoned),
            (8, 0, 9)
        );
    });
}

#[test]
fn a_busy_loan_is_reclaimed_only_once_it_has_stopped() {
    both(max(2).remove_abandoned(true), |rig| {
        let _things = rig.get_many(2);
        rig.notes().busy.push(0);
        (0..3).for_each(|_| rig.pass(mins(5)));
        assert_eq!(rig.notes().interrupted, [1]);
        assert_eq!((rig.stats().active, rig.stats().abandoned), (1, 1));

        rig.notes().busy.clear();
        rig.pass(secs(1));
        assert_eq!(rig.notes().interrupted, [1, 0]);
        assert_eq!((rig.stats().active, rig.stats().abandoned), (0, 2));
    });
}

#[test]
fn log_abandoned_alone_reports_a_busy_loan_too() {
    both(max(1).log_abandoned(true), |rig| {
        let _thing = rig.get();
        rig.notes().busy.push(0);
        rig.pass(mins(5));
        assert_eq!(rig.stats().abandoned, 1);
    });
}

#[test]
fn a_loan_that_ends_while_the_pool_asks_about_it_is_not_reclaimed() {
    let endings: [fn(Pooled<Thing>); 3] = [drop, Pooled::discard, |t| _ = Pooled::detach(t)];
    for end in endings {
        both(max(1).remove_abandoned(true), |rig| {
            let thing = rig.get();
            rig.notes().when_asked = Some(Box::new(move || end(thing)));
            rig.pass(mins(5));
            let stats = rig.stats();
            assert_eq!(
                (stats.active, stats.written_off, stats.abandoned),
                (0, 0, 0)
            );
            assert!(rig.notes().interrupted.is_empty());
        });
    }
}

#[test]
fn a_loan_is_reclaimed_if_asking_about_it_panics() {
    both(max(1).remove_abandoned(true), |rig| {
        let _thing = rig.get();
        rig.notes().when_asked = Some(Box::new(|| panic!("a bug in the factory")));
        rig.pass(mins(5));
        assert_eq!(rig.notes().interrupted, [0]);
    });
}
