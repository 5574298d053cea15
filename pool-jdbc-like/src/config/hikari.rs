//! HikariCP's names and units. The tables have the form of Druid's.

use super::field::JavaRule::{self, Alias, Count, Millis};
use super::field::ZeroOrLess::{NoLimit, Unsupported, ZeroIsNever, ZeroIsZero};

#[rustfmt::skip]
pub const SETTINGS: &[(&str, &str, JavaRule)] = &[
    ("jdbcUrl", "url", Alias),
    ("username", "username", Alias),
    ("password", "password", Alias),
    ("poolName", "name", Alias),
    ("maximumPoolSize", "max_active", Count(ZeroIsZero)),
    ("minimumIdle", "min_idle", Count(ZeroIsZero)),
    ("connectionTimeout", "max_wait", Millis(NoLimit)),
    ("validationTimeout", "validation_timeout", Millis(Unsupported)),
    ("idleTimeout", "min_evictable_idle_time", Millis(ZeroIsNever)),
    ("maxLifetime", "max_lifetime", Millis(ZeroIsNever)),
    ("keepaliveTime", "keep_alive_between_time", Millis(ZeroIsNever)),
    ("leakDetectionThreshold", "remove_abandoned_timeout", Millis(ZeroIsNever)),
    ("initializationFailTimeout", "~fail_timeout", Millis(NoLimit)),
    ("initializationFailFast", "~throws_on_init", Alias),
    ("connectionTestQuery", "validation_query", Alias),
    ("connectionInitSql", "init_sql", Alias),
    ("transactionIsolation", "isolation", Alias),
    ("readOnly", "read_only", Alias),
    ("schema", "schema", Alias),
    ("catalog", "~catalog", Alias),
    ("autoCommit", "~auto_commit", Alias),
    ("credentialsProvider credentialsProviderClassName", "~callback", Alias),
    ("ignoreUnsupported", "ignore_unsupported", Alias),
];

#[rustfmt::skip]
pub const UNSUPPORTED: &[(&str, &str)] = &[
    ("dataSourceClassName", "the URL says which driver and server to use"),
    ("dataSourceJNDI", "there is no JNDI"),
    ("allowPoolSuspension", "a pool cannot be suspended"),
    ("exceptionOverride exceptionOverrideClassName",
        "fatal errors are recognised, and make the pool check its other connections"),
    ("registerMbeans metricRegistry metricsTrackerFactory healthCheckRegistry healthCheckProperties.*",
        "statistics come from the source itself"),
    ("threadFactory scheduledExecutor", "the pool runs its own background work"),
];

/// These get no warning: only Java needs them, or they matter only with autocommit off.
pub const IGNORED: &str = "driverClassName jdbc4ConnectionTest isolateInternalQueries";

/// `spring.datasource.dynamic` accepts the first name of each pair for HikariCP's second.
pub const DYNAMIC_ALIASES: [(&str, &str); 5] = [
    ("maxpoolsize", "maximumpoolsize"),
    ("minidle", "minimumidle"),
    ("isautocommit", "autocommit"),
    ("isreadonly", "readonly"),
    ("transactionisolationname", "transactionisolation"),
];
