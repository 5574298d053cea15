//! Druid's names and units. In these tables one string may hold several names, and a wildcard such
//! as `filter.*` stands for all the keys under it.

use super::field::JavaRule::{self, Alias, Count, Millis, Seconds};
use super::field::ZeroOrLess::{NoLimit, Unsupported, UseDefault, ZeroIsZero};

/// Each row has Druid's names, our field, and how to read a number. A name that is ours too and
/// needs no rule, such as `maxActive`, needs no row.
#[rustfmt::skip]
pub const SETTINGS: &[(&str, &str, JavaRule)] = &[
    ("jdbcUrl", "url", Alias),
    ("user jdbcUser jdbcUsername", "username", Alias),
    ("jdbcPassword", "password", Alias),
    ("lazy", "lazy_start", Alias),
    ("poolName", "name", Alias),
    ("maxWait", "max_wait", Millis(NoLimit)),
    ("maxWaitThreadCount", "max_waiters", Count(NoLimit)),
    ("validationQueryTimeout", "validation_timeout", Seconds(Unsupported)),
    ("timeBetweenEvictionRunsMillis", "time_between_eviction_runs", Millis(Unsupported)),
    ("minEvictableIdleTimeMillis", "min_evictable_idle_time", Millis(ZeroIsZero)),
    ("maxEvictableIdleTimeMillis", "max_evictable_idle_time", Millis(ZeroIsZero)),
    ("keepAliveBetweenTimeMillis", "keep_alive_between_time", Millis(ZeroIsZero)),
    ("phyTimeoutMillis", "max_lifetime", Millis(NoLimit)),
    ("phyMaxUseCount", "max_uses", Count(NoLimit)),
    ("maxCreateTaskCount", "max_create_tasks", Alias),
    ("timeBetweenConnectErrorMillis", "time_between_connect_error", Millis(Unsupported)),
    ("removeAbandonedTimeout", "remove_abandoned_timeout", Seconds(ZeroIsZero)),
    ("removeAbandonedTimeoutMillis", "remove_abandoned_timeout", Millis(ZeroIsZero)),
    ("timeBetweenLogStatsMillis", "time_between_log_stats", Millis(NoLimit)),
    ("connectionInitSqls initConnectionSqls connectionInitSql", "init_sql", Alias),
    ("defaultReadOnly", "read_only", Alias),
    ("defaultTransactionIsolation transactionIsolation", "isolation", Alias),
    ("queryTimeout", "query_timeout", Seconds(NoLimit)),
    ("connectTimeout", "connect_timeout", Millis(UseDefault)),
    ("maxPoolPreparedStatementPerConnectionSize", "statement_cache_size", Count(Unsupported)),
    ("filter.stat.enabled", "sql_stats", Alias),
    ("stat.sql.MaxSize", "sql_stats_max_size", Alias),
    ("filter.stat.slow-sql-millis stat.slowSqlMillis", "slow_sql_threshold", Millis(ZeroIsZero)),
    ("filter.stat.log-slow-sql stat.logSlowSql", "~log_slow_sql", Alias),
    ("socketTimeout", "~socket_timeout", Millis(UseDefault)),
    ("maxOpenPreparedStatements", "~open_statements", Count(Unsupported)),
    ("defaultCatalog", "~catalog", Alias),
    ("initExceptionThrow", "~throws_on_init", Alias),
    ("enable enabled", "~enabled", Alias),
    ("primary", "~primary", Alias),
    ("filters", "~filters", Alias),
    ("filter.wall.enabled", "~wall", Alias),
    ("filter.wall.config.* wall.*", "~wall_rule", Alias),
    ("filter.encoding.enabled", "~encoding", Alias),
    ("config.decrypt", "~decrypt", Alias),
    ("publicKey", "~public_key", Alias),
    ("config.file", "~remote_config", Alias),
    ("poolPreparedStatements", "~cache_statements", Alias),
    ("filter.stat.merge-sql stat.mergeSql", "~merge_sql", Alias),
    ("passwordCallback passwordCallbackClassName userCallback userCallbackClassName", "~callback", Alias),
    ("defaultAutoCommit autoCommit", "~auto_commit", Alias),
];

