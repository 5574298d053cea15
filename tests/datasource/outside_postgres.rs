//! A data source's back end on plain tokio-postgres, which hides the state of its transaction. It
//! handles only integers.

use std::ops::DerefMut;
use std::sync::Arc;

use futures_util::{TryStreamExt, stream};
use pool_jdbc_like::backend::{Backend, CachedStatement, Columns, RowStream, TransactionStatus};
use pool_jdbc_like::session::{Dirt, Session, Settings, TextRow, Tracker};
use pool_jdbc_like::tokio_postgres::types::Type;
use pool_jdbc_like::tokio_postgres::{self, Client, NoTls, SimpleQueryMessage, Statement};
use pool_jdbc_like::{Column, Database, Error, FactoryError, FromValue, ResetCause};
use pool_jdbc_like::{Result, Row, Value};

use crate::blocking::harness::*;

/// Without `ASKS` it never reports a failed transaction, as a careless driver might not.
struct Plain<const ASKS: bool>(Client, Tracker);

fn translate(error: tokio_postgres::Error) -> Error {
    match error.code().map(|it| it.code().to_owned()) {
        Some(state) => Error::wrap(ErrorKind::from_postgres(&state), error).with_sql_state(&state),
        None => Error::wrap(ErrorKind::ConnectionLost, error),
    }
}

fn columns(statement: &Statement) -> Arc<Columns> {
    let column = |it: &tokio_postgres::Column| Column::new(it.name(), it.type_().name());
    Arc::new(statement.columns().iter().map(column).collect())
}

impl<const ASKS: bool> Plain<ASKS> {
    async fn prepare(&mut self, it: &CachedStatement<()>) -> Result<Statement> {
        self.1.note_statement(Database::Postgres, &it.sql);
        let (sql, count) = it.postgres_sql();
        let types = vec![Type::INT8; count];
        self.0.prepare_typed(&sql, &types).await.map_err(translate)
    }
}

fn bind(statement: &Statement, params: &[Value<'_>]) -> Result<Vec<i64>> {
    Error::check_parameter_count(statement.params().len(), params.len())?;
    let integer = |(at, it)| i64::from_value(it).map_err(|reason| Error::parameter(at, reason));
    params.iter().cloned().enumerate().map(integer).collect()
}

impl<const ASKS: bool> Session for Plain<ASKS> {
    type Target = String;
    type Native = Client;

    const DATABASE: Database = Database::Postgres;

    fn parse_url(url: &str, _: &mut Settings) -> Result<String, FactoryError> {
        Ok(url.into())
    }

    async fn connect(url: &Arc<String>, _: &Arc<Settings>) -> Result<Self, FactoryError> {
        let (client, connection) = tokio_postgres::connect(url, NoTls)
            .await
            .map_err(translate)?;
        tokio::spawn(connection);
        Ok(Self(client, Tracker::default()))
    }

    fn tracker(&mut self) -> impl DerefMut<Target = Tracker> {
        &mut self.1
    }

    fn native(&mut self) -> Result<&mut Client, FactoryError> {
        Ok(&mut self.0)
    }

    fn inspect(&mut self) -> Result<Dirt, FactoryError> {
        Ok(Dirt::NONE.with(ResetCause::Transaction, self.1.may_be_in_transaction()))
    }

    async fn run(&mut self, sql: &str) -> Result<Vec<TextRow>, FactoryError> {
        self.1.note_statement(Database::Postgres, sql);
        let messages = self.0.simple_query(sql).await.map_err(translate)?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        let texts = rows.map(|row| (0..row.len()).map(|at| row.get(at).map(Into::into)));
        Ok(texts.map(Iterator::collect).collect())
    }
}

impl<const ASKS: bool> Backend for Plain<ASKS> {
    type Plan = ();

    fn database(&self) -> Database {
        Database::Postgres
    }

    async fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.1.note_statement(Database::Postgres, sql);
        self.0.batch_execute(sql).await.map_err(translate)
    }

    async fn describe(&mut self, it: &mut CachedStatement<()>) -> Result<Arc<Columns>> {
        Ok(columns(&self.prepare(it).await?))
    }

    async fn execute(&mut self, it: &mut CachedStatement<()>, params: &[Value<'_>]) -> Result<u64> {
        let statement = self.prepare(it).await?;
        let params = bind(&statement, params)?;
        (self.0.execute_raw(&statement, params).await).map_err(translate)
    }

    async fn query_stream<'a>(
        &'a mut self,
        it: &mut CachedStatement<()>,
        params: &[Value<'_>],
    ) -> Result<RowStream<'a>> {
        let statement = self.prepare(it).await?;
        let (params, columns) = (bind(&statement, params)?, columns(&statement));
        let rows = stream::iter([self.0.query_raw(&statement, params).await]).try_flatten();
        let read = move |row: tokio_postgres::Row| {
            let values = (0..row.len()).map(|at| Value::Int(row.get(at)));
            Row::new(Arc::clone(&columns), values.collect())
        };
        Ok(RowStream::new(rows.map_ok(read).map_err(translate)))
    }

    async fn transaction_status(&mut self) -> Result<TransactionStatus> {
        match ASKS {
            true => TransactionStatus::ask_postgres(self).await,
            false => Ok(TransactionStatus::open_if(self.1.may_be_in_transaction())),
        }
    }
}

