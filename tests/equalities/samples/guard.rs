//! Once its transaction has ended, a guard lets nothing commit by itself and claims nothing false.

use crate::client::{Db, End};
use crate::guard::CREATE;

const ENDINGS: &str = "
    spm SELECT 1; COMMIT
    --m LOCK TABLES t WRITE
    --m CALL commits()
    --m CALL truncates()
    --m /*!50001 CREATE VIEW v AS SELECT 1 */";

/// Inserts 1, runs the script, inserts 2 and ends the guard. Gives whether that end was `Ok`, and
/// what was stored.
fn interrupt(db: &Db, script: &str, end: End) -> (bool, String) {
    db.connect().run("DELETE FROM t WHERE id > 0");
    let ended = db.connect().guard(&mut |conn| {
        conn.run("INSERT INTO t VALUES (1)");
        conn.script(script).ok();
        conn.execute("INSERT INTO t VALUES (2)", &[]).ok();
        end
    });
    let stored = db
        .connect()
        .read("SELECT id FROM t WHERE id > 0 ORDER BY id");
    (ended.is_ok(), stored)
}

fn create(db: &Db) {
    let mut conn = db.connect();
    db.lines(CREATE).iter().for_each(|sql| conn.run(sql));
}

crate::on!(mysql: a_handlers_rollback_fails_the_commit);
fn a_handlers_rollback_fails_the_commit(db: &Db) {
    create(db);
    let outcome = interrupt(db, "CALL handles()", End::Commit);
    assert_eq!(outcome, (false, String::new()));
}

crate::on!(sqlite, postgres, pgbouncer, mysql: a_rollback_fails_if_earlier_work_was_committed);
fn a_rollback_fails_if_earlier_work_was_committed(db: &Db) {
    create(db);
    for script in db.lines(ENDINGS) {
        let (is_ok, stored) = interrupt(db, script, End::Rollback);
        // Nothing is stored if the script was refused.
        let is_right = matches!((is_ok, &*stored), (false, "1") | (_, ""));
        assert!(is_right, "{script}: Ok is {is_ok}, with {stored} stored");
    }
}
