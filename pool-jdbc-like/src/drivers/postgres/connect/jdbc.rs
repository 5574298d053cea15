//! The URL parameters of the JDBC driver and other clients, turned into ours and into settings.

use std::time::Duration;

use crate::drivers::url::Url;
use crate::session::{Result, Settings};

const SECOND: Duration = Duration::from_secs(1);

/// These are ignored, because they tune the Java driver's buffers, logs, metadata or types.
const WITHOUT_EFFECT: &str = "adaptiveFetch adaptiveFetchMaximum adaptiveFetchMinimum \
    allowEncodingChanges assumeMinServerVersion binaryTransfer binaryTransferDisable \
    binaryTransferEnable cancelSignalTimeout charSet classLoaderStrategy cleanupSavepoints \
    client_encoding connectExecutor connectExecutorArg convertBooleanToNumeric \
    databaseMetadataCacheFields databaseMetadataCacheFieldsMiB defaultRowFetchSize \
    disableColumnSanitiser escapeSyntaxCallMode groupStartupParameters gssResponseTimeout \
    hideUnprivilegedObjects hostRecheckSeconds loggerFile loggerLevel logLevel \
    logUnclosedConnections maxSendBufferSize preferQueryMode preparedStatementCacheSizeMiB \
    protocolVersion quoteReturningIdentifiers receiveBufferSize recvBufferSize \
    reWriteBatchedInserts reWriteBatchedInsertsSize sendBufferSize sslResponseTimeout stringtype \
    tcpNoDelay unknownLength xmlFactoryFactory";

/// Supabase's and Vercel's labels, and options of libpq, node-postgres and Rails that change nothing
/// here: TLS is never compressed, the protocol is 3.0 and text is UTF-8.
const OTHERS_WITHOUT_EFFECT: &str =
    "supa workaround sslcompression max_protocol_version uselibpqcompat encoding";

/// MySQL's parameters stay in a URL when a project changes database. The Java driver ignores them.
const LEFT_OVER: &str = "allowMultiQueries allowPublicKeyRetrieval autoReconnect characterEncoding \
    characterSetResults failOverReadOnly maxReconnects nullCatalogMeansCurrent \
    rewriteBatchedStatements serverTimezone tinyInt1isBit useJDBCCompliantTimezoneShift \
    useLegacyDatetimeCode useUnicode zeroDateTimeBehavior";

const NO_CLASS: &str = "no Java class can run here; use sslmode and sslrootcert";

/// Parameters that cannot be honoured, each with what to do instead.
#[rustfmt::skip]
const REFUSED: [(&str, &str); 13] = [
    ("service passfile", "no such file is read; put its values in the URL or the settings"),
    ("sslcrl sslcrldir", "revocation lists are not checked"),
    ("sslidentity",
     "export the certificate and its key as PEM, and name them in sslcert and sslkey"),
    ("sslkeylogfile", "session keys are never written out"),
    ("requirepeer",
     "the owner of a socket is not checked; keep it in a folder that only the server can write to"),
    ("scramMaxIterations", "use sslmode=verify-full to be sure of the server"),
    ("oauth_issuer oauth_client_id oauth_client_secret oauth_scope scram_client_key \
      scram_server_key",
     "a login takes a password or a client certificate"),
    ("maxResultBuffer", "a result has no limit of size; stream a large one"),
    ("TimeZone", "write options=-c%20TimeZone=... to set the session's zone"),
    ("sslpassword sslpasswordcallback", "give sslkey as a PEM file without a password"),
    ("sslhostnameverifier sslfactoryarg socketFactory socketFactoryArg", NO_CLASS),
    ("authenticationPluginClassName", "no Java class can run here; use the credentials callback"),
    ("gsslib jaasApplicationName jaasLogin kerberosServerName sspiServiceClass useSpnego \
      gssUseDefaultCreds krbsrvname",
     "there is no Kerberos or SSPI login"),
];

