//! What the API relies on is set, and not inherited from the server.

use std::thread;

use pool_jdbc_like::DataSource;
use pool_tests::wait_until;

use super::{expect, expect_alone};
use crate::client::{Db, End, within};
use crate::defaults::with_globals;

crate::on!(mysql: writes_are_stored_when_autocommit_is_off_by_default);
fn writes_are_stored_when_autocommit_is_off_by_default(db: &Db) {
    with_globals(db, &["autocommit = 0"], |config| {
        let connect = || db.open_with(config.clone()).borrow();
        connect().run("CREATE TABLE t (id INT)");
        assert_eq!(
            connect().execute("INSERT INTO t VALUES (1)", &[]).unwrap(),
            1
        );
        let mut conn = connect();
        conn.read("SELECT * FROM t");
        let insert = "INSERT INTO t VALUES (2)";
        within(&mut *conn, Some(End::Commit), |it| it.execute(insert, &[])).unwrap();
        assert_eq!(connect().read("SELECT id FROM t ORDER BY id"), "1; 2");
    });
}

crate::on!(mysql: text_is_utf8_whatever_the_server_prefers);
fn text_is_utf8_whatever_the_server_prefers(db: &Db) {
    let round_trip = "
        --m CREATE TABLE t (s TEXT)
        --m INSERT INTO t VALUES (?) <- 'é😀' => 1
        --m SELECT s, hex(s), _utf8mb4 X'F09F9880' FROM t => 'é😀', 'C3A9F09F9880', '😀'";
    // A MariaDB there also ignores the character set that a client asks for.
    for global in [
        "character_set_server = latin1",
        "init_connect = 'SET NAMES latin1'",
        "init_connect = 'SET NAMES utf8'",
    ] {
        with_globals(db, &[global], |config| {
            expect(db, &mut *db.open_with(config).borrow(), None, round_trip);
        });
    }
}

crate::on!(mysql: a_cast_has_the_collation_of_a_default_column);
fn a_cast_has_the_collation_of_a_default_column(db: &Db) {
    let table = "
        --m CREATE TABLE t (s VARCHAR(9), n INT); INSERT INTO t VALUES ('7', 7)
        --m SELECT n FROM t WHERE s = CAST(n AS CHAR) => 7";
    expect_alone(db, table);
}

crate::on!(mysql: another_sessions_statement_does_not_fail_a_login);
fn another_sessions_statement_does_not_fail_a_login(db: &Db) {
    // MySQL's process list is in utf8mb3, and fails to show a statement that is not.
    let sql = "SELECT GET_LOCK('started', 0), GET_LOCK('held', 30), '😀', ?";
    with_globals(db, &[], |config| {
        let connect = || db.open_with(config.clone()).borrow();
        thread::scope(|scope| {
            let mut holder = connect();
            holder.read("SELECT GET_LOCK('held', 0)");
            scope.spawn(|| {
                let mut waiter = DataSource::new(config.clone())?.get_connection()?;
                waiter.execute(sql, [&b"\xff"[..]])
            });
            let has_started = || holder.read("SELECT IS_FREE_LOCK('started')") == "0";
            wait_until("the statement runs", has_started);
            assert_eq!(connect().read("SELECT 1"), "1");
        });
    });
}
