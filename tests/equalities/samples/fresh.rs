//! What keeping sessions fresh must not cost or break.

use pool_jdbc_like::ResetCause::{self, StoredCode};
use pool_jdbc_like::{DataSourceConfig, Value};
use pool_tests::wait_until;

use crate::client::{Db, End, Source, within};

crate::on!(postgres, mysql: ordinary_stored_code_causes_no_reset);
crate::on!(postgres, mysql: a_change_to_code_in_use_is_found);
crate::on!(postgres, mysql: a_borrower_keeps_its_own_traces);
crate::on!(mysql: code_that_the_user_may_not_read_counts_as_dirty);
crate::on!(mysql: a_zone_that_a_function_sets_shifts_no_instant);
crate::on!(postgres: a_wipe_adds_no_round_trip_and_keeps_the_set_up);
crate::on!(postgres: an_idle_connection_gives_up_its_locks);
crate::on!(postgres: a_cached_sequence_skips_no_values_until_somebody_asks);

const VARIABLE: [&str; 2] = [
    "SELECT coalesce(current_setting('app.v', true), '')",
    "SELECT CAST(coalesce(@v, '') AS CHAR)",
];

fn variable(db: &Db, source: &Source) -> String {
    source.borrow().read(db.pick("", VARIABLE[0], VARIABLE[1]))
}

fn resets(source: &Source) -> Vec<(ResetCause, u64)> {
    drop(source.borrow());
    match source {
        Source::Blocking(source) => source.reset_counts().iter().collect(),
        Source::Async(source) => source.reset_counts().iter().collect(),
    }
}

fn ordinary_stored_code_causes_no_reset(db: &Db) {
    db.connect().run(db.pick(
        "",
        "CREATE EXTENSION pg_trgm; CREATE EXTENSION \"uuid-ossp\"; CREATE EXTENSION citext;
        CREATE FUNCTION tidy(s text) RETURNS text LANGUAGE plpgsql AS 'BEGIN s := lower(s); RETURN s; END';
        CREATE FUNCTION dirty() RETURNS text LANGUAGE sql AS $$ SELECT set_config('a.b', 'c', false) $$;
        CREATE TABLE audit (id serial, dirty int);
        CREATE TABLE doc (id uuid DEFAULT uuid_generate_v4(), name citext, at timestamptz);
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.at := now();
            PERFORM set_config('a.b', 'c', true); INSERT INTO audit (dirty) VALUES (1); RETURN NEW; END $$;
        CREATE TRIGGER stamp BEFORE UPDATE ON doc FOR EACH ROW EXECUTE FUNCTION stamp();
        CREATE POLICY own ON doc USING (name::text % current_setting('a.b'));
        CREATE VIEW names AS SELECT tidy(name) AS name FROM doc",
        "CREATE FUNCTION tidy(s TEXT) RETURNS TEXT BEGIN SET s = LOWER(s); RETURN s; END;
        CREATE FUNCTION dirty() RETURNS INT RETURN @v := 1;
        CREATE TABLE audit (id SERIAL, dirty INT); CREATE TABLE doc (name TEXT, at DATETIME);
        CREATE TRIGGER stamp BEFORE UPDATE ON doc FOR EACH ROW BEGIN
            IF NEW.name = '' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'Please set it, now'; END IF;
            SET NEW.at := NOW(); INSERT INTO audit SET dirty = EXTRACT(DAY FROM NEW.at); END;
        CREATE VIEW names AS SELECT tidy(name) AS name FROM doc",
    ));
    let source = db.open();
    for sql in [
        "INSERT INTO doc (name) VALUES ('A')",
        "UPDATE doc SET name = tidy(name)",
        "SELECT n.name FROM names AS n",
        "SELECT dirty FROM audit",
    ] {
        source.borrow().execute(sql, &[]).expect(sql);
    }
    assert_eq!(resets(&source), []);
}

