//! Seen from another connection, a guard's work is all there after an `Ok` commit, and all gone
//! after an `Ok` rollback.

use fastrand::Rng;
use pool_jdbc_like::{BoxError, Value};

use crate::client::{Conn, Db, End};
use crate::fixture::Kind;
use crate::property::{Choose, Verdict, check, tell};

pub const CREATE: &str = "
    spm CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (0); CREATE TABLE scratch (id INT)
    sp- CREATE TABLE myisam (id INT)
    --m CREATE TABLE myisam (id INT) ENGINE MyISAM
    s-- CREATE TRIGGER refuse BEFORE INSERT ON scratch BEGIN SELECT RAISE(ROLLBACK, 'no'); END
    -p- CREATE PROCEDURE commits() LANGUAGE plpgsql AS 'BEGIN COMMIT; END'
    --m CREATE PROCEDURE commits() COMMIT
    --m CREATE PROCEDURE truncates() TRUNCATE scratch
    --m CREATE PROCEDURE restarts() START TRANSACTION
    --m CREATE PROCEDURE rolls_back() ROLLBACK
    --m CREATE PROCEDURE starts_over() BEGIN ROLLBACK; START TRANSACTION; END
    --m CREATE PROCEDURE answers() BEGIN SELECT 1; ROLLBACK; SELECT 2; END
    --m CREATE PROCEDURE handles() BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION ROLLBACK; INSERT INTO t VALUES (0); END";

const DDL: &str = "
    spm CREATE TABLE IF NOT EXISTS scratch (id INT)
    spm DROP TABLE IF EXISTS absent
    -pm TRUNCATE TABLE scratch";

/// These may commit what came before them. `$id` is a write of their own.
const COMMITTING: &str = "
    spm COMMIT
    spm COMMIT; BEGIN
    spm INSERT INTO t VALUES ($id); COMMIT
    spm COMMIT; BEGIN; INSERT INTO t VALUES ($id)
    spm COMMIT; SELECT * FROM absent
    spm BEGIN
    sp- /* the */ END
    -pm COMMIT AND CHAIN
    -pm CALL commits()
    --m CALL truncates()
    --m CALL restarts()
    --m LOCK TABLES t WRITE, myisam WRITE
    --m CREATE TABLE scratch (id INT)
    --m /*!50001 CREATE OR REPLACE VIEW v AS SELECT 1 */
    --m ANALYZE TABLE scratch
    --m SET autocommit = 0; SET autocommit = 1
    --m PREPARE ends FROM 'COMMIT'; EXECUTE ends";

/// These fail, or lose what came before them.
const LOSING: &str = "
    spm INSERT INTO t VALUES (0)
    spm SELECT * FROM absent
    spm ROLLBACK
    spm ROLLBACK; BEGIN
    spm ROLLBACK TO SAVEPOINT absent
    -pm ROLLBACK AND CHAIN
    -p- ABORT; START TRANSACTION
    s-- INSERT OR ROLLBACK INTO t VALUES (0)
    s-- INSERT INTO scratch VALUES (1)
    --m CALL rolls_back()
    --m CALL starts_over()
    --m CALL answers()
    --m CALL handles()";

crate::on!(sqlite, postgres, pgbouncer, mysql: a_guard_claims_only_what_happened);
fn a_guard_claims_only_what_happened(db: &Db) {
    let (source, observer) = (db.open(), &mut *db.connect());
    db.lines(CREATE).iter().for_each(|sql| observer.run(sql));
    check(db, 250, |rng| {
        observer.run("DELETE FROM t WHERE id > 0; DELETE FROM myisam");
        let end = rng.pick(&[
            End::Commit,
            End::Commit,
            End::Rollback,
            End::Rollback,
            End::Drop,
        ]);
        let mut program = Program {
            db,
            rng,
            log: Vec::new(),
            writes: Vec::new(),
            is_ordinary: true,
            has_failed: false,
            has_mysql_ddl: false,
        };
        let ended = source.borrow().guard(&mut |conn| {
            program.steps(conn, 0);
            end
        });
        // The next loan waits until the last one has let go of its locks.
        drop(source.borrow());
        let seen = observer.read("SELECT id FROM t WHERE id > 0 UNION SELECT id FROM myisam");
        let stored = Vec::from_iter(seen.split("; ").flat_map(str::parse));
        match program.fault(end, ended.is_ok(), &stored) {
            None => ended.map_or(Verdict::Inconclusive, |()| Verdict::Equal),
            Some(fault) => {
                let (log, ended) = (program.log.join("\n"), tell(&ended));
                Verdict::Unequal(format!("{log}\n{end:?} -> {ended}\n{fault}: {stored:?}"))
            }
        }
    });
}

/// What the program was told of a write.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Done,
    Undone,
    Unknown,
}

/// The first has the id 1, and so on.
struct Write {
    state: State,
    /// It is in a MyISAM table, or a statement that may commit has run since.
    may_last: bool,
}

/// Makes up its steps as it runs them.
struct Program<'a> {
    db: &'a Db,
    rng: &'a mut Rng,
    log: Vec<String>,
    writes: Vec<Write>,
    /// Nothing in it gives any call a reason to fail.
    is_ordinary: bool,
    has_failed: bool,
    has_mysql_ddl: bool,
}

