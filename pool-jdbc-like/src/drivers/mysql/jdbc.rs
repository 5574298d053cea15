//! The URL parameters of the JDBC drivers and other clients, turned into ours and into settings.

use std::time::Duration;

use super::target::SslMode;
use crate::drivers::url::Url;
use crate::session::{Result, Settings};
use crate::sql::split_statements;

const STRICT: &str = "sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_TRANS_TABLES')";

/// These parameters tune the Java drivers' caches, logs, metadata, types or reconnection. The
/// character set is among them: text always travels as utf8mb4, and the server converts it.
const WITHOUT_EFFECT: &str = "allowMasterDownConnections allowNanAndInf \
    allowReplicaDownConnections allowSlaveDownConnections allowSourceDownConnections \
    alwaysSendSetIsolation autoClosePStmtStreams autoDeserialize autoGenerateTestcaseScript \
    autoReconnect autoReconnectForPools autoSlowLog blobsAreStrings blobSendChunkSize \
    cacheCallableStmts cacheDefaultTimeZone cachePrepStmts cacheResultSetMetadata \
    cacheServerConfiguration callableStmtCacheSize characterEncoding characterSetResults charset \
    clientInfoProvider clobberStreamingResults clobCharacterEncoding connectionAttributes \
    continueBatchOnError createDatabaseIfNotExist databaseTerm defaultFetchSize \
    detectCustomCollations dontCheckOnDuplicateKeyUpdateInSQL dontTrackOpenResources \
    dumpQueriesOnException elideSetAutoCommits emptyStringsConvertToZero emulateLocators \
    emulateUnsupportedPstmts enableEscapeProcessing enablePacketDebug enableQueryTimeouts \
    explainSlowQueries failOverReadOnly functionsNeverReturnBlobs gatherPerfMetrics \
    generateSimpleParameterMetadata getProceduresReturnsFunctions ha.enableJMX \
    holdResultsOpenOverStatementClose ignoreNonTxTables includeInnodbStatusInDeadlockExceptions \
    includeThreadDumpInDeadlockExceptions includeThreadNamesAsStatementComment initialTimeout \
    interactiveClient largeRowSizeThreshold loadBalanceConnectionGroup loadBalanceEnableJMX \
    locatorFetchBufferSize logger logSlowQueries logXaCommands maintainTimeStats maxQuerySizeToLog \
    maxReconnects metadataCacheSize netTimeoutForStreamingResults noAccessToProcedureBodies \
    noDatetimeStringSync nullCatalogMeansCurrent nullDatabaseMeansCurrent \
    nullNamePatternMatchesAll openTelemetry overrideSupportsIntegrityEnhancementFacility \
    packetDebugBufferSize parseInfoCacheFactory pedantic permitMysqlScheme \
    pinGlobalTxToPhysicalConnection populateInsertRowWithDefaultValues prepStmtCacheSqlLimit \
    preserveInstants processEscapeCodesForPrepStmts profilerEventHandler profileSQL \
    queriesBeforeRetryMaster queriesBeforeRetrySource queryInfoCacheFactory \
    queryTimeoutKillsConnection readFromMasterWhenNoSlaves readFromSourceWhenNoReplicas \
    readOnlyPropagatesToServer reconnectAtTxEnd remarks reportMetricsIntervalMillis resourceId \
    resultSetSizeThreshold retriesAllDown rewriteBatchedStatements rollbackOnPooledClose \
    scrollTolerantForwardOnly secondsBeforeRetryMaster secondsBeforeRetrySource \
    selfDestructOnPingMaxOperations selfDestructOnPingSecondsLifetime serverConfigCacheFactory \
    slowQueryThresholdMillis slowQueryThresholdNanos strictUpdates tcpRcvBuf tcpSndBuf \
    tcpTrafficClass tinyInt1isBit traceProtocol trackSessionState transformedBitIsBoolean \
    treatUtilDateAsTimestamp ultraDevHack useBulkStmts useColumnNamesInFindColumn useCursorFetch \
    useHostsInPrivileges useInformationSchema useJDBCCompliantTimezoneShift useLegacyDatetimeCode \
    useLocalSessionState useLocalTransactionState useNanosForElapsedTime \
    useOldAliasMetadataBehavior useOnlyServerErrorMessages useReadAheadInput useServerPrepStmts \
    useStreamLengthsInPrepStmts useTimezone useUnbufferedInput useUnicode useUsageAdvisor \
    yearIsDateType zeroDateTimeBehavior";