pub fn translate(url: &mut Url, settings: &mut Settings) -> Result<()> {
    url.take_unchecked(WITHOUT_EFFECT)?;
    url.take_unchecked(LEFT_OVER)?;
    url.take_unchecked(OTHERS_WITHOUT_EFFECT)?;
    url.refuse(&REFUSED)?;
    url.rename("requireAuth", "require_auth");
    url.rename("ApplicationName", "application_name");
    url.rename("fallback_application_name", "application_name");
    url.rename("channelBinding", "channel_binding");
    url.rename("sslNegotiation", "sslnegotiation");
    url.take_timeouts(SECOND, settings)?;
    url.take_cache_size("preparedStatementCacheQueries", settings)?;
    url.take_pool_parameters(settings)?;
    prisma(url, settings)?;
    let mode = url.take_unchecked("readOnlyMode")?;
    let is_ignored = mode.is_some_and(|mode| mode.value.eq_ignore_ascii_case("ignore"));
    settings.read_only |= url.take_flag("readOnly")? == Some(true) && !is_ignored;

    let no_savepoints = "a failed statement fails its transaction, unless you set a savepoint";
    url.allow_only("autosave", "never conservative", no_savepoints)?;
    let no_gss = "use sslmode to encrypt";
    url.allow_only("gssEncMode", "disable allow prefer", no_gss)?;
    url.allow_only("gssdelegation", "0", "there is no Kerberos login")?;
    let protocol = "the driver speaks protocol 3.0";
    url.allow_only("min_protocol_version", "3.0", protocol)?;
    let no_replication = "a replication session cannot be pooled";
    url.allow_only("replication", "false off no 0", no_replication)?;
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
            "preferprimary" => "prefer-primary",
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

fn prisma(url: &mut Url, settings: &mut Settings) -> Result<()> {
    if url.take_flag("pgbouncer")? == Some(true) {
        if !settings.for_data_source {
            return Err(Url::invalid(
                "`pgbouncer` cannot be honoured: a factory's connections use named statements, so \
                 use a data source, or remove it if the pooler tracks them",
            ));
        }
        settings.transaction_pooler = true;
    }
    // Prisma writes `schema=public` into every new URL. A pooler's sessions start with it anyway.
    if let Some(schema) = url.take_unchecked("schema")?
        && !(settings.transaction_pooler && schema.value == "public")
    {
        settings.schema = Some(schema.value).filter(|name| !name.is_empty());
    }
    Ok(())
}

/// The value is a search path in SQL, so a name without quotes folds to lower case.
fn search_path(path: &str, url: &mut Url, settings: &mut Settings) {
    if path.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        settings.schema = (!path.is_empty()).then(|| path.to_ascii_lowercase());
        return;
    }
    let mut options = url.take("options").map_or(String::new(), |it| it.value);
    options += " -c search_path=";
    for character in path.chars() {
        options.extend((character == '\\' || character.is_ascii_whitespace()).then_some('\\'));
        options.push(character);
    }
    url.set("options", options.trim_start());
}

fn tls(url: &mut Url) -> Result<()> {
    // `useSSL` is MySQL's, and often copied over. Whoever turns it on expects encryption.
    let asks = [url.take_flag("useSSL")?, url.take_flag("requiressl")?];
    let mut implied = asks.contains(&Some(true)).then_some("require");
    if url.take_flag("ssl")? == Some(true) {
        implied = Some("verify-full");
    }
    if let Some(factory) = url.take("sslfactory") {
        match factory.value.strip_prefix("org.postgresql.ssl.") {
            Some("NonValidatingFactory") => implied = implied.and(Some("require")),
            // It checks the certificate against the system's authorities in every mode.
            Some("DefaultJavaSSLFactory") => url.set("sslrootcert", "system"),
            Some("LibPQFactory" | "jdbc4.LibPQFactory") => {}
            _ => return Err(factory.unsupported(NO_CLASS)),
        }
    }
    let named = url.take("sslmode ssl-mode");
    let named = named.map(|mode| mode.value.to_ascii_lowercase());
    let mut mode = match (named.as_deref(), implied) {
        (Some("disable" | "allow" | "prefer"), Some(_)) => {
            return Err(Url::invalid("ssl=true contradicts sslmode: remove one"));
        }
        // This is node-postgres's word.
        (Some("no-verify"), _) => Some("require"),
        (named, implied) => named.or(implied),
    };
    if let Some(is_strict) = url.take_sslaccept()? {
        // To Prisma, `sslcert` is the authority's certificate.
        if !url.has("sslkey") && !url.has("sslrootcert") {
            url.rename("sslcert", "sslrootcert");
        }
        match mode {
            _ if !is_strict => {}
            Some("disable") => {
                return Err(Url::invalid("sslaccept contradicts sslmode: remove one"));
            }
            None | Some("allow" | "prefer" | "require" | "verify-ca") => mode = Some("verify-full"),
            Some(_) => {}
        }
    }
    if let Some(mode) = mode {
        url.set("sslmode", mode);
    }
    Ok(())
}
