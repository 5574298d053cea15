//! Generates statements about the table `t`, and values for their placeholders.
//!
//! Each expression has a sort, so that most make sense: `n` is a number, `t` text, `c` a condition,
//! `d` a date or a timestamp, `h` a time of day, `b` bytes, `u` a UUID and `j` JSON.

use fastrand::Rng;
use pool_jdbc_like::Value;

use crate::client::Db;
use crate::property::Choose;
use crate::values::{literal, parse};

/// The common sorts come more than once.
const SORTS: [&str; 13] = [
    "n", "n", "n", "n", "t", "t", "c", "d", "d", "h", "b", "u", "j",
];

/// The first two of each sort are also in the table. `i` is a small integer, and `k` a row's key.
const VALUES: &str = r#"
    spm n 2 | 10 | 0 | 1 | -1 | 7 | 9 | 100 | 900 | 1000 | 32768 | 16777217 | 2147483648
    spm n 9007199254740993 | 9223372036854775807 | -9223372036854775808
    -pm n 18446744073709551615 | 100000000000000000000
    spm n 2e0 | 1.5e0 | -2.5e0 | 1e-1 | 4.35e0 | 1.6777217e7 | 1e20
    spm n 2.0 | 9.00 | 10.00 | 50. | 4.35 | 1.5 | -2.5 | 0.125 | 12345678901234567.891
    spm t 'abc' | '10' | '' | 'ABC' | 'abc ' | '9' | '01234' | '1.50' | 'é😀' | 'it's' | '\x41'
    spm t 'a%' | '2024-01-01' | '2024-01-01 10:30:00'
    spm c true | false
    spm d date'2024-01-01' | timestamp'2024-02-29 10:30:00' | date'1999-12-31' | date'9999-12-31'
    spm d timestamp'2024-01-01 00:00:00' | timestamp'2023-12-31 23:59:59.999999'
    spm d utc'2024-01-01 00:00:00' | utc'2024-02-29 23:30:00.500001'
    spm h time'10:30:00' | time'00:00:00' | time'09:00:00.250001' | time'23:59:59.999999'
    spm b x'616263' | x'00ff' | x'' | x'414243' | x'3130' | x'c3a9'
    spm u uuid'0a0b0c0d-0000-4000-8000-00000000000f' | uuid'ffffffff-ffff-ffff-ffff-ffffffffffff'
    spm j json'{"a": 1}' | json'[10, 20]' | json'{"b":1,  "a":[2]}' | json'"abc"' | json'null'
    spm i 0 | 1 | 2 | 3
    spm k 1 | 2 | 3"#;

const COLUMNS: &str = "
    spm n i INTEGER
    -pm n small SMALLINT
    spm n big BIGINT
    --m n huge BIGINT UNSIGNED
    spm n exact DECIMAL(30, 6)
    -pm n single FLOAT(24)
    spm n wide DOUBLE PRECISION
    spm t s VARCHAR(200)
    -pm t padded CHAR(20)
    spm c flag BOOLEAN
    spm d day DATE
    sp- d at TIMESTAMP
    --m d at DATETIME(6)
    -p- d moment TIMESTAMPTZ
    --m d moment TIMESTAMP(6) NULL
    spm h clock TIME(6)
    s-m b bin BLOB
    -p- b bin BYTEA
    sp- u uid UUID
    --m u uid CHAR(36)
    spm j doc JSON
    -p- j tree JSONB";