/// These are Go's and Rails's, and concern their own types and the character set.
const OTHERS_WITHOUT_EFFECT: &str = "encoding interpolateParams parseTime";

/// Each row has a name, the values that match what this driver does, and advice for any other.
#[rustfmt::skip]
const FIXED: &[(&str, &str, &str)] = &[
    ("allowLoadLocalInfile", "false", NO_LOCAL_FILES),
    ("allowLocalInfile", "false", NO_LOCAL_FILES),
    ("allowUrlInLocalInfile", "false", NO_LOCAL_FILES),
    ("autocommit", "true", "begin a transaction where you need one"),
    ("compensateOnDuplicateKeyUpdateCounts", "false", "row counts are the server's"),
    ("disconnectOnExpiredPasswords", "true", "an expired password fails the login"),
    ("dnsSrv", "false", "SRV records are not looked up; name the host"),
    ("fallbackToSystemKeyStore", "false", "name a client certificate in ssl-cert and ssl-key"),
    ("fallbackToSystemTrustStore", "true",
        "remove it, and name the only authority to trust in ssl-ca"),
    ("maxRows", "-1 0", "put a LIMIT in the query"),
    ("padCharsWithSpace", "false", "text is returned as the server sends it"),
    ("paranoid", "false", "errors name the host, and hold the server's words"),
    ("passwordCharacterEncoding", "UTF-8 UTF8", "the password is sent as UTF-8"),
    ("sendFractionalSeconds", "true", FRACTIONS),
    ("sendFractionalSecondsForTime", "true", FRACTIONS),
    ("useConfigs", "maxPerformance solarisMaxPerformance",
        "write out the parameters that it stands for"),
];
const NO_LOCAL_FILES: &str = "the server is never sent a local file";
const FRACTIONS: &str =
    "fractions of a second are sent, and the server rounds them: cut them off first";

/// Each row has names that cannot be honoured, and what to do instead.
const REFUSED: [(&str, &str); 7] = [
    ("allowLoadLocalInfileInPath", NO_LOCAL_FILES),
    (
        "socksProxyHost socksProxyPort socksProxyRemoteDns localSocketAddress",
        "connections are made directly, by the system's route",
    ),
    (
        "trustCertificateKeyStoreUrl trustCertificateKeyStorePassword trustCertificateKeyStoreType \
         trustStore trustStorePassword trustStoreType",
        "export the authority's certificate as PEM, and name it in ssl-ca",
    ),
    (
        "clientCertificateKeyStoreUrl clientCertificateKeyStorePassword \
         clientCertificateKeyStoreType keyStore keyStorePassword keyStoreType keyPassword \
         sslidentity sslpassword",
        "export the certificate and its key as PEM, and name them in ssl-cert and ssl-key",
    ),
    (
        "enabledSSLCipherSuites tlsCiphersuites",
        "the cipher suites are rustls's, and cannot be chosen",
    ),
    (
        "serverRSAPublicKeyFile",
        "use sslMode=VERIFY_CA or VERIFY_IDENTITY to be sure of the server",
    ),
    (
        "authenticationPlugins defaultAuthenticationPlugin disabledAuthenticationPlugins \
         restrictedAuth credentialType socketFactory queryInterceptors statementInterceptors \
         connectionLifecycleInterceptors exceptionInterceptors",
        "no Java class or plugin can run here; use the credentials callback or a filter",
    ),
];

