//! `execute_many` leaves what a loop of `execute` in a transaction leaves.

use fastrand::Rng;
use pool_jdbc_like::{Result, Value};

use crate::client::{Conn, Db, End, within};
use crate::expressions::Generator;
use crate::property::{Choose, Verdict, agree, check, tell};
use crate::values::with_literals;

const STATEMENTS: &str = "
    spm INSERT INTO t (id, COLUMN) VALUES (#k, #v)
    spm INSERT INTO t (id, COLUMN, needed) VALUES (#k, #v, NULLIF(#i, 0))
    spm INSERT INTO t (id, COLUMN) SELECT #k, #v
    sp- INSERT INTO t (id, COLUMN) VALUES (#k, #v) ON CONFLICT DO NOTHING
    sp- INSERT INTO t (id) VALUES (#k) ON CONFLICT (id) DO UPDATE SET COLUMN = #=
    s-- INSERT OR IGNORE INTO t (id, COLUMN) VALUES (#k, #v)
    --m INSERT IGNORE INTO t (id, COLUMN) VALUES (#k, #v)
    s-m REPLACE INTO t (id, COLUMN) VALUES (#k, #v)
    --m INSERT INTO t (id) VALUES (#k) ON DUPLICATE KEY UPDATE COLUMN = #=
    --m INSERT INTO t (id) VALUES (#k) ON DUPLICATE KEY UPDATE COLUMN = COALESCE(#v, COLUMN)
    --m INSERT INTO t (id, COLUMN) VALUES (#k, #v) ON DUPLICATE KEY UPDATE COLUMN = VALUES(COLUMN)
    spm UPDATE t SET COLUMN = #= WHERE id = #k
    spm UPDATE t SET needed = needed + 1 WHERE #c
    spm DELETE FROM t WHERE id = #k AND #c";

/// Each notes in `audit` what it saw, so that the order and the number of statements show.
const TRIGGERS: &str = "
    s-m CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW BEGIN NOTE (NEW.serial); END
    s-m CREATE TRIGGER noted AFTER UPDATE ON t FOR EACH ROW BEGIN NOTE (NEW.id); END
    s-m CREATE TRIGGER noted BEFORE INSERT ON t FOR EACH ROW BEGIN NOTE ((SELECT max(id) FROM t)); END
    -p- CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON t EXECUTE FUNCTION note()
    -p- CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()";

const NOTE_FUNCTION: &str = "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO audit (seen) SELECT count(*) FROM t; RETURN NULL; END'";

crate::on!(sqlite, postgres, pgbouncer, mysql: many_sets_leave_what_a_loop_leaves);
fn many_sets_leave_what_a_loop_leaves(db: &Db) {
    let (generator, source) = (Generator::new(db), db.open());
    let serial = db.pick(
        "serial INTEGER PRIMARY KEY AUTOINCREMENT",
        "serial SERIAL",
        "serial INT AUTO_INCREMENT PRIMARY KEY",
    );
    let audit = format!("CREATE TABLE audit ({serial}, seen INT)");
    source.borrow().run(&audit);
    source.borrow().run(db.pick("", NOTE_FUNCTION, ""));

    check(db, 30, |rng| {
        let (options, settings) = variations(db, rng);
        let serial = rng.pick(&[serial, "serial INT"]);
        let more = format!(", {serial}, needed INT NOT NULL DEFAULT 0");
        let reset = generator.create_table(&more, &options) + "; DELETE FROM audit; " + &settings;
        let (template, depth) = (rng.pick(&db.lines(STATEMENTS)), rng.u32(..2));
        let statement = generator.statement(rng, template, depth);
        let (sql, conn) = (&statement.sql, &mut *source.borrow());

        // One bad set fails them all, so most cases keep only values that work alone.
        conn.run(&reset);
        let mut kinds = Vec::from_iter((0..6).map(|_| generator.values(rng, &statement)));
        let key = statement.sorts.iter().position(|&sort| sort == "k");
        let keyed = |mut set: Vec<Value<'static>>, id| {
            key.inspect(|&at| set[at] = Value::Int(id));
            set
        };
        if !rng.one_in(5) {
            kinds.retain(|set| {
                let sets = [keyed(set.clone(), 9), keyed(set.clone(), 1)];
                let sets = &sets[..if must_be_new(sql) { 1 } else { 2 }];
                within(conn, Some(End::Rollback), |conn| run_each(conn, sql, sets)).is_ok()
            });
        }
        if kinds.is_empty() {
            return Verdict::Inconclusive;
        }
        let count = rng.pick(&[1, 2, 2, 3, 3, 5, 5, 8, 63, 64, 65, 200]);
        let are_new = must_be_new(sql) && !rng.one_in(8);
        let sets = Vec::from_iter((4..4 + count).map(|next| {
            let id = if are_new { next } else { rng.i64(1..next) };
            keyed(rng.pick(&kinds), id)
        }));

        conn.run(&reset);
        let looped = within(conn, Some(End::Commit), |conn| run_each(conn, sql, &sets));
        let right = contents(conn);
        conn.run(&reset);
        let end = rng.bool().then_some(End::Commit);
        let many = within(conn, end, |conn| conn.execute_many(sql, &sets));
        let left = contents(conn);

        // A value may be refused before an earlier set has reached the server and failed there.
        let is_refusal = many.as_ref().is_err_and(|it| it.sql_state().is_none());
        let are_alike = agree(&many, &looped) || is_refusal && looped.is_err();
        if are_alike && left == right {
            return looped.map_or(Verdict::Inconclusive, |_| Verdict::Equal);
        }
        let sets = sets.iter().map(|set| with_literals(db, sql, set));
        let rows = left.split("; ").zip(right.split("; "));
        let (left, right) = { rows }.find(|(a, b)| a != b).unwrap_or_default();
        Verdict::Unequal(format!(
            "{options} {settings}\n{sql}, ended by {end:?}, as in\n  {}\n\
             many: {}, leaving {left}\nloop: {}, leaving {right}",
            Vec::from_iter(sets).join("\n  "),
            tell(&many),
            tell(&looped),
        ))
    });
}

/// The table's options, and a script that sets the session's mode and may add a trigger.
fn variations(db: &Db, rng: &mut Rng) -> (String, String) {
    let charset = rng.pick(&["utf8mb4", "utf8mb4", "utf8mb3", "latin1"]);
    let mode = rng.pick(&["", "SET sql_mode = ''; ", "SET sql_mode = 'TRADITIONAL'; "]);
    let mut script = db.pick("", "", mode).to_owned();
    if rng.one_in(3) {
        let trigger = rng.pick(&db.lines(TRIGGERS));
        script += &trigger.replace("NOTE", "INSERT INTO audit (seen) VALUES");
    }
    let options = format!("CHARSET {charset}");
    (db.pick("", "", &options).to_owned(), script)
}

fn must_be_new(sql: &str) -> bool {
    sql.starts_with("INSERT INTO") && !sql.contains(" ON ")
}

fn run_each(conn: &mut dyn Conn, sql: &str, sets: &[Vec<Value<'_>>]) -> Result<u64> {
    sets.iter().map(|set| conn.execute(sql, set)).sum()
}

fn contents(conn: &mut dyn Conn) -> String {
    let audit = conn.read("SELECT seen FROM audit ORDER BY serial");
    conn.read("SELECT * FROM t ORDER BY id") + "; audit; " + &audit + "; end"
}