/// `#n` stands for a number, and so on. `#*` is of any sort, and all of a rule's `#=` are of one. A
/// rule of the sort `=` gives that one.
const RULES: &str = "
    spm = CASE WHEN #c THEN #= ELSE #= END
    spm = COALESCE(#=, #=)
    spm = NULLIF(#=, #=)
    -pm = GREATEST(#=, #=)
    -pm = LEAST(#=, #=, #=)
    s-- = max(#=, #=)
    spm = (SELECT #=)
    spm n (#n + #n)
    spm n (#n - #n)
    spm n (#n * #n)
    spm n (#n / #n)
    spm n (7 / #n)
    spm n (#n % #i)
    spm n abs(#n)
    spm n round(#n)
    spm n round(#n, #i)
    -pm n floor(#n * #n)
    spm n length(#t)
    spm n length(#b)
    -pm n extract(day FROM #d)
    spm c (#= = #=)
    spm c (#= < #=)
    spm c (#= >= #=)
    spm c (#n > 1.5)
    spm c (#= IN (#=, #=))
    spm c (#= BETWEEN #= AND #=)
    spm c (#* IS NULL)
    spm c (#c OR NOT #c)
    spm c (#t LIKE concat('%', #t, '%'))
    -p- c (#j @> #j)
    spm t concat(#*, '/', #*)
    sp- t (#t || #*)
    sp- t CAST(#* AS TEXT)
    --m t CAST(#* AS CHAR)
    spm t upper(#t)
    spm t substr(#t, #i, #i)
    -pm t substring('abcdef' FROM #i FOR #i)
    sp- t (#j ->> #i)
    sp- t (#j ->> 'a')
    --m t json_unquote(json_extract(#j, '$.a'))
    -p- d (#d + #i)
    -pm d (#d - INTERVAL '1' DAY)
    --m d (#d + INTERVAL #i HOUR)
    --m d CONVERT_TZ(#d, '+00:00', '+09:00')
    -pm d CAST(#d AS DATE)
    s-- d datetime(#d, '-1 day')
    -p- j jsonb_build_object('a', #*)
    s-m j json_object('a', #*)
    -p- j (#j -> #i)
    spm b substr(#b, #i)";

pub struct Statement {
    pub sql: String,
    /// The sort of each placeholder.
    pub sorts: Vec<&'static str>,
}

pub struct Generator<'a> {
    db: &'a Db,
    values: Vec<(&'static str, Vec<Value<'static>>)>,
    columns: Vec<(&'static str, &'static str)>,
    rules: Vec<(&'static str, &'static str)>,
}

impl<'a> Generator<'a> {
    pub fn new(db: &'a Db) -> Self {
        let sorted = |table| db.lines(table).into_iter().map(|it| (&it[..1], &it[2..]));
        Self {
            db,
            values: Vec::from_iter(sorted(VALUES).map(|(sort, list)| (sort, parse(list)))),
            columns: sorted(COLUMNS).collect(),
            rules: sorted(RULES).collect(),
        }
    }

    /// Makes `t` anew, with some more columns and the table's options.
    pub fn create_table(&self, more: &str, options: &str) -> String {
        let columns = Vec::from_iter(self.columns.iter().map(|it| it.1)).join(", ");
        let create = format!("CREATE TABLE t (id INT NOT NULL UNIQUE, {columns}{more}) {options}");
        format!("DROP TABLE IF EXISTS t; {create}; {}", self.refill_table())
    }

    /// Leaves two rows of values, and one of NULLs.
    pub fn refill_table(&self) -> String {
        let row = |at: usize| {
            let cells = self.columns.iter().map(|it| self.values_of(it.0)[at]);
            Vec::from_iter(cells.map(|value| literal(self.db, value))).join(", ")
        };
        let names = Vec::from_iter(self.columns.iter().map(|it| name(it.1))).join(", ");
        let (first, second) = (row(0), row(1));
        format!(
            "DELETE FROM t; INSERT INTO t (id, {names}) VALUES (1, {first}), (2, {second});
             INSERT INTO t (id) VALUES (3)"
        )
    }

    /// Fills in a template. There `COLUMN` is a column's name, `#=` is mostly of that column's sort,
    /// `#v` is the same without any column in it, and `#p` is only a placeholder.
    pub fn statement(&self, rng: &mut Rng, template: &str, depth: u32) -> Statement {
        let (mut sort, mut column) = rng.pick(&self.columns);
        match rng.u32(..8) {
            // Text takes a value of any sort, and keeps its scale and its form.
            0 | 1 => (sort, column) = (rng.pick(&SORTS), "s"),
            2 => sort = rng.pick(&SORTS),
            _ => {}
        }
        let (mut sorts, template) = (Vec::new(), template.replace("COLUMN", name(column)));
        let sql = self.expand(rng, &template, sort, depth, true, &mut sorts);
        Statement { sql, sorts }
    }

    /// A value for each placeholder. A few are NULL, or of another sort than expected.
    pub fn values(&self, rng: &mut Rng, statement: &Statement) -> Vec<Value<'static>> {
        let value = |&sort| match (sort, rng.u32(..16)) {
            ("i" | "k", _) | (_, 3..) => rng.pick(&self.values_of(sort)).clone(),
            (_, 0) => {
                let other = rng.pick(&SORTS);
                rng.pick(&self.values_of(other)).clone()
            }
            _ => Value::Null,
        };
        statement.sorts.iter().map(value).collect()
    }

    fn values_of(&self, sort: &str) -> Vec<&Value<'static>> {
        let lists = self.values.iter().filter(|it| it.0 == sort);
        lists.flat_map(|it| &it.1).collect()
    }

    fn expand(
        &self,
        rng: &mut Rng,
        template: &str,
        same: &'static str,
        depth: u32,
        has_columns: bool,
        sorts: &mut Vec<&'static str>,
    ) -> String {
        let mut pieces = template.split('#');
        let mut sql = pieces.next().unwrap_or_default().to_owned();
        for (hole, rest) in pieces.map(|piece| piece.split_at(1)) {
            let has_columns = has_columns && !["v", "p"].contains(&hole);
            let depth = if hole == "p" { 0 } else { depth };
            let sort = match hole {
                "=" | "v" | "p" => same,
                "*" => rng.pick(&SORTS),
                _ => self.values.iter().find(|it| it.0 == hole).expect(hole).0,
            };
            let columns = Vec::from_iter(self.columns.iter().filter(|it| it.0 == sort));
            if depth > 0 && !columns.is_empty() && !rng.one_in(3) {
                let fitting = self.rules.iter().filter(|it| [sort, "="].contains(&it.0));
                let &(gives, rule) = rng.pick(&Vec::from_iter(fitting));
                let same = if gives == "=" { sort } else { rng.pick(&SORTS) };
                sql += &self.expand(rng, rule, same, depth - 1, has_columns, sorts);
            } else if has_columns && !columns.is_empty() && rng.one_in(4) {
                sql += &format!("t.{}", name(rng.pick(&columns).1));
            } else {
                sorts.push(sort);
                sql += "?";
            }
            sql += rest;
        }
        sql
    }
}

fn name(column: &str) -> &str {
    column.split_once(' ').map_or(column, |(name, _)| name)
}
