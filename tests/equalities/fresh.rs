//! After any loan, the next borrower cannot tell its session from a fresh one.

use fastrand::Rng;
use pool_jdbc_like::{SessionReset, Value};
use pool_tests::Mysql;

use crate::client::{Conn, Db, End, Source, within};
use crate::fixture::Kind;
use crate::property::{Choose, Verdict, check};

crate::on!(postgres, mysql: a_returned_session_is_like_a_fresh_one);

/// Statements of a routine's body that leave something in the session. `SELF` is its database.
const CHANGES: &str = "
    -p- PERFORM set_config('app.tenant', 'a', false)
    -p- PERFORM set_config('app.tenant', 'a', n < 0)
    -p- SET ROLE pg_read_all_stats; RESET ROLE; SET work_mem = '9MB'
    -p- IF n > 0 THEN SET search_path = public, pg_catalog; END IF
    -p- SET TimeZone = 'Asia/Tokyo'
    -p- SET SESSION AUTHORIZATION pg_write_all_data
    -p- PERFORM pg_advisory_lock(pg_backend_pid())
    -p- CREATE TEMP TABLE IF NOT EXISTS scratch (n int)
    -p- LISTEN news
    -p- EXECUTE 'SET app.' || 'tenant = b'
    -p- EXECUTE format('DECLARE c%s CURSOR WITH HOLD FOR SELECT 1', floor(random() * 1e9))
    -p- EXECUTE format('PREPARE p%s AS SELECT 1', floor(random() * 1e9))
    -p- PERFORM set_limit(0.9)
    -p- PERFORM nextval('numbers')
    -p- INSERT INTO log DEFAULT VALUES
    --m SET @v = 'it''s'
    --m DO 'it''s'; SET @v = 'a'
    --m SELECT 1 INTO @v
    --m SELECT 1, 2 INTO n, @v
    --m DO @v := 1
    --m IF n > 0 THEN SET time_zone = '+09:00'; END IF
    --m SET n = n + 0, SESSION div_precision_increment = 9
    --m DO GET_LOCK(CONCAT('SELF', CONNECTION_ID()), 0)
    --m CREATE TEMPORARY TABLE IF NOT EXISTS scratch (n INT)
    --m CALL set_variable()
    --m DO SELF_other.set_variable()";