/// Each row has settings that are safe to lose, and the reason that their warning gives.
#[rustfmt::skip]
pub const UNSUPPORTED: &[(&str, &str)] = &[
    ("maxIdle numTestsPerEvictionRun", "it has none in Druid either"),
    ("useUnfairLock", "waiters are served in order"),
    ("notFullTimeoutRetryCount", "max_wait is one deadline for a whole borrow"),
    ("connectionErrorRetryAttempts breakAfterAcquireFailure",
        "connecting is retried, with a back-off, for as long as a connection is wanted"),
    ("onFatalErrorMaxActive exceptionSorter exceptionSorterClassName",
        "fatal errors are recognised, and make the pool check its other connections"),
    ("validConnectionChecker validConnectionCheckerClassName mysql.usePingMethod usePingMethod checkExecuteTime",
        "connections are checked with validation_query, or else a ping"),
    ("transactionQueryTimeout killWhenSocketReadTimeout",
        "query_timeout stops a statement on the server, in a transaction or not"),
    ("loginTimeout", "connect_timeout covers the login"),
    ("sharePreparedStatements", "each connection has its own statement cache"),
    ("keepConnectionUnderlyingTransactionIsolation useLocalSessionState initVariants initGlobalVariants",
        "a changed session is reset when its connection returns"),
    ("createScheduler destroyScheduler asyncCloseConnectionEnable", "the pool runs its own background work"),
    ("useGlobalDataSourceStat useGloalDataSourceStat resetStatEnable statLogger stat.loggerName",
        "each source has its own statistics"),
    ("transactionThresholdMillis dupCloseLogEnable logDifferentThread filter.stat.* stat.* \
      filter.slf4j.* filter.log4j.* filter.log4j2.* filter.commons-log.* slf4j.* log4j.* log.*",
        "only slow statements are logged, as warnings; a `Filter` can log more"),
    ("stat-view-servlet.* web-stat-filter.* aop-patterns",
        "there is no web console; statistics come from the source itself"),
    ("accessToUnderlyingConnectionAllowed", "the driver's connection can always be reached"),
    ("clearFiltersEnable proxyFilters filter.*", "filters are added in code"),
    ("useOracleImplicitCache oracle", "there is no Oracle driver"),
    ("jndi-name", "there is no JNDI"),
    ("tomcat.* dbcp.* dbcp2.* oracleucp.* xa.*", "it belongs to another pool"),
];

/// Each row has other pools' names for a setting, and the name to suggest.
#[rustfmt::skip]
pub const OTHER_POOL_NAMES: &[(&str, &str)] = &[
    ("maximumPoolSize maxPoolSize maxTotal maxSize maxConnections", "max_active"),
    ("minimumIdle minPoolSize minConnections", "min_idle"),
    ("connectionTimeout maxWaitMillis acquireTimeout", "max_wait"),
    ("idleTimeout softMinEvictableIdleTimeMillis", "min_evictable_idle_time"),
    ("keepaliveTime", "keep_alive_between_time"),
    ("leakDetectionThreshold", "remove_abandoned_timeout"),
    ("removeAbandonedOnBorrow removeAbandonedOnMaintenance", "remove_abandoned"),
    ("validationInterval", "time_between_eviction_runs"),
    ("connectionTestQuery", "validation_query"),
];

/// These get no warning: only Java needs them, or they turn on what is always on here.
pub const IGNORED: &str = "driverClassName driverClass driver type dbType filter.stat.db-type \
    filter.wall.* filter.config.* filter.encoding.* config.decrypt.key \
    init initialize initialization-mode platform data \
    data-username data-password schema-username schema-password continue-on-error separator \
    sql-script-encoding generate-unique-name jmx-enabled embedded-database-connection strict names \
    mp-enabled";

/// Other software uses these names too, so they do not count outside the source's prefix.
pub const GENERIC_NAMES: &str = "url jdbcurl user username password name schema enable enabled \
    primary filters readonly isolation wal failfast keepalive connecttimeout sockettimeout \
    querytimeout autocommit publickey configfile lazystart busytimeout tcpkeepalive lazy jdbcuser \
    jdbcusername jdbcpassword";
