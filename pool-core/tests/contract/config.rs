//! Settings: their defaults, their rules, their extremes and their serde form.

use std::time::Duration;

use pool_core::testing::{Faults, Sandbox};
use serde_json::json;

use crate::rig::*;

#[test]
fn the_defaults_are_the_documented_ones() {
    let expected = json!({
        "name": "", "max_active": 8, "min_idle": 0, "initial_size": 0, "async_init": false,
        "max_wait": "30s", "max_waiters": null, "lifo": true,
        "test_on_borrow": false, "test_on_return": false, "test_while_idle": true,
        "validation_timeout": "2s", "time_between_eviction_runs": "1s",
        "min_evictable_idle_time": "30m", "max_evictable_idle_time": "7h",
        "keep_alive": false, "keep_alive_between_time": "2m",
        "max_lifetime": "none", "max_uses": null,
        "create_timeout": "10s", "max_create_tasks": 3, "time_between_connect_error": "500ms",
        "fail_fast": false, "log_abandoned": false, "remove_abandoned": false,
        "remove_abandoned_timeout": "5m", "time_between_log_stats": "none",
    });
    assert_eq!(json!(PoolConfig::default()), expected);
}

#[test]
fn a_bad_setting_is_refused_with_its_name_and_the_rule() {
    let huge = max(usize::MAX);
    #[rustfmt::skip]
    let cases = [
        (max(0), "max_active must be greater than zero"),
        (max(8).max_create_tasks(0), "max_create_tasks must be greater than zero"),
        (max(8).max_uses(0), "max_uses must be greater than zero"),
        (max(8).max_lifetime(ms(0)), "max_lifetime must be greater than zero"),
        (max(8).min_idle(9), "min_idle must not exceed max_active (8), but is 9"),
        (max(8).initial_size(9), "initial_size must not exceed max_active (8), but is 9"),
        (huge.clone().min_idle(1_048_577), "min_idle must not exceed 1048576, but is 1048577"),
        (max(8).create_timeout(ms(0)), "create_timeout must be at least 1ms, but is 0ns"),
        (max(8).max_evictable_idle_time(secs(1)), "max_evictable_idle_time must be at least min_evictable_idle_time (1800s), but is 1s"),
        (max(8).keep_alive(true).keep_alive_between_time(secs(1)), "keep_alive_between_time must exceed time_between_eviction_runs (1s), but is 1s"),
    ];
    for (config, rule) in cases {
        let error = Rig::new(config, false, Faults::new()).err().unwrap();
        assert_eq!(error.to_string(), format!("invalid pool setting: {rule}"));
    }
    let at_the_limits = huge.min_idle(1_048_576).keep_alive_between_time(ms(0));
    let at_the_limits = at_the_limits.max_evictable_idle_time(mins(30));
    at_the_limits.create_timeout(ms(1)).check().unwrap();
}

#[test]
fn every_extreme_value_is_refused_by_name_or_works() {
    let switched_on = max(2).keep_alive(true).remove_abandoned(true);
    let durations = ["0s".into(), "1ns".into(), format!("{}s", u64::MAX)];
    let (durations, sizes) = (durations.map(|d| json!(d)), [json!(0), json!(u64::MAX)]);
    let mut working = 0;
    for (setting, default) in json!(switched_on).as_object().unwrap() {
        let extremes = match default {
            serde_json::Value::Bool(_) => continue,
            serde_json::Value::String(_) => &durations[..],
            _ => &sizes[..],
        };
        for (extreme, is_async) in extremes.iter().flat_map(|e| [(e, false), (e, true)]) {
            println!("{setting} = {extreme}");
            let mut config = json!(switched_on);
            config[setting] = extreme.clone();
            match Rig::new(
                serde_json::from_value(config).unwrap(),
                is_async,
                Faults::new(),
            ) {
                Err(error) => assert!(error.to_string().contains(setting), "{error}"),
                Ok(rig) => {
                    working += 1;
                    rig.run(|rig| {
                        for time in [ms(0), secs(1), mins(600), mins(60_000_000)] {
                            drop(rig.try_get());
                            rig.run_jobs();
                            assert!(rig.ready().is_some());
                            rig.pass(time);
                        }
                    });
                }
            }
        }
    }
    assert_eq!(working, 48);
}

#[test]
fn extreme_arguments_work_too() {
    asynchronous(max(usize::MAX), |rig| {
        let pool = rig.async_pool();
        drop(rig.block_on(pool.get_timeout(Duration::MAX)).unwrap());
        let error = rig.block_on(pool.fill(usize::MAX)).unwrap_err();
        assert!(error.to_string().contains("fill must not exceed"));
        rig.block_on(pool.close_gracefully(Duration::MAX)).unwrap();
        rig.block_on(pool.close_gracefully(ms(0))).unwrap();
    });
}

#[test]
fn settings_are_read_with_units_and_survive_a_round_trip() {
    let text = "max_active = 20\nmax_wait = 'None'\nmax_lifetime = ' 1h 30min '";
    let expected = max(20).max_wait(None).max_lifetime(mins(90));
    assert_eq!(toml::from_str(text), Ok(expected.clone()));
    assert_eq!(
        toml::from_str(&toml::to_string(&expected).unwrap()),
        Ok(expected)
    );
    let from_null: PoolConfig = serde_json::from_value(json!({"max_wait": null})).unwrap();
    assert_eq!(from_null.max_wait, None);
}

#[test]
fn a_misspelt_key_or_a_duration_without_a_unit_is_refused() {
    for (text, words) in [
        ("max_actve = 1", "unknown field `max_actve`"),
        ("max_wait = 3000", "a duration with a unit"),
        ("max_wait = '3000'", "\"3000\" is not a duration"),
        ("create_timeout = 'none'", "not optional"),
    ] {
        let error = toml::from_str::<PoolConfig>(text).unwrap_err().to_string();
        assert!(error.contains(words) && error.contains(text), "{error}");
    }
}

#[test]
fn pools_without_a_name_get_different_ones() {
    let sandbox = Sandbox::new();
    let name = |()| sandbox.pool(AlwaysDirty, max(1)).unwrap().stats().name;
    let [one, other] = [(); 2].map(name);
    assert!(one.starts_with("pool-") && one != other);
}
