//! The JDBC driver's URL parameters, turned into libpq's and into settings.

use std::time::Duration;

use crate::server::{Result, Settings, Url};

const SECOND: Duration = Duration::from_secs(1);

/// They tune the Java driver's buffers, logs, metadata or types.
const WITHOUT_EFFECT: &str = "adaptiveFetch adaptiveFetchMaximum adaptiveFetchMinimum \
    allowEncodingChanges assumeMinServerVersion binaryTransfer binaryTransferDisable \
    binaryTransferEnable cancelSignalTimeout charSet cleanupSavepoints client_encoding \
    databaseMetadataCacheFields databaseMetadataCacheFieldsMiB defaultRowFetchSize \
    disableColumnSanitiser escapeSyntaxCallMode hideUnprivilegedObjects hostRecheckSeconds \
    loggerFile loggerLevel logLevel logUnclosedConnections maxSendBufferSize preferQueryMode \
    preparedStatementCacheSizeMiB protocolVersion quoteReturningIdentifiers receiveBufferSize \
    recvBufferSize reWriteBatchedInserts sendBufferSize sslResponseTimeout stringtype tcpNoDelay \
    unknownLength";

/// MySQL's, which stay in a URL when a project changes database. The Java driver ignores them.
const LEFT_OVER: &str = "allowMultiQueries allowPublicKeyRetrieval autoReconnect characterEncoding \
    characterSetResults failOverReadOnly maxReconnects nullCatalogMeansCurrent \
    rewriteBatchedStatements serverTimezone tinyInt1isBit useJDBCCompliantTimezoneShift \
    useLegacyDatetimeCode useUnicode zeroDateTimeBehavior";

const NO_CLASS: &str = "no Java class can run here; use sslmode and sslrootcert";
const REFUSED: [(&str, &str); 6] = [
    (
        "maxResultBuffer",
        "a result has no limit of size; stream a large one",
    ),
    (
        "TimeZone",
        "write options=-c%20TimeZone=... to set the session's zone",
    ),
    (
        "sslpassword sslpasswordcallback",
        "give sslkey as a PEM file without a password",
    ),
    (
        "sslhostnameverifier sslfactoryarg socketFactory socketFactoryArg",
        NO_CLASS,
    ),
    (
        "authenticationPluginClassName",
        "no Java class can run here; use the credentials callback",
    ),
    (
        "gsslib jaasApplicationName jaasLogin kerberosServerName sspiServiceClass useSpnego",
        "there is no Kerberos or SSPI login",
    ),
];

pub fn translate(url: &mut Url, settings: &mut Settings) -> Result<()> {
    url.take_unchecked(WITHOUT_EFFECT)?;
    url.take_unchecked(LEFT_OVER)?;
    url.refuse(&REFUSED)?;
    url.rename("ApplicationName", "application_name");
    url.rename("channelBinding", "channel_binding");
    url.rename("sslNegotiation", "sslnegotiation");
    url.take_timeouts(SECOND, settings)?;
    url.take_cache_size("preparedStatementCacheQueries", settings)?;
    let mode = url.take_unchecked("readOnlyMode")?;
    let is_ignored = mode.is_some_and(|mode| mode.value.eq_ignore_ascii_case("ignore"));
    settings.read_only |= url.take_flag("readOnly")? == Some(true) && !is_ignored;

    let no_savepoints = "a failed statement fails its transaction, unless you set a savepoint";
    url.allow_only("autosave", "never conservative", no_savepoints)?;
    let no_gss = "use sslmode to encrypt";
    url.allow_only("gssEncMode", "disable allow prefer", no_gss)?;
    let details = "the server's errors are passed on whole, with any values in them";
    url.allow_only("logServerErrorDetail", "true", details)?;
    if let Some(threshold) = url.take("prepareThreshold")
        && threshold.value == "0"
        && !settings.transaction_pooler
    {
        let advice = "behind PgBouncer set transaction_pooler as well; otherwise remove it";
        return Err(threshold.unsupported(advice));
    }

    if url.take_flag("loadBalanceHosts")? == Some(true) {
        url.set("load_balance_hosts", "random");
    }
    if let Some(kind) = url.take("targetServerType") {
        // The JDBC driver goes by whether the server takes writes.
        let wanted = match &*kind.value.to_ascii_lowercase() {
            "any" => "any",
            "primary" | "master" => "read-write",
            "secondary" | "slave" => "read-only",
            "prefersecondary" | "preferslave" => "prefer-standby",
            _ => return Err(kind.bad_value()),
        };
        url.set("target_session_attrs", wanted);
    }
    if let Some(path) = url.take("currentSchema") {
        search_path(path.value.trim(), url, settings);
    }
    tls(url)
}

/// The value is a search path in SQL, so a name without quotes folds to lower case.
fn search_path(path: &str, url: &mut Url, settings: &mut Settings) {
    if path.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        settings.schema = (!path.is_empty()).then(|| path.to_ascii_lowercase());
        return;
    }
    let mut options = url
        .take("options")
        .map(|given| given.value)
        .unwrap_or_default();
    options += " -c search_path=";
    for character in path.chars() {
        options.extend((character == '\\' || character.is_ascii_whitespace()).then_some('\\'));
        options.push(character);
    }
    url.set("options", options.trim_start());
}

fn tls(url: &mut Url) -> Result<()> {
    // `useSSL` is MySQL's, and often copied over. Whoever turns it on expects encryption.
    let is_asked_for = url.take_flag("ssl")? == Some(true);
    let mut implied = (url.take_flag("useSSL")? == Some(true)).then_some("require");
    if is_asked_for {
        implied = Some("verify-full");
    }
    if let Some(factory) = url.take("sslfactory") {
        match factory.value.strip_prefix("org.postgresql.ssl.") {
            Some("NonValidatingFactory") => implied = implied.and(Some("require")),
            Some("DefaultJavaSSLFactory") => {
                // It checks the certificate against the system's authorities in every mode.
                url.set("sslrootcert", "system");
            }
            Some("LibPQFactory" | "jdbc4.LibPQFactory") => {}
            _ => return Err(factory.unsupported(NO_CLASS)),
        }
    }
    match (url.take("sslmode"), implied) {
        (Some(mode), _) => {
            let value = mode.value.to_ascii_lowercase();
            if implied.is_some() && ["disable", "allow", "prefer"].contains(&&*value) {
                return Err(Url::invalid("ssl=true contradicts sslmode: remove one"));
            }
            url.set("sslmode", &value);
        }
        (None, Some(mode)) => url.set("sslmode", mode),
        (None, None) => {}
    }
    Ok(())
}