pub fn translate(url: &mut Url, settings: &mut Settings) -> Result<()> {
    url.take_unchecked(WITHOUT_EFFECT)?;
    url.take_unchecked(OTHERS_WITHOUT_EFFECT)?;
    url.refuse(&REFUSED)?;
    for (name, values, advice) in FIXED {
        url.allow_only(name, values, advice)?;
    }
    url.rename("localSocket", "socket");
    url.rename("maxAllowedPacket", "max_allowed_packet");
    // To Prisma, `sslcert` is the authority's certificate.
    url.rename("serverSslCert sslca ssl_ca sslcert", "ssl-ca");
    url.rename("ssl_cert", "ssl-cert");
    url.rename("ssl_key", "ssl-key");
    if let Some(seconds @ 1..) = url.take_number("connect_timeout")? {
        settings.connect_timeout = Duration::from_secs(seconds.into());
    }
    url.take_pool_parameters(settings)?;
    url.take_timeouts(Duration::from_millis(1), settings)?;
    url.take_cache_size("prepStmtCacheSize", settings)?;

    // A data source prepares all but a script, and a prepared statement cannot hold a second one.
    let scripts = "a factory's `query` takes several statements: use a data source, or remove it";
    let values = match settings.for_data_source {
        true => "true false",
        false => "true",
    };
    url.allow_only("allowMultiQueries", values, scripts)?;

    if let Some(no_delay) = url.take_flag("tcpNoDelay")? {
        url.set("tcp_nodelay", &no_delay.to_string());
    }
    if url.take_flag("useCompression")? == Some(true) {
        url.set("compression", "true");
    }
    // In Java an UPDATE counts the rows that it matches, changed or not.
    let default = (url.is_jdbc || settings.for_data_source).then_some(false);
    if let Some(counts_changed) = url.take_flag("useAffectedRows")?.or(default) {
        url.set("client_found_rows", &(!counts_changed).to_string());
    }
    translate_session_variables(url, settings)
}

fn translate_session_variables(url: &mut Url, settings: &mut Settings) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_/+-:".contains(c);
    let mut assignments = Vec::new();
    if let Some(collation) = url.take("connectionCollation") {
        if !collation.value.chars().all(is_plain) {
            return Err(collation.bad_value());
        }
        assignments.push(format!("collation_connection = '{}'", collation.value));
    }
    // Unless it is forced on the session, the zone only says how Java converts its own types.
    let zone = url.take_unchecked("connectionTimeZone serverTimezone")?;
    if url.take_flag("forceConnectionTimeZoneToSession")? == Some(true) {
        let name = zone.and_then(|zone| time_zone(&zone.value));
        let message = "forceConnectionTimeZoneToSession needs a zone in connectionTimeZone";
        let name = name.filter(|name| name.chars().all(is_plain));
        let name = name.ok_or_else(|| Url::invalid(message))?;
        assignments.extend((name != "SERVER").then(|| format!("time_zone = '{name}'")));
    }
    // Java makes the session strict, or a lax server would cut a value to fit its column.
    let is_strict = url.take_flag("jdbcCompliantTruncation")?;
    if is_strict.unwrap_or(url.is_jdbc && !settings.transaction_pooler) {
        assignments.push(STRICT.to_owned());
    }
    if let Some(variables) = url.take("sessionVariables") {
        assignments.extend(split_statements(&variables.value).map(str::to_owned));
    }
    if settings.transaction_pooler && !assignments.is_empty() {
        return Err(Url::invalid(
            "sessionVariables, connectionCollation, jdbcCompliantTruncation and a forced time zone \
             cannot be used with transaction_pooler, because each transaction may get another session",
        ));
    }
    // A data source works in UTC, but tables that Java has filled hold times in the server's zone.
    if settings.for_data_source && !url.is_jdbc {
        assignments.insert(0, "time_zone = '+00:00'".to_owned());
    }
    if !assignments.is_empty() {
        settings.session_variables = Some(assignments.join(", "));
    }
    Ok(())
}

/// Java's name for a zone, as the server spells it. Offsets work without its time zone tables.
fn time_zone(name: &str) -> Option<String> {
    // A `+` that was not escaped has become a space.
    let name = name.replace(' ', "+");
    let offset = name.trim_start_matches("GMT").trim_start_matches("UTC");
    Some(match offset {
        _ if name.is_empty() || name == "LOCAL" => return None,
        "" | "Z" => "+00:00".into(),
        _ if !offset.starts_with(['+', '-']) => name.clone(),
        _ if offset.contains(':') => offset.into(),
        _ => format!("{offset}:00"),
    })
}