fn open_plain<const ASKS: bool>(fixture: &Fixture) -> DataSource {
    drop(open(fixture));
    DataSource::with_backend::<Plain<ASKS>>(fixture.config()).unwrap()
}

#[test]
#[ignore = "needs a server"]
fn a_failed_transaction_does_not_commit() {
    let fixture = Fixture::new(Kind::Postgres);
    let careless = DataSource::with_backend::<Plain<false>>(fixture.config()).unwrap();
    for db in [open_plain::<true>(&fixture), careless] {
        let mut conn = db.get_connection().done();
        let mut transaction = conn.transaction().done();
        transaction.execute(INSERT, [1]).done();
        (transaction.execute(INSERT, [1])).fails(ErrorKind::UniqueViolation);
        transaction.commit().fails(ErrorKind::TransactionAborted);
        assert_eq!(ids(&mut conn), NONE);
    }
}

#[test]
#[ignore = "needs a server"]
fn transactions_nest_and_do_not_reach_the_next_borrower() {
    let fixture = Fixture::new(Kind::Postgres);
    let db = open_plain::<true>(&fixture);
    let mut conn = db.get_connection().done();
    for id in [1, 2] {
        let mut outer = conn.transaction().done();
        (outer.execute_batch("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")).done();
        outer.execute(INSERT, [id]).done();
        let mut inner = outer.transaction().done();
        (inner.execute(INSERT, [id])).fails(ErrorKind::UniqueViolation);
        drop(inner);
        outer.commit().done();
    }
    conn.execute_batch("BEGIN; DELETE FROM t").done();
    drop(conn);
    assert_eq!(ids(&mut db.get_connection().done()), [1, 2]);
}

#[test]
#[ignore = "needs a server"]
fn only_placeholders_are_numbered() {
    let fixture = Fixture::new(Kind::Postgres);
    let mut conn = open_plain::<true>(&fixture).get_connection().done();
    let sql = "SELECT ? - length('?' || $$?$$) /* ? */ - ?";
    assert_eq!(
        conn.query_one(sql, [10, 1]).done().get::<i64>(0).unwrap(),
        7
    );
    conn.query_one(sql, [10]).fails(ErrorKind::Misuse);
}

#[test]
#[ignore = "needs a server"]
fn a_full_server_is_tried_again_and_a_wrong_password_is_not() {
    let fixture = Fixture::new(Kind::Postgres);
    let factory = pool_jdbc_like::ServerFactory::<Plain<true>>::new(fixture.config().url.expose());
    let (factory, mut conn) = (factory.unwrap(), connect(&fixture));
    for (state, is_permanent) in [("53300", false), ("57P03", false), ("28P01", true)] {
        let raise = format!("DO $$ BEGIN RAISE SQLSTATE '{state}'; END $$");
        let error = FactoryError::from(conn.execute_batch(&raise).unwrap_err());
        let verdict = pool_core::AsyncPooledObjectFactory::is_permanent(&factory, &error);
        assert_eq!(verdict, is_permanent, "{state}");
    }
}