impl Program<'_> {
    fn steps(&mut self, conn: &mut dyn Conn, depth: usize) {
        for _ in 0..self.rng.usize(1..6 - depth * 2) {
            match self.rng.u32(..20) {
                0 | 1 if depth < 2 => self.nested_guard(conn, depth),
                2 if depth < 2 => self.savepoint(conn, depth),
                3 => self.failure_under_a_guard(conn),
                4 => {
                    self.any_of(conn, DDL);
                    if self.db.kind == Kind::Mysql {
                        // It forgets the savepoints, and a guard cannot see that `native` ran it.
                        let is_unseen = self.log.last().is_some_and(|it| it.starts_with("native"));
                        self.is_ordinary &= depth == 0 && !is_unseen;
                        self.has_mysql_ddl = true;
                        self.may_have_committed();
                    }
                }
                5 | 6 => {
                    self.any_of(conn, COMMITTING);
                    self.is_ordinary = false;
                    self.may_have_committed();
                }
                7 | 8 => {
                    self.any_of(conn, LOSING);
                    self.is_ordinary = false;
                }
                9 if self.db.kind == Kind::Mysql && self.rng.bool() => {
                    self.send(conn, "INSERT INTO myisam VALUES ($id)");
                    self.is_ordinary = false;
                }
                10 => drop(self.send(conn, "SELECT count(*) FROM t")),
                _ => drop(self.send(conn, "INSERT INTO t VALUES ($id)")),
            }
        }
    }

    fn nested_guard(&mut self, conn: &mut dyn Conn, depth: usize) {
        let first = self.writes.len();
        let end = self.rng.pick(&[End::Commit, End::Rollback, End::Drop]);
        self.log.push("a nested guard".into());
        let ended = conn.guard(&mut |conn| {
            self.steps(conn, depth + 1);
            end
        });
        match (end, self.note(format!("its {end:?}"), plain(ended))) {
            (End::Commit, true) => {}
            (End::Rollback, true) => self.mark(first, State::Undone),
            _ => self.undo_unchecked(first),
        }
    }

    fn savepoint(&mut self, conn: &mut dyn Conn, depth: usize) {
        let (first, name) = (self.writes.len(), format!("mine_{}", self.log.len()));
        self.send(conn, &format!("SAVEPOINT {name}"));
        self.steps(conn, depth + 1);
        if self.rng.bool() {
            self.send(conn, &format!("RELEASE SAVEPOINT {name}"));
        } else if self.send(conn, &format!("ROLLBACK TO SAVEPOINT {name}")) {
            self.undo_unchecked(first);
        }
    }

    fn failure_under_a_guard(&mut self, conn: &mut dyn Conn) {
        let ended = conn.guard(&mut |conn| {
            assert!(conn.execute("INSERT INTO t VALUES (0)", &[]).is_err());
            End::Rollback
        });
        let step = "a duplicate key under a nested guard, and its Rollback";
        self.note(step.into(), plain(ended));
    }

    fn any_of(&mut self, conn: &mut dyn Conn, table: &'static str) {
        let sql = self.rng.pick(&self.db.lines(table));
        self.send(conn, sql);
    }

    /// Runs a statement by any method that can, and says whether it succeeded.
    fn send(&mut self, conn: &mut dyn Conn, template: &str) -> bool {
        let id = self.writes.len() as i64 + 1;
        let sql = template.replace("$id", &id.to_string());
        let methods = if sql.contains(';') { 2 } else { 5 };
        let (method, outcome) = match self.rng.u32(..methods) {
            0 => ("native", conn.native_script(&sql)),
            1 => ("script", plain(conn.script(&sql))),
            2 => ("query", plain(conn.query(&sql, &[]))),
            3 if template.contains("$id") => {
                let (sql, sets) = (template.replace("$id", "?"), [vec![Value::Int(id)]]);
                ("execute_many", plain(conn.execute_many(&sql, &sets)))
            }
            _ => ("execute", plain(conn.execute(&sql, &[]))),
        };
        let is_ok = self.note(format!("{method} {sql}"), outcome);
        if template.contains("$id") {
            let state = if is_ok { State::Done } else { State::Unknown };
            let may_last = sql.contains("myisam");
            self.writes.push(Write { state, may_last });
        }
        is_ok
    }

    fn note(&mut self, step: String, outcome: Result<(), BoxError>) -> bool {
        self.log.push(format!("{step} -> {}", tell(&outcome)));
        self.has_failed |= outcome.is_err();
        outcome.is_ok()
    }

    fn may_have_committed(&mut self) {
        self.writes.iter_mut().for_each(|it| it.may_last = true);
    }

    /// A drop or a raw statement cannot report what it failed to undo.
    fn undo_unchecked(&mut self, first: usize) {
        match self.is_ordinary {
            true => self.mark(first, State::Undone),
            false => self.mark(first, State::Unknown),
        }
    }

    fn mark(&mut self, first: usize, state: State) {
        self.writes[first..]
            .iter_mut()
            .for_each(|it| it.state = state);
    }

    fn fault(&self, end: End, is_ok: bool, stored: &[usize]) -> Option<String> {
        let may_refuse = self.has_mysql_ddl && end == End::Rollback;
        if self.is_ordinary && (self.has_failed || !is_ok && !may_refuse) {
            return Some("an ordinary program failed".into());
        }
        self.writes.iter().zip(1..).find_map(|(write, id)| {
            let is_wanted = match (write.state, end, is_ok) {
                (State::Undone, ..) | (_, End::Rollback, true) => false,
                (State::Done, End::Commit, true) => true,
                (State::Unknown, End::Commit, true) => return None,
                _ if write.may_last => return None,
                _ => false,
            };
            let fault = if is_wanted {
                "is missing from"
            } else {
                "is in"
            };
            (stored.contains(&id) != is_wanted).then(|| format!("{id} {fault} what was stored"))
        })
    }
}

fn plain<T>(outcome: pool_jdbc_like::Result<T>) -> Result<(), BoxError> {
    Ok(outcome.map(drop)?)
}