/// The mode that the URL asks for, in any of the drivers' ways.
pub fn ssl_mode(url: &mut Url) -> Result<Option<SslMode>> {
    let named = url.take("ssl-mode sslMode ssl_mode");
    let named = named.map(|mode| SslMode::parse(&mode.value).ok_or_else(|| mode.bad_value()));
    let named = named.transpose()?;
    let (uses, requires) = (url.take_flag("useSSL")?, url.take_flag("requireSSL")?);
    let verifies = url.take_flag("verifyServerCertificate")?;
    let trusts = url.take_flag("trustServerCertificate")?;
    let skips_name = url.take_flag("disableSslHostnameVerification")?;
    let has_root = url.has("ssl-ca");

    let demanded = match (uses, requires, verifies) {
        (Some(false), Some(true), _) => Some(SslMode::Required),
        (Some(false), ..) => None,
        (.., Some(true)) => Some(SslMode::VerifyCa),
        (Some(true), ..) if url.is_mariadb && trusts != Some(true) && named.is_none() => {
            Some(match skips_name {
                Some(true) => SslMode::VerifyCa,
                _ => SslMode::VerifyIdentity,
            })
        }
        (Some(true), ..) if trusts == Some(false) => Some(SslMode::VerifyIdentity),
        // Connector/J falls back to plain text after a bare `useSSL=true`, which few users intend.
        (Some(true), None, _) | (_, Some(true), _) => Some(match has_root && named.is_none() {
            true if trusts != Some(true) => SslMode::VerifyCa,
            _ => SslMode::Required,
        }),
        _ => None,
    };
    let named = named.or((uses == Some(false)).then_some(SslMode::Disabled));
    if named.is_some() && named < demanded {
        return Err(Url::invalid(
            "its sslMode, useSSL, requireSSL and verifyServerCertificate contradict each other: \
             keep only sslMode",
        ));
    }
    let (mode, others) = (named.or(demanded), other_clients_mode(url)?);
    if mode == Some(SslMode::Disabled) && others > mode {
        return Err(Url::invalid(
            "it turns TLS both off and on: keep only ssl-mode",
        ));
    }
    let mode = mode.max(others);

    let is_encrypted = mode.map_or(has_root, |mode| mode >= SslMode::Required);
    if url.take_flag("allowPublicKeyRetrieval")? == Some(false) && !is_encrypted {
        return Err(Url::invalid(
            "allowPublicKeyRetrieval=false needs sslMode=REQUIRED or stronger, because without TLS \
             the driver asks the server for its key",
        ));
    }
    if let Some(versions) = url.take("enabledTLSProtocols tlsVersions enabledSslProtocolSuites")
        && !versions.value.contains("TLSv1.2")
    {
        return Err(versions.unsupported("TLS 1.2 and 1.3 are always offered, and no others"));
    }
    Ok(mode)
}

/// The strictest mode that the parameters of Prisma, Node's mysql2, Go and PyMySQL ask for.
fn other_clients_mode(url: &mut Url) -> Result<Option<SslMode>> {
    let mut mode = url.take_sslaccept()?.map(|is_strict| match is_strict {
        true => SslMode::VerifyIdentity,
        false => SslMode::Required,
    });
    for given in [url.take("ssl"), url.take("tls")].into_iter().flatten() {
        let value = given.value.to_ascii_lowercase().replace([' ', '"'], "");
        mode = mode.max(Some(match &*value {
            "true" | "1" | "{rejectunauthorized:true}" => SslMode::VerifyIdentity,
            "skip-verify" | "{rejectunauthorized:false}" => SslMode::Required,
            "preferred" => SslMode::Preferred,
            "false" | "0" => SslMode::Disabled,
            _ => return Err(given.bad_value()),
        }));
    }
    for (name, asked) in [
        ("ssl_verify_cert", SslMode::VerifyCa),
        ("ssl_verify_identity", SslMode::VerifyIdentity),
    ] {
        mode = mode.max((url.take_flag(name)? == Some(true)).then_some(asked));
    }
    Ok(mode)
}