fn a_change_to_code_in_use_is_found(db: &Db) {
    let define = |body: [&str; 2]| {
        let postgres = format!(
            "CREATE OR REPLACE FUNCTION f() RETURNS text LANGUAGE sql AS $$ SELECT {} $$",
            body[0]
        );
        let mysql = format!(
            "DROP FUNCTION IF EXISTS f; CREATE FUNCTION f() RETURNS TEXT RETURN {}",
            body[1]
        );
        db.pick(String::new(), postgres, mysql)
    };
    let (pure, dirty) = (
        define(["'a'", "'a'"]),
        define(["set_config('app.v', 'a', false)", "@v := 'a'"]),
    );

    // The pool's own change counts at once, also for a connection other than the one that is still lent.
    db.connect().run(&pure);
    let source = db.open_with(db.config().pool(crate::fixture::pool_of(2)));
    let mut migration = source.borrow();
    source.borrow().read("SELECT f()");
    migration.run(&dirty);
    source.borrow().read("SELECT f()");
    assert_eq!(variable(db, &source), "''");

    db.connect().run(&pure);
    let source = db.open();
    source.borrow().read("SELECT f()");
    db.connect().run(&dirty);
    wait_until("the catalog is read again", || {
        source.borrow().read("SELECT f()");
        resets(&source).iter().any(|it| it.0 == StoredCode)
    });
    assert_eq!(variable(db, &source), "''");
}

fn a_borrower_keeps_its_own_traces(db: &Db) {
    let source = db.open();
    let key = db.pick("", "serial", "INT AUTO_INCREMENT");
    (source.borrow()).run(&format!("CREATE TABLE t (id {key} PRIMARY KEY, n int)"));
    let last = db.pick("", "SELECT lastval()", "SELECT LAST_INSERT_ID()");
    for (id, insert) in (1..).zip(["", "; SELECT 1", "", ""]) {
        let asked = within(
            &mut *source.borrow(),
            (id == 3).then_some(End::Commit),
            |conn| {
                conn.script(&format!("INSERT INTO t (n) VALUES (0){insert}"))?;
                conn.execute("INSERT INTO t VALUES (?, 0)", &[Value::Int(-id)])?;
                conn.query(last, &[])
            },
        );
        assert_eq!(
            asked.unwrap(),
            source.borrow().read("SELECT max(id) FROM t")
        );
    }
    if db.pick(false, false, true) {
        source.borrow().run(
            "CREATE PROCEDURE page() SELECT SQL_CALC_FOUND_ROWS n FROM t LIMIT 2;
            CREATE PROCEDURE count_changes() SELECT ROW_COUNT()",
        );
        let mut conn = source.borrow();
        conn.read("CALL page()");
        assert_eq!(conn.read("SELECT FOUND_ROWS()"), "8");
        drop(conn);
        source
            .borrow()
            .run("INSERT INTO t (n) VALUES (0); DELETE FROM t ORDER BY id DESC LIMIT 1");
        source.borrow().script("SELECT nonsense").unwrap_err();
        let mut conn = source.borrow();
        conn.run("UPDATE t SET n = 1");
        assert_eq!(conn.read("SELECT ROW_COUNT(), @@warning_count"), "8, 0");
        conn.run("UPDATE t SET n = 2");
        assert_eq!(conn.read("CALL count_changes()"), "8");
        conn.read("SELECT CAST('own' AS SIGNED)");
        assert!(conn.read("SHOW WARNINGS").contains("'own'"));
    }
}

