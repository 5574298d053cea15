//! HikariCP's names, units and defaults. The tables have the form of Druid's.

use std::ops::RangeInclusive;
use std::time::Duration;

use pool_core::PoolConfig;

use super::druid::NotPositive::{Itself, NoLimit, Unavailable, ZeroIsNever};
use super::druid::Rule::{self, Count, Millis, Same};
use super::report::Report;
use super::select::Choices;

const NEVER: Duration = Duration::MAX;
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

#[rustfmt::skip]
pub const SETTINGS: &[(&str, &str, Rule)] = &[
    ("jdbcUrl", "url", Same),
    ("username", "username", Same),
    ("password", "password", Same),
    ("poolName", "name", Same),
    ("maximumPoolSize", "max_active", Count(Itself)),
    ("minimumIdle", "min_idle", Count(Itself)),
    ("connectionTimeout", "max_wait", Millis(NoLimit)),
    ("validationTimeout", "validation_timeout", Millis(Unavailable)),
    ("idleTimeout", "min_evictable_idle_time", Millis(ZeroIsNever)),
    ("maxLifetime", "max_lifetime", Millis(ZeroIsNever)),
    ("keepaliveTime", "keep_alive_between_time", Millis(ZeroIsNever)),
    ("leakDetectionThreshold", "remove_abandoned_timeout", Millis(ZeroIsNever)),
    ("initializationFailTimeout", "~fail_timeout", Millis(NoLimit)),
    ("initializationFailFast", "~throws", Same),
    ("connectionTestQuery", "validation_query", Same),
    ("connectionInitSql", "init_sql", Same),
    ("transactionIsolation", "isolation", Same),
    ("readOnly", "read_only", Same),
    ("schema", "schema", Same),
    ("catalog", "~catalog", Same),
    ("autoCommit", "~auto_commit", Same),
    ("credentialsProvider credentialsProviderClassName", "~callback", Same),
    ("ignoreUnsupported", "ignore_unsupported", Same),
];

#[rustfmt::skip]
pub const LACKING: &[(&str, &str)] = &[
    ("dataSourceClassName", "the URL says which driver and server to use"),
    ("dataSourceJNDI", "there is no JNDI"),
    ("allowPoolSuspension", "a pool cannot be suspended"),
    ("exceptionOverride exceptionOverrideClassName",
        "fatal errors are recognised, and make the pool check its other connections"),
    ("registerMbeans metricRegistry metricsTrackerFactory healthCheckRegistry healthCheckProperties.*",
        "statistics come from the source itself"),
    ("threadFactory scheduledExecutor", "the pool runs its own background work"),
];

/// Java's own needs, and a switch that matters only with autocommit off.
pub const IRRELEVANT: &str = "driverClassName jdbc4ConnectionTest isolateInternalQueries";

/// The names that `spring.datasource.dynamic` has besides HikariCP's own.
pub const DYNAMIC_ALIASES: [(&str, &str); 5] = [
    ("maxpoolsize", "maximumpoolsize"),
    ("minidle", "minimumidle"),
    ("isautocommit", "autocommit"),
    ("isreadonly", "readonly"),
    ("transactionisolationname", "transactionisolation"),
];

/// Gives HikariCP's default to whatever the file leaves out, and corrects a value where HikariCP
/// would. A time that is given under one of our names stays as it is.
pub fn complete(pool: &mut PoolConfig, choices: &Choices<'_>, report: &mut Report<'_>) {
    let is_unset = |name| !choices.contains_key(name);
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
        if let Some(chosen) = choices.get(name).filter(|_| *size > pool.max_active) {
            report.warn(chosen.setting, "as in HikariCP, the pool's size limits it");
            *size = pool.max_active;
        }
    }
    if is_unset("validation_timeout") {
        pool.validation_timeout = 5 * SECOND;
    }

    // A time outside its range becomes `instead`. The result is `None` under one of our names.
    let mut time = |name, given, default, range: RangeInclusive<Duration>, instead| {
        let Some(chosen) = choices.get(name) else {
            return Some(if range.contains(&default) {
                default
            } else {
                instead
            });
        };
        if !chosen.setting.is_hikaris() {
            return None;
        }
        if given == NEVER || range.contains(&given) {
            return Some(given);
        }
        let reason = match given < *range.start() {
            true => format!("HikariCP ignores a time under {:?}", range.start()),
            false => "HikariCP ignores a time over maxLifetime".into(),
        };
        report.no_effect(chosen.setting, reason);
        Some(instead)
    };

    let (given, default) = (pool.max_lifetime.unwrap_or(NEVER), 30 * MINUTE);
    let lifetime = time("max_lifetime", given, default, 30 * SECOND..=NEVER, default);
    let lifetime = lifetime.unwrap_or(given);
    pool.max_lifetime = (lifetime != NEVER).then_some(lifetime);

    // In HikariCP only its lifetime ends one of the `minimumIdle` connections.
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