/// What leads to the function `f`, and then the statement that gets there.
const ROUTES: &str = "
    -pm | SELECT f(?)
    -pm | SELECT n FROM t WHERE F (n) = ?
    -pm CREATE VIEW v AS SELECT f(n) AS n FROM t | SELECT n + ? FROM v
    -pm CREATE VIEW v AS SELECT f(n) AS n FROM t; CREATE VIEW w AS SELECT * FROM v | SELECT n + ? FROM w
    -pm TRIGGER(child, INSERT) | INSERT INTO child VALUES (?)
    -pm TRIGGER(child, DELETE) | DELETE FROM child WHERE n = ?
    -pm TRIGGER(child, UPDATE); CREATE VIEW v AS SELECT * FROM child | UPDATE v SET n = ?
    --m | SELECT SELF.`f`(?)
    --m TRIGGER(child, INSERT) | REPLACE child VALUES (?)
    --m TRIGGER(child, INSERT); CREATE TRIGGER pass AFTER UPDATE ON t FOR EACH ROW INSERT INTO child VALUES (1) | UPDATE t SET n = ?
    -p- TRIGGER(child, DELETE) | DELETE FROM t WHERE n = ?
    -p- TRIGGER(child, UPDATE) | UPDATE t SET n = n + ?
    -p- TRIGGER(child, INSERT); CREATE RULE r AS ON UPDATE TO t DO INSTEAD INSERT INTO child VALUES (1) | UPDATE t SET n = ?
    -p- CREATE TRIGGER g BEFORE TRUNCATE ON child EXECUTE FUNCTION fire() | TRUNCATE t CASCADE
    -p- CREATE CONSTRAINT TRIGGER g AFTER INSERT ON child INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fire() | INSERT INTO child VALUES (?)
    -p- CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF p DEFAULT; TRIGGER(part, INSERT) | INSERT INTO p VALUES (?)
    -p- ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (f(n) > 0) | SET LOCAL ROLE pg_read_all_data; SELECT n FROM t
    -p- CREATE TABLE d (n int, m int DEFAULT f(1)) | INSERT INTO d VALUES (?)
    -p- CREATE TABLE d (n int CHECK (f(n) > 0)) | INSERT INTO d VALUES (?)
    -p- CREATE DOMAIN checked AS int CHECK (f(VALUE) > 0); CREATE TABLE d (n checked[]) | INSERT INTO d VALUES ('{1}')
    -p- CREATE FUNCTION g(n int DEFAULT f(1)) RETURNS int LANGUAGE sql RETURN n | SELECT g() + ?
    -p- CREATE FUNCTION g(t) RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT f(1); END | SELECT t.g + ? FROM t
    -p- CREATE FUNCTION g(int, int) RETURNS int LANGUAGE sql AS 'SELECT f(1)'; CREATE AGGREGATE a(int) (SFUNC = g, STYPE = int) | SELECT a(n) + ? FROM t
    -p- CREATE VIEW v AS SELECT f(1) | SELECT table_to_xml('v', true, true, '')
    -p- CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = f) | SELECT (### n) + ? FROM t
    -p- CREATE FUNCTION e() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS 'BEGIN PERFORM f(1); END'; CREATE EVENT TRIGGER e ON ddl_command_end WHEN TAG IN ('COMMENT') EXECUTE FUNCTION e() | COMMENT ON TABLE t IS 'a'";

/// Statements whose own traces the server keeps. `SEQUENCE` marks MariaDB's.
const TRACES: &str = "
    -pm INSERT INTO log (n) VALUES (1), (2)
    -pm INSERT INTO t VALUES (1)
    -pm SELECT n FROM t UNION ALL SELECT 2 UNION ALL SELECT 3
    --m SELECT CAST('secret' AS SIGNED)
    --m INSERT INTO log (n) VALUES (1); DO 0
    --m SET profiling = 1; SELECT 'secret'
    --m SELECT NEXT VALUE FOR numbers /* SEQUENCE */
    --m INSERT INTO numbered () VALUES () /* SEQUENCE */";

/// Everything that a borrower can ask about its session.
const QUESTIONS: &str = "
    -p- SELECT current_user::text, session_user::text, coalesce(current_setting('app.tenant', true), '')
    -p- SELECT name, setting FROM pg_settings WHERE source = 'session' ORDER BY 1
    -p- SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    -p- SELECT count(*) FROM pg_cursors WHERE is_holdable
    -p- SELECT count(*) FROM pg_prepared_statements WHERE from_sql
    -p- SELECT pg_listening_channels()
    -p- SELECT lastval()
    -p- SELECT currval('numbers')
    -pm SELECT * FROM scratch
    --m SELECT @v, @@time_zone, @@div_precision_increment, IS_FREE_LOCK(CONCAT('SELF', CONNECTION_ID()))
    --m SELECT LAST_INSERT_ID()
    --m SELECT @@identity
    --m SELECT FOUND_ROWS()
    --m SELECT ROW_COUNT()
    --m SHOW WARNINGS
    --m SHOW PROFILES
    --m SELECT LASTVAL(numbers)";

/// What the next borrower may do before it asks. None of it generates a key.
const PRELUDES: &str = "
    -pm SELECT 1
    -pm SELECT nonsense
    -pm BEGIN; SELECT 1; ROLLBACK
    -pm DELETE FROM log WHERE id < 0
    -pm INSERT INTO log VALUES (-1, 0)
    -p- BEGIN ISOLATION LEVEL SERIALIZABLE; COMMIT
    --m INSERT INTO t VALUES (1)
    --m INSERT INTO log VALUES (-1, 0); INSERT INTO log VALUES (-2, 0)
    -p- VACUUM t";

const TABLES: &str = "CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1);
    CREATE TABLE child (n int REFERENCES t (n) ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT INTO child VALUES (1); CREATE TABLE log (id serial PRIMARY KEY, n int);";
const POSTGRES: &str =
    "DROP SCHEMA public CASCADE; CREATE SCHEMA public; TABLES CREATE SEQUENCE numbers;
    CREATE FUNCTION set_limit(real) RETURNS real LANGUAGE c AS '$libdir/pg_trgm';
    CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM f(1); RETURN coalesce(NEW, OLD); END'";
const MYSQL: &str = "DROP DATABASE SELF; CREATE DATABASE SELF; USE SELF; TABLES
    CREATE PROCEDURE set_variable() SET @v = 1; CREATE DATABASE IF NOT EXISTS SELF_other;
    CREATE FUNCTION IF NOT EXISTS SELF_other.set_variable() RETURNS INT RETURN @v := 1";
const MARIADB: &str =
    "CREATE SEQUENCE numbers; CREATE TABLE numbered (n INT DEFAULT NEXTVAL(numbers))";

struct Case {
    stored_code: String,
    statement: String,
    end: Option<End>,
    is_script: bool,
    prelude: Option<&'static str>,
    questions: Vec<String>,
}

fn a_returned_session_is_like_a_fresh_one(db: &Db) {
    check(db, 30, |rng| {
        let outside = db.open();
        let outsider = || outside.borrow();
        let case = Case::generate(db, rng);
        let furnish = db.pick("", POSTGRES, MYSQL).replace("TABLES", TABLES);
        let furnish = furnish.replace(
            "id serial",
            db.pick("", "id serial", "id INT AUTO_INCREMENT"),
        );
        outsider().run(&furnish.replace("SELF", &db.name));
        if db.kind == Kind::Mysql && Mysql::is_mariadb() {
            outsider().run(MARIADB);
        }

        // The pool meets the code when it opens, through its own DDL, or when the code is first used.
        let meeting = rng.u8(..3);
        let early = (meeting > 0).then(|| db.open());
        match &early {
            Some(source) if meeting == 1 => source.borrow().run(&case.stored_code),
            _ => outsider().run(&case.stored_code),
        }
        let source = early.unwrap_or_else(|| db.open());
        let fresh = case.ask(&db.open());
        // The second loan is judged by what the first has taught the pool.
        for loan in 1..=2 {
            case.lend(&source);
            let found = case.ask(&source);
            if let Some(((question, found), fresh)) = (case.questions.iter().zip(found).zip(&fresh))
                .find(|((_, found), fresh)| found != *fresh)
            {
                let Case {
                    stored_code,
                    statement,
                    prelude,
                    ..
                } = &case;
                return Verdict::Unequal(format!(
                    "{stored_code}\nloan {loan}: {statement}\nthen: {prelude:?}\n{question}\n\
                     fresh: {fresh}\nreturned: {found}"
                ));
            }
            outsider().run("DELETE FROM child; DELETE FROM t; INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)");
        }
        let unclean = db.open_with(db.config().session_reset(SessionReset::Never));
        case.lend(&unclean);
        match case.ask(&unclean) == fresh {
            true => Verdict::Inconclusive,
            false => Verdict::Equal,
        }
    });
}

impl Case {
    fn generate(db: &Db, rng: &mut Rng) -> Self {
        let change = rng.pick(&db.lines(CHANGES));
        let depth = rng.usize(..3);
        let names = &["f", "inner_1", "inner_2"][..=depth];
        let define = |(at, name): (usize, &&str)| {
            let body = names.get(at + 1).map_or(change.into(), |next| {
                format!("{} {next}(n)", db.pick("", "PERFORM", "DO"))
            });
            match db.kind {
                Kind::Mysql => format!(
                    "CREATE FUNCTION {name}(n INT) RETURNS INT BEGIN {body}; RETURN n; END; "
                ),
                _ => format!(
                    "CREATE FUNCTION {name}(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN n; END $$; "
                ),
            }
        };
        let functions: String = names.iter().enumerate().rev().map(define).collect();
        let (route, statement) = match rng.one_in(4) {
            true => {
                let mut traces = db.lines(TRACES);
                traces.retain(|it| Mysql::is_mariadb() || !it.contains("SEQUENCE"));
                ("", rng.pick(&traces))
            }
            false => rng.pick(&db.lines(ROUTES)).split_once("| ").unwrap(),
        };
        let name = |sql: &str| sql.replace("SELF", &db.name);
        let mut questions: Vec<_> = db.lines(QUESTIONS).into_iter().map(name).collect();
        rng.shuffle(&mut questions);
        let stored_code = name(&(functions + &with_triggers(db, route)));
        Self {
            stored_code: stored_code.trim_end_matches([';', ' ']).into(),
            is_script: statement.contains(';') || rng.one_in(3),
            statement: name(statement),
            end: rng.pick(&[
                None,
                None,
                None,
                Some(End::Commit),
                Some(End::Commit),
                Some(End::Drop),
            ]),
            prelude: rng.bool().then(|| rng.pick(&db.lines(PRELUDES))),
            questions,
        }
    }

    /// It may fail, since that too can leave something.
    fn lend(&self, source: &Source) {
        let params = vec![Value::Int(1); self.statement.matches('?').count()];
        let work = |conn: &mut dyn Conn| match self.is_script {
            true => conn.script(&self.statement.replace('?', "1")),
            false => conn.execute(&self.statement, &params).map(drop),
        };
        within(&mut *source.borrow(), self.end, work).ok();
    }

    fn ask(&self, source: &Source) -> Vec<String> {
        let mut conn = source.borrow();
        self.prelude.map(|sql| conn.script(sql));
        let ask = |sql: &String| format!("{:?}", conn.query(sql, &[]).map_err(|it| it.to_string()));
        let answers = self.questions.iter().map(ask).collect();
        conn.script("DELETE FROM log WHERE id < 0").ok();
        answers
    }
}

/// Spells out `TRIGGER(table, event)`.
fn with_triggers(db: &Db, route: &str) -> String {
    let Some((before, rest)) = route.split_once("TRIGGER(") else {
        return route.into();
    };
    let (arguments, after) = rest.split_once(')').unwrap();
    let (table, event) = arguments.split_once(", ").unwrap();
    let action = db.pick("", "EXECUTE FUNCTION fire()", "DO f(1)");
    format!("{before}CREATE TRIGGER g BEFORE {event} ON {table} FOR EACH ROW {action}{after}")
}
