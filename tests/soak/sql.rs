//! The steps in SQL, through the data sources.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pool_core::{BoxError, PoolConfig, PoolStats};
use pool_jdbc_like::{AsyncConnection, AsyncDataSource, Connection, DataSource, DataSourceConfig};
use pool_tests::{Mysql, Postgres, SqlServer};
use tokio::runtime::Handle;

use crate::load::{Lender, Loan, STALL, Step};
use crate::site;

/// What the two servers spell differently.
pub trait Dialect: SqlServer {
    const NAME: &str;
    const WORDS: &Words;
    /// Makes the function `set_tenant`, and a trigger on `visit` that calls it.
    const STORED_CODE: &str;
    /// Any init SQL that the admin needs for [`Words::sleep`] to take its time.
    const ADMIN_INIT: Option<&str> = None;
    const CONNECTIONS: &str;
    /// Init SQL that marks a pool's connections, and the condition that finds the others.
    const MARK: Option<(&str, &str)> = None;

    fn tune(&self) {}
}

/// What their borrowers spell differently.
pub struct Words {
    /// A call that takes `{}` seconds.
    sleep: &'static str,
    /// Gives what `set_tenant` has changed, as text that is empty in a clean session.
    tenant: &'static str,
    last_key: &'static str,
}

/// The SQLSTATE of PostgreSQL's `lastval()` in a session that has made no key.
const NO_KEY: &str = "55000";

impl Dialect for Postgres {
    const NAME: &str = "PostgreSQL";
    const WORDS: &Words = &Words {
        sleep: "pg_sleep({})",
        tenant: "SELECT concat(current_setting('app.tenant', true), nullif(current_user, 'admin'))",
        last_key: "SELECT lastval()",
    };
    const STORED_CODE: &str = "CREATE ROLE tenant;
        CREATE FUNCTION set_tenant() RETURNS int LANGUAGE plpgsql
            AS $$ BEGIN SET app.tenant = 'a'; SET ROLE tenant; RETURN 1; END $$;
        CREATE FUNCTION on_visit() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN NEW.n := set_tenant(); RETURN NEW; END $$;
        CREATE TRIGGER on_visit BEFORE INSERT ON visit FOR EACH ROW EXECUTE FUNCTION on_visit()";
    const CONNECTIONS: &str = "SELECT pid FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";

    /// In a debug build, SCRAM would take most of the run's time.
    fn tune(&self) {
        self.server().write("hba.conf", "host all all all password");
        self.restart();
    }
}

impl Dialect for Mysql {
    const NAME: &str = "MariaDB";
    const WORDS: &Words = &Words {
        // A KILL that meets the end of a `sleep()` can freeze itself and every sleeper for 2 s. The
        // pools then give up connections that the server goes on counting.
        sleep: "get_lock('stall', {})",
        tenant: "SELECT CAST(coalesce(@tenant, '') AS CHAR)",
        last_key: "SELECT last_insert_id()",
    };
    const STORED_CODE: &str = "
        CREATE FUNCTION set_tenant() RETURNS INT BEGIN SET @tenant = 'a'; RETURN 1; END;
        CREATE TRIGGER on_visit BEFORE INSERT ON visit FOR EACH ROW SET NEW.n = set_tenant()";
    const ADMIN_INIT: Option<&str> = Some("DO get_lock('stall', 1)");
    const CONNECTIONS: &str = "SELECT id FROM information_schema.processlist
        WHERE user = 'admin' AND id <> connection_id()";
    const MARK: Option<(&str, &str)> = Some((
        "DO get_lock(concat(connection_id()), 0)",
        "is_used_lock(concat(id)) IS NULL",
    ));
}

pub struct Store<D> {
    admin: DataSource,
    server: D,
}

impl<D: Dialect> Store<D> {
    pub fn start() -> Self {
        let server = D::start(None);
        server.tune();
        let pool = PoolConfig::default().max_active(1);
        let mut config = DataSourceConfig::new(server.url()).pool(pool);
        config.init_sql.extend(D::ADMIN_INIT.map(Into::into));
        let admin = DataSource::new(config).unwrap();
        let tables = "CREATE TABLE soak (id BIGINT, made SERIAL); CREATE TABLE visit (n INT)";
        for script in [tables, D::STORED_CODE] {
            admin
                .get_connection()
                .unwrap()
                .execute_batch(script)
                .unwrap();
        }
        Self { admin, server }
    }

    fn ask(&self, sql: &str) -> Vec<i64> {
        let rows = self.admin.get_connection().unwrap().query(sql, ()).unwrap();
        rows.iter().map(|row| row.get(0).unwrap()).collect()
    }
}

