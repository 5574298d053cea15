use super::Database::{self, Mysql, Postgres, Sqlite};
use super::{MAX_MERGED, merge};

const ALL: &[Database] = &[Sqlite, Postgres, Mysql];

#[track_caller]
fn check(dialects: &[Database], cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for &database in dialects {
        for (sql, expected) in cases {
            let merged = merge(sql, database);
            if merged != *expected {
                wrong.push(format!("{database:?}: {sql}  gave  {merged}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[rustfmt::skip]
fn literals_become_placeholders() {
    check(ALL, &[
        ("SELECT 1, 2.5, .5, 1e-3, 0x1F, 0X1F, 0b101, 1_000, x'AB'", "SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?"),
        ("SELECT 'it''s', '', 'é', '--', '/*'", "SELECT ?, ?, ?, ?, ?"),
        ("SELECT -1, a - 1, (+2) WHERE b = -3 AND c=-4", "SELECT ?, a - ?, (?) WHERE b = ? AND c=?"),
        ("UPDATE t2 SET a = NULL, b = true WHERE c IS NOT NULL", "UPDATE t2 SET a = ?, b = ? WHERE c IS NOT NULL"),
        ("SELECT t.a, count(*) FROM t WHERE a <= ? AND b=?", "SELECT t.a, count(*) FROM t WHERE a <= ? AND b=?"),
        ("SELECT a HAVING -1 < a AND a LIKE -1", "SELECT a HAVING ? < a AND a LIKE ?"),
        ("", ""),
    ]);
    check(&[Postgres], &[
        (r"SELECT $$a$$, $x$ $$ $x$, E'a\'b', U&'a', $1::int, 'C:\'", "SELECT ?, ?, ?, ?, ?::int, ?"),
        (r#"SELECT "a b" FROM t WHERE j ->> 'k' = $1"#, r#"SELECT "a b" FROM t WHERE j ->> ? = ?"#),
    ]);
    check(&[Mysql], &[
        (r#"SELECT "a", `b`, 'O\'Brien', 'D\'Arcy', "\"", @v"#, "SELECT ?, `b`, ?, ?, ?, @v"),
        ("SELECT _utf8mb4'a', b'01'", "SELECT _utf8mb4?, ?"),
    ]);
    check(&[Sqlite], &[
        ("SELECT a|-1 WHERE a = ANY(ARRAY['x']) OR a IN [7, 8]", "SELECT a|? WHERE a = ANY(ARRAY?) OR a IN ?"),
        (r#"SELECT "t"."a", [b] FROM "t" WHERE c = "text" AND d = ?1"#, r#"SELECT "t"."a", [b] FROM "t" WHERE c = ? AND d = ?"#),
        (r"SELECT 'C:\', 'D:\'", "SELECT ?, ?"),
    ]);
}

#[test]
#[rustfmt::skip]
fn comments_and_layout_go() {
    check(ALL, &[("/* it's */ SELECT\r\n\ta , b -- 7\nFROM t ; ", "SELECT a, b FROM t")]);
    check(&[Postgres], &[("SELECT /* a /* b */ c */ 1", "SELECT ?")]);
    check(&[Mysql], &[("SELECT 1 # it's\n, /*!50000 'a' */ 2", "SELECT ?, ? ?")]);
}

#[test]
#[rustfmt::skip]
fn a_list_of_any_length_is_one_item() {
    check(ALL, &[
        ("a IN (1)", "a IN (?)"),
        ("a in ( -1,'b', NULL, ? ) AND b", "a in (?) AND b"),
        ("a IN (?,?,?)", "a IN (?)"),
        ("(a, b) IN ((1, 2), (3, 4))", "(a, b) IN ((?, ?))"),
        ("1 IN (a, b)", "? IN (a, b)"),
        ("a IN (SELECT 1, b FROM t WHERE c IN (1, 2))", "a IN (SELECT ?, b FROM t WHERE c IN (?))"),
        ("INSERT INTO t (a, b) VALUES (1, 'a'), (f(2), DEFAULT),(3, NULL)", "INSERT INTO t (a, b) VALUES (?, ?)"),
        ("INSERT INTO t VALUES (1), (2) RETURNING a, (b)", "INSERT INTO t VALUES (?) RETURNING a, (b)"),
        ("SELECT * FROM (VALUES (1), (2)) v, (SELECT 1) w", "SELECT * FROM (VALUES (?)) v, (SELECT ?) w"),
    ]);
    check(&[Postgres], &[("a = ANY(ARRAY['a'::uuid, $2]) OR b IN ($3, $4)", "a = ANY(ARRAY[?::uuid]) OR b IN (?)")]);
    check(&[Mysql], &[
        ("INSERT t VALUES ROW(1), ROW(2)", "INSERT t VALUES ROW(?)"),
        ("INSERT t VALUE (1), (2) ON DUPLICATE KEY UPDATE a = VALUES(a), b = 1", "INSERT t VALUE (?) ON DUPLICATE KEY UPDATE a = VALUES(a), b = ?"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_is_malformed_or_ambiguous_ends_early() {
    check(ALL, &[
        ("SELECT a, 'secret", "SELECT a, ..."),
        ("SELECT 'O'Secret', 'D'Secret'", "SELECT ? ..."),
        ("SELECT 'the dogs' secret'", "SELECT ? ..."),
        ("\"secret", "..."),
    ]);
    check(&[Mysql, Postgres], &[("SELECT a /* secret", "SELECT a ...")]);
    check(&[Sqlite], &[("SELECT a /* a comment may end with the text", "SELECT a")]);
    check(&[Postgres], &[("SELECT $x$ secret", "SELECT ...")]);
    check(&[Mysql, Postgres], &[(r"SELECT 'a\', ' secret -- '", "SELECT ? ...")]);
}

#[test]
#[rustfmt::skip]
fn rare_spellings_show_nothing() {
    check(ALL, &[
        ("SELECT N'a', U&'a', x'AB'AND b, 1.e+5, t.1a", "SELECT ?, ?, ? b, ?, t.?"),
        ("SELECT 1$$ secret $$", "SELECT ..."),
        ("SELECT a\0 secret", "SELECT a ..."),
        ("SELECT \u{a0}123", "SELECT ..."),
        ("SELECT a FROM `b\nc`", "SELECT a FROM `b c`"),
    ]);
    check(&[Sqlite, Mysql], &[("SELECT $$ secret $$", "SELECT ...")]);
    check(&[Postgres], &[("SELECT j #- $1, r -|- $2, j?$3", "SELECT j #- ?, r -|- ?, j??")]);
    check(&[Mysql], &[
        ("SELECT/*!99999 secret */a /*M! secret */", "SELECT ? a ?"),
        ("SELECT a /*! '*/ secret' */", "SELECT a ..."),
        (r"SELECT 'a\', $a$b, ' secret -- '", "SELECT ? ..."),
    ]);
}

#[test]
fn long_statements_merge_within_the_limit() {
    let rows = |count| format!("INSERT INTO t VALUES {}(0, 0)", "(1, 23), ".repeat(count));
    for &database in ALL {
        for count in [2_000, 100_000] {
            let merged = merge(&rows(count), database);
            assert_eq!(merged, "INSERT INTO t VALUES (?, ?) ...");
        }
        for piece in ["é, ", "(", "a IN (", "'", "/*", "- "] {
            assert!(merge(&piece.repeat(100_000), database).len() <= MAX_MERGED);
        }
    }
}

/// Each string is well formed under one way of reading backslashes, and full of what ends strings
/// and starts comments under another.
#[test]
fn no_string_or_comment_shows_whatever_it_holds() {
    const PARTS: &[&str] = &[
        "secret", " secret ", "'", "\"", "\\", "`", "-- ", "/*", "#", "$$", "\n", ", ", ")", "é",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let database = ALL[random.usize(..ALL.len())];
        let uses_backslashes = database != Sqlite && random.bool();
        let mut sql = String::from("SELECT a");
        for _ in 0..random.usize(1..4) {
            let parts = (0..random.usize(..5)).map(|_| PARTS[random.usize(..PARTS.len())]);
            let text: String = parts.collect();
            let escaped = text.replace('\\', r"\\").replace('\'', r"\'");
            sql += &match (random.u8(..8), database) {
                (0, _) => format!(" -- {}\n", text.replace('\n', " ")),
                (1, Postgres) => format!(" /* /* {} */ secret */", text.replace("/*", "")),
                (1, _) => format!(" /* {} */", text.replace("/*", "/* ")),
                (2, Postgres) => format!(", $q${text}$q$"),
                (3, Postgres) => format!(", E'{escaped}'"),
                (2, _) if uses_backslashes => format!(", \"{}\"", escaped.replace('"', "\\\"")),
                (2, _) => format!(", \"{}\"", text.replace('"', "\"\"")),
                _ if uses_backslashes => format!(", '{escaped}'"),
                _ => format!(", '{}'", text.replace('\'', "''")),
            };
        }
        let merged = merge(&sql, database);
        assert!(
            !merged.contains("sec"),
            "{database:?}: {sql}  gave  {merged}"
        );
    }
}
