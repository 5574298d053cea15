//! `execute_many` gives each set its own values.

use pool_jdbc_like::Value;

use crate::client::Db;
use crate::values::parse;

/// A new value for `s`, the sets for it, and what the three rows then hold.
const SAMPLES: [(&str, [&str; 3], &str); 7] = [
    (
        "COALESCE(?, s)",
        ["'ann'", "'bob'", "'cy'"],
        "'ann'; 'bob'; 'cy'",
    ),
    (
        "IF(? IS NULL, s, ?)",
        ["NULL | NULL", "'bob' | 'bob'", "NULL | NULL"],
        "'old'; 'bob'; 'old'",
    ),
    (
        "CASE WHEN ? IS NULL THEN 'no' ELSE 'yes' END",
        ["1", "NULL", "3"],
        "'yes'; 'no'; 'yes'",
    ),
    ("? > 1.5", ["1", "2", "1"], "'0'; '1'; '0'"),
    (
        "hour(CONVERT_TZ(?, ?, '+00:00'))",
        [
            "'2024-01-01 12:00:00' | '+01:00'",
            "'2024-01-01 12:00:00' | '+02:00'",
            "'2024-01-01 12:00:00' | '+03:00'",
        ],
        "'11'; '10'; '9'",
    ),
    (
        "month(STR_TO_DATE(?, ?))",
        [
            "'1/2/2024' | '%d/%m/%Y'",
            "'1/2/2024' | '%m/%d/%Y'",
            "'2024-3-1' | '%Y-%m-%d'",
        ],
        "'2'; '1'; '3'",
    ),
    ("?", ["1.5", "2.125", "3."], "'1.5'; '2.125'; '3'"),
];

const STATEMENTS: [&str; 3] = [
    "INSERT INTO usr (id) VALUES (?) ON DUPLICATE KEY UPDATE s = $new",
    "UPDATE usr SET s = $new WHERE id = ?",
    "REPLACE INTO usr (id, s) VALUES (?, $new)",
];

crate::on!(mysql: no_set_takes_the_values_or_the_scale_of_another);
fn no_set_takes_the_values_or_the_scale_of_another(db: &Db) {
    let (mut conn, mut wrong) = (db.connect(), Vec::new());
    for charset in ["utf8mb3", "latin1", "utf8mb4"] {
        let columns = "id INT PRIMARY KEY, s VARCHAR(30) DEFAULT 'old'";
        conn.run(&format!(
            "DROP TABLE IF EXISTS usr; CREATE TABLE usr ({columns}) CHARSET {charset}"
        ));
        for (new, sets, right) in SAMPLES {
            for statement in STATEMENTS {
                conn.run("DELETE FROM usr; INSERT INTO usr (id) VALUES (1), (2), (3)");
                let (sql, mut sets) = (statement.replace("$new", new), sets.map(parse));
                // The key comes first, except in an `UPDATE`.
                for (set, id) in sets.iter_mut().zip(1..) {
                    let at = if sql.starts_with("UPDATE") {
                        set.len()
                    } else {
                        0
                    };
                    set.insert(at, Value::Int(id));
                }
                conn.execute_many(&sql, &sets).expect(&sql);
                let stored = conn.read("SELECT s FROM usr ORDER BY id");
                if stored != right {
                    wrong.push(format!("{charset}: {sql} stored {stored}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