impl<D: Dialect> site::Store for Store<D> {
    fn name(&self) -> &'static str {
        D::NAME
    }

    fn address(&self) -> SocketAddr {
        self.server.server().address()
    }

    fn restart(&self) {
        self.server.restart();
    }

    fn connections(&self) -> HashSet<i64> {
        self.ask(D::CONNECTIONS).into_iter().collect()
    }

    fn bare_connections(&self) -> HashSet<i64> {
        let ask = |(_, is_bare)| self.ask(&format!("{} AND {is_bare}", D::CONNECTIONS));
        D::MARK.into_iter().flat_map(ask).collect()
    }

    fn notices_silence(&self) -> bool {
        true
    }

    fn drain(&self) -> Vec<i64> {
        let written = self.ask("SELECT id FROM soak");
        self.ask("TRUNCATE TABLE soak");
        written
    }

    fn pools(
        &self,
        port: u16,
        config: PoolConfig,
        timeout: Option<Duration>,
        runtime: &Handle,
    ) -> [Arc<dyn Lender>; 2] {
        let mut config = DataSourceConfig::new(D::url_at(port))
            .query_timeout(timeout)
            .pool(config);
        (config.init_sql).extend(D::MARK.map(|(mark, _)| mark.into()));
        let asynchronous = runtime.block_on(AsyncDataSource::new(config.clone()));
        [
            Arc::new(Speaking(DataSource::new(config).unwrap(), D::WORDS)),
            Arc::new(Speaking(asynchronous.unwrap(), D::WORDS)),
        ]
    }
}

/// A data source or a connection, and its server's words.
struct Speaking<T>(T, &'static Words);

/// Both flavours, which differ only in `.await`.
macro_rules! flavour {
    ($source:ty, $connection:ty $(, $await:tt)?) => {
        impl Lender for Speaking<$source> {
            fn borrow(&self) -> BoxFuture<'_, Result<Box<dyn Loan>, BoxError>> {
                Box::pin(async {
                    let connection = self.0.get_connection()$(.$await)??;
                    Ok(Box::new(Speaking(connection, self.1)) as _)
                })
            }

            fn stats(&self) -> PoolStats {
                let (stats, statements) = (self.0.stats(), self.0.sql_stats().statements);
                // However each run ended, the statistics know that it has.
                let is_running = statements.iter().any(|statement| statement.running > 0);
                assert!(stats.active > 0 || !is_running, "{statements:?}");
                stats
            }
        }

        impl Loan for Speaking<$connection> {
            fn take(&mut self, step: Step) -> BoxFuture<'_, Result<(), BoxError>> {
                let Self(connection, words) = self;
                Box::pin(async move {
                    let insert = "INSERT INTO soak (id) VALUES (?)";
                    match step {
                        Step::Inspect => {
                            let tenant = connection.query_one(words.tenant, ())$(.$await)??;
                            assert_eq!(tenant.get::<&str>(0).unwrap(), "", "{}", words.tenant);
                            let key = match connection.query_one(words.last_key, ())$(.$await)? {
                                Err(error) if error.sql_state() == Some(NO_KEY) => 0,
                                row => row?.get::<i64>(0).unwrap(),
                            };
                            assert_eq!(key, 0, "{}", words.last_key);
                        }
                        Step::Begin => connection.execute_batch("BEGIN")$(.$await)??,
                        Step::Commit => connection.execute_batch("COMMIT")$(.$await)??,
                        Step::Write(id) => _ = connection.execute(insert, (id,))$(.$await)??,
                        Step::GuardedWrite { id, commits } => {
                            let mut transaction = connection.transaction()$(.$await)??;
                            transaction.execute(insert, (id,))$(.$await)??;
                            if commits {
                                transaction.commit()$(.$await)??;
                            }
                        }
                        Step::Echo(id) => {
                            let sql = format!("SELECT {id} UNION ALL SELECT -1");
                            let mut rows = connection.query_stream(&sql, ())$(.$await)??;
                            let first = rows.next()$(.$await)?.expect("a row")?;
                            assert_eq!(first.get::<i64>(0).unwrap(), id);
                        }
                        Step::Divert => {
                            let shadow = "CREATE TEMPORARY TABLE soak (id BIGINT)";
                            connection.execute_batch(shadow)$(.$await)??;
                        }
                        Step::CallFunction | Step::FireTrigger => {
                            let sql = match step {
                                Step::CallFunction => "SELECT set_tenant()",
                                _ => "INSERT INTO visit VALUES (0)",
                            };
                            connection.execute(sql, ())$(.$await)??;
                            let tenant = connection.query_one(words.tenant, ())$(.$await)??;
                            assert_ne!(tenant.get::<&str>(0).unwrap(), "", "{sql}");
                        }
                        Step::Upload(size) => {
                            let text = ["x".repeat(size)];
                            let length = connection.query_one("SELECT length(?)", text)$(.$await)??;
                            assert_eq!(length.get::<i64>(0).unwrap(), size as i64);
                        }
                        Step::CancelPrepare(id) => {
                            let sql = format!("SELECT {id}");
                            let query = async { connection.query(&sql, ())$(.$await)? };
                            query.now_or_never().transpose()?;
                        }
                        Step::Stall => {
                            let call = words.sleep.replace("{}", &STALL.as_secs_f64().to_string());
                            connection.execute_batch(&format!("SELECT {call}"))$(.$await)??;
                        }
                    }
                    Ok(())
                })
            }
        }
    };
}

flavour!(DataSource, Connection);
flavour!(AsyncDataSource, AsyncConnection, await);
