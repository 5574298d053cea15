//! Druid's names, units and habits. In these tables one string may hold several names, and a name
//! that ends in `*` stands for all the keys under it.

use super::vocabulary::Kind;

/// How a Java pool reads a bare number.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// It is only another name.
    Same,
    Millis(NotPositive),
    Seconds(NotPositive),
    Count(NotPositive),
}

/// What zero and negative numbers mean.
#[derive(Clone, Copy, PartialEq)]
pub enum NotPositive {
    /// Zero is zero, and less is a mistake.
    Itself,
    NoLimit,
    /// Zero is a time that never comes, and less leaves the setting alone.
    ZeroIsNever,
    /// That the setting is left alone.
    Unset,
    /// Something that this pool does not do, so the default holds.
    Unavailable,
}

use NotPositive::{Itself, NoLimit, Unavailable, Unset};
use Rule::{Count, Millis, Same, Seconds};

/// Marks a field that has no name of our own.
pub const HIDDEN: char = '~';

/// What a file can say that the model has no field for. `build` acts on them.
pub const FIELDS: &[(&str, Kind)] = &[
    ("ignore_unsupported", Kind::Names),
    ("~enabled", Kind::Flag),
    ("~primary", Kind::Word),
    ("~filters", Kind::Names),
    ("~wall", Kind::Flag),
    ("~wall_rule", Kind::Presence),
    ("~encoding", Kind::Flag),
    ("~decrypt", Kind::Flag),
    ("~public_key", Kind::Presence),
    ("~remote", Kind::Presence),
    ("~callback", Kind::Presence),
    ("~cache", Kind::Flag),
    ("~merge", Kind::Flag),
    ("~auto_commit", Kind::Flag),
    ("~log_slow_sql", Kind::Flag),
    ("~throws", Kind::Flag),
    ("~fail_timeout", Kind::Time),
    ("~catalog", Kind::Word),
    ("~socket_timeout", Kind::Time),
    ("~open_statements", Kind::Number),
];

/// Druid's names, our field, and how to read a number. Names that are ours too and need no rule,
/// such as `maxActive`, are not here.
#[rustfmt::skip]
pub const SETTINGS: &[(&str, &str, Rule)] = &[
    ("jdbcUrl", "url", Same),
    ("user jdbcUser jdbcUsername", "username", Same),
    ("jdbcPassword", "password", Same),
    ("lazy", "lazy_start", Same),
    ("poolName", "name", Same),
    ("maxWait", "max_wait", Millis(NoLimit)),
    ("maxWaitThreadCount", "max_waiters", Count(NoLimit)),
    ("validationQueryTimeout", "validation_timeout", Seconds(Unavailable)),
    ("timeBetweenEvictionRunsMillis", "time_between_eviction_runs", Millis(Unavailable)),
    ("minEvictableIdleTimeMillis", "min_evictable_idle_time", Millis(Itself)),
    ("maxEvictableIdleTimeMillis", "max_evictable_idle_time", Millis(Itself)),
    ("keepAliveBetweenTimeMillis", "keep_alive_between_time", Millis(Itself)),
    ("phyTimeoutMillis", "max_lifetime", Millis(NoLimit)),
    ("phyMaxUseCount", "max_uses", Count(NoLimit)),
    ("maxCreateTaskCount", "max_create_tasks", Same),
    ("timeBetweenConnectErrorMillis", "time_between_connect_error", Millis(Unavailable)),
    ("removeAbandonedTimeout", "remove_abandoned_timeout", Seconds(Itself)),
    ("removeAbandonedTimeoutMillis", "remove_abandoned_timeout", Millis(Itself)),
    ("timeBetweenLogStatsMillis", "time_between_log_stats", Millis(NoLimit)),
    ("connectionInitSqls initConnectionSqls connectionInitSql", "init_sql", Same),
    ("defaultReadOnly", "read_only", Same),
    ("defaultTransactionIsolation transactionIsolation", "isolation", Same),
    ("queryTimeout", "query_timeout", Seconds(NoLimit)),
    ("connectTimeout", "connect_timeout", Millis(Unset)),
    ("maxPoolPreparedStatementPerConnectionSize", "statement_cache_size", Count(Unavailable)),
    ("filter.stat.enabled", "sql_stats", Same),
    ("stat.sql.MaxSize", "sql_stats_max_size", Same),
    ("filter.stat.slow-sql-millis stat.slowSqlMillis", "slow_sql_threshold", Millis(Itself)),
    ("filter.stat.log-slow-sql stat.logSlowSql", "~log_slow_sql", Same),
    ("socketTimeout", "~socket_timeout", Millis(Unset)),
    ("maxOpenPreparedStatements", "~open_statements", Count(Unavailable)),
    ("defaultCatalog", "~catalog", Same),
    ("initExceptionThrow", "~throws", Same),
    ("enable enabled", "~enabled", Same),
    ("primary", "~primary", Same),
    ("filters", "~filters", Same),
    ("filter.wall.enabled", "~wall", Same),
    ("filter.wall.config.* wall.*", "~wall_rule", Same),
    ("filter.encoding.enabled", "~encoding", Same),
    ("config.decrypt", "~decrypt", Same),
    ("publicKey", "~public_key", Same),
    ("config.file", "~remote", Same),
    ("poolPreparedStatements", "~cache", Same),
    ("filter.stat.merge-sql stat.mergeSql", "~merge", Same),
    ("passwordCallback passwordCallbackClassName userCallback userCallbackClassName", "~callback", Same),
    ("defaultAutoCommit autoCommit", "~auto_commit", Same),
];

/// Settings whose loss does no harm, and what happens here.
#[rustfmt::skip]
pub const LACKING: &[(&str, &str)] = &[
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

/// Other pools' names, and ours.
#[rustfmt::skip]
pub const FOREIGN: &[(&str, &str)] = &[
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

/// Java's and Spring's own needs, and Druid's switches for what is always on here.
pub const IRRELEVANT: &str = "driverClassName driverClass driver type dbType filter.stat.db-type \
    filter.wall.* filter.config.* filter.encoding.* config.decrypt.key \
    init initialize initialization-mode platform data \
    data-username data-password schema-username schema-password continue-on-error separator \
    sql-script-encoding generate-unique-name jmx-enabled embedded-database-connection strict names \
    mp-enabled";

/// Names that other software uses too. Bare, they count only in a file whose URL is bare.
pub const COMMON: &str = "url jdbcurl user username password name schema enable enabled primary \
    filters readonly isolation wal failfast keepalive connecttimeout sockettimeout querytimeout \
    autocommit publickey configfile lazystart busytimeout tcpkeepalive lazy jdbcuser jdbcusername \
    jdbcpassword";