fn code_that_the_user_may_not_read_counts_as_dirty(db: &Db) {
    let name = &db.name;
    db.connect().run(&format!(
        "CREATE TABLE t (n INT); CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET @v = 'a';
        CREATE FUNCTION f() RETURNS TEXT RETURN @v := 'a'; CREATE VIEW v AS SELECT f() AS n;
        CREATE USER {name} IDENTIFIED BY 'admin-password'; GRANT SELECT, INSERT ON {name}.* TO {name}"
    ));
    let (proxy, _) = db.proxied().unwrap();
    let config = DataSourceConfig::new(db.url_at(proxy.port()).replacen("admin", name, 1));
    let config = config.pool(crate::fixture::pool_of(1));
    let source = db.open_with(config.clone());
    source.borrow().read("SELECT * FROM t");
    assert_eq!(resets(&source), []);
    for sql in ["INSERT INTO t VALUES (1)", "SELECT * FROM v"] {
        source.borrow().run(sql);
        assert_eq!(variable(db, &source), "''", "{sql}");
    }

    db.connect().run(&format!(
        "CREATE DATABASE {name}_util; CREATE PROCEDURE {name}_util.note() SET @v = 'a';
        CREATE TABLE u (n INT); CREATE TRIGGER h BEFORE INSERT ON u FOR EACH ROW CALL {name}_util.note();
        GRANT ALL ON {name}.* TO {name}; GRANT SELECT ON {name}_util.* TO {name}"
    ));
    let source = db.open_with(config);
    source.borrow().run("INSERT INTO u VALUES (1)");
    assert_eq!(variable(db, &source), "''");
}

fn a_zone_that_a_function_sets_shifts_no_instant(db: &Db) {
    db.connect().run(
        "CREATE TABLE t (at TIMESTAMP); INSERT INTO t VALUES ('2024-01-01 12:00');
        CREATE FUNCTION travel() RETURNS INT BEGIN SET time_zone = '+09:00'; RETURN 1; END",
    );
    let source = db.open();
    let mut conn = source.borrow();
    let instant = conn.read("SELECT at FROM t");
    conn.read("SELECT travel()");
    let mut plain = db.connect();
    plain.run("SET time_zone = '+09:00'");
    assert_eq!(
        conn.read("SELECT at FROM t"),
        plain.read("SELECT at FROM t")
    );
    drop(conn);
    assert_eq!(source.borrow().read("SELECT at FROM t"), instant);
}

fn a_wipe_adds_no_round_trip_and_keeps_the_set_up(db: &Db) {
    db.connect().run(
        "CREATE FUNCTION set_tenant(t text) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE old text := current_setting('app.v'); BEGIN
        PERFORM set_config('app.v', t, false); RETURN old; END $$",
    );
    let (proxy, config) = db.proxied().unwrap();
    let source = db.open_with(config.init_sql("SET app.v = 'none'"));
    let lend = || {
        source
            .borrow()
            .query("SELECT set_tenant(?)", &[Value::Text("a".into())])
            .unwrap()
    };
    // Now and then one also follows a reading of the catalog, or a wipe that had to be waited for.
    let counts = (0..40).map(|_| {
        let before = proxy.round_trips();
        assert_eq!(lend(), "'none'");
        proxy.round_trips() - before
    });
    assert!(counts.filter(|&count| count == 1).count() > 30);
}

fn an_idle_connection_gives_up_its_locks(db: &Db) {
    let mut outsider = db.connect();
    outsider
        .run("CREATE FUNCTION grab() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_lock(7)'");
    let source = db.open();
    for _ in 0..3 {
        source.borrow().run("SELECT grab()");
        outsider.run("SET lock_timeout = '30s'; SELECT pg_advisory_xact_lock(7)");
    }
}

fn a_cached_sequence_skips_no_values_until_somebody_asks(db: &Db) {
    (db.connect()).run("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (CACHE 100))");
    let source = db.open();
    for id in 1..=3 {
        assert_eq!(
            source
                .borrow()
                .insert("INSERT INTO t DEFAULT VALUES", "id")
                .unwrap(),
            id
        );
    }
    let ask = |conn: &mut dyn crate::client::Conn| conn.query("SELECT lastval()", &[]);
    within(&mut *source.borrow(), Some(End::Rollback), ask).unwrap_err();
}
