//! HikariCP's defaults and ranges, for a source that was written for it.

use std::ops::RangeInclusive;
use std::time::Duration;

use pool_core::PoolConfig;

use super::report::Report;
use super::resolve::ResolvedValues;

const NEVER: Duration = Duration::MAX;
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// Gives HikariCP's default to whatever the file leaves out, and corrects a value where HikariCP
/// would. A time that is given under one of our names stays as it is.
pub fn apply(pool: &mut PoolConfig, values: &ResolvedValues, report: &mut Report) {
    let is_unset = |name| !values.contains_key(name);
    if is_unset("max_active") {
        pool.max_active = 10;
    }
    if is_unset("min_idle") {
        pool.min_idle = pool.max_active;
    }
    for (name, size) in [
        ("min_idle", &mut pool.min_idle),
        ("initial_size", &mut pool.initial_size),
    ] {
        if let Some(resolved) = values.get(name).filter(|_| *size > pool.max_active) {
            report.warn(
                &resolved.setting,
                "as in HikariCP, the pool's size limits it",
            );
            *size = pool.max_active;
        }
    }
    if is_unset("validation_timeout") {
        pool.validation_timeout = 5 * SECOND;
    }

    // This returns the time that HikariCP would use: `instead` replaces one outside the range. It
    // returns `None` for a time that was set under one of our own names.
    let mut time = |name, given, default, range: RangeInclusive<Duration>, instead| {
        let Some(resolved) = values.get(name) else {
            return Some(if range.contains(&default) {
                default
            } else {
                instead
            });
        };
        if !resolved.setting.in_hikari_section() {
            return None;
        }
        if given == NEVER || range.contains(&given) {
            return Some(given);
        }
        let reason = match given < *range.start() {
            true => format!("HikariCP ignores a time under {:?}", range.start()),
            false => "HikariCP ignores a time over maxLifetime".into(),
        };
        report.no_effect(&resolved.setting, reason);
        Some(instead)
    };

    let (given, default) = (pool.max_lifetime.unwrap_or(NEVER), 30 * MINUTE);
    let lifetime = time("max_lifetime", given, default, 30 * SECOND..=NEVER, default);
    let lifetime = lifetime.unwrap_or(given);
    pool.max_lifetime = (lifetime != NEVER).then_some(lifetime);

    // HikariCP closes its `minimumIdle` connections only at `maxLifetime`, never for being idle.
    if is_unset("max_evictable_idle_time") {
        pool.max_evictable_idle_time = pool.max_evictable_idle_time.max(lifetime);
    }
    let (name, given) = ("min_evictable_idle_time", pool.min_evictable_idle_time);
    if let Some(idle) = time(name, given, 10 * MINUTE, 10 * SECOND..=NEVER, 10 * MINUTE) {
        pool.min_evictable_idle_time = idle.min(pool.max_evictable_idle_time);
    }

    let (name, given) = ("keep_alive_between_time", pool.keep_alive_between_time);
    match time(name, given, 2 * MINUTE, 30 * SECOND..=lifetime, NEVER) {
        Some(NEVER) => pool.keep_alive_between_time = PoolConfig::default().keep_alive_between_time,
        Some(period) if is_unset("keep_alive") => {
            pool.keep_alive_between_time = period;
            pool.keep_alive = period > pool.time_between_eviction_runs;
        }
        _ => {}
    }

    let (name, given) = ("remove_abandoned_timeout", pool.remove_abandoned_timeout);
    match time(name, given, NEVER, 2 * SECOND..=lifetime, NEVER) {
        Some(NEVER) => {
            pool.remove_abandoned_timeout = PoolConfig::default().remove_abandoned_timeout;
        }
        Some(_) if is_unset("log_abandoned") => pool.log_abandoned = true,
        _ => {}
    }
}
