//! Every type comes back as it went in. The random values are seeded.

use std::fmt::Debug;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use fastrand::Rng;
use pool_jdbc_like::{FromValue, Json, ToValue};
use rust_decimal::Decimal;
use serde_json::json;
use uuid::Uuid;

use super::harness::*;

cases!(
    booleans_and_integers_round_trip,
    floats_round_trip,
    text_and_bytes_round_trip,
    decimals_round_trip,
    dates_and_times_round_trip,
    uuids_and_json_round_trip,
    dates_mean_the_same_to_the_database,
    an_integer_fits_any_column_that_can_hold_it,
    a_lossy_read_names_the_column_and_both_types,
);

const SAMPLES: usize = 150;

/// Stores the edge cases, random values and NULL, singly and in bulk, and reads them back.
#[track_caller]
fn round_trip<T>(conn: &mut Connection, column: &str, edges: &[T], random: impl Fn(&mut Rng) -> T)
where
    T: ToValue + for<'a> FromValue<'a> + Clone + Debug + PartialEq + Send + Sync,
{
    let rng = &mut Rng::with_seed(6);
    let values = edges.iter().cloned().chain((0..SAMPLES).map(|_| random(rng)));
    let values: Vec<_> = values.map(Some).chain([None]).collect();
    let create = format!("DROP TABLE IF EXISTS v; CREATE TABLE v (id INT, x {column})");
    conn.execute_batch(&create).done();

    // A statement of its own: one that was cached for another table may fail a transaction once.
    let insert = &format!("INSERT INTO v VALUES (?, ?) -- {column}");
    let mut transaction = conn.transaction().done();
    let sets: Vec<_> = values.iter().enumerate().collect();
    for set in &sets {
        transaction.execute(insert, set).done();
    }
    transaction.execute_many(insert, sets).done();
    transaction.commit().done();

    let rows = conn.query("SELECT id, x FROM v", ()).done();
    assert_eq!(rows.len(), 2 * values.len());
    for row in &rows {
        let (id, value): (usize, Option<T>) = row.try_into().unwrap();
        assert_eq!(value, values[id], "in a column of {column}");
    }
}

fn booleans_and_integers_round_trip(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    round_trip(conn, "BOOLEAN", &[], Rng::bool);
    round_trip(conn, "SMALLINT", &[i8::MIN, i8::MAX], |rng| rng.i8(..));
    round_trip(conn, "SMALLINT", &[i16::MIN, i16::MAX], |rng| rng.i16(..));
    round_trip(conn, "INT", &[i32::MIN, i32::MAX], |rng| rng.i32(..));
    round_trip(conn, "BIGINT", &[i64::MIN, i64::MAX], |rng| rng.i64(..));
    round_trip(conn, "BIGINT", &[0, u32::MAX], |rng| rng.u32(..));
    let column = fixture.pick("BIGINT", "NUMERIC(20)", "BIGINT UNSIGNED");
    let most = fixture.pick(i64::MAX as u64, u64::MAX, u64::MAX);
    round_trip(conn, column, &[0, most], |rng| rng.u64(..=most));
}

fn floats_round_trip(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let mut edges = vec![0.0, 0.1, 1e15, f64::MIN, f64::MAX, f64::MIN_POSITIVE];
    edges.extend((fixture.kind != Kind::Mysql).then_some(f64::NEG_INFINITY));
    let any = |rng: &mut Rng| f64::from_bits(rng.u64(..f64::MAX.to_bits())) * f64::from(rng.i8(-1..2));
    round_trip(conn, "DOUBLE PRECISION", &edges, any);
    let any = |rng: &mut Rng| f32::from_bits(rng.u32(1 << 23..f32::MAX.to_bits()));
    round_trip(conn, fixture.pick("REAL", "REAL", "FLOAT"), &[0.1, -1.0], any);

    let nan = conn.execute("INSERT INTO v VALUES (-1, ?)", [f64::NAN]);
    if fixture.pick(false, true, false) {
        nan.done();
        let row = conn.query_one("SELECT x FROM v WHERE id = -1", ()).done();
        assert!(row.get::<f32>(0).unwrap().is_nan());
    } else {
        nan.fails(ErrorKind::Conversion);
    }
}

fn text_and_bytes_round_trip(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let edges = ["", " ", "\\x00", "NULL", "007", &"é".repeat(100_000)].map(String::from);
    let any = |rng: &mut Rng| (0..rng.usize(..40)).map(|_| rng.char('\u{1}'..)).collect();
    round_trip(conn, fixture.pick("TEXT", "TEXT", "LONGTEXT"), &edges, any);
    let edges = [vec![], vec![0], b"\\x00".to_vec(), vec![0xff; 600_000]];
    let any = |rng: &mut Rng| (0..rng.usize(..80)).map(|_| rng.u8(..)).collect();
    round_trip(conn, fixture.pick("BLOB", "BYTEA", "LONGBLOB"), &edges, any);
}

fn decimals_round_trip(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let edges = [Decimal::ZERO, Decimal::MAX, Decimal::MIN, Decimal::new(1, 28), 10_000.into()];
    let any = |rng: &mut Rng| {
        let digits = rng.i128(-(1 << 95)..1 << 95) >> rng.u32(..95);
        Decimal::from_i128_with_scale(digits, rng.u32(..=28))
    };
    round_trip(conn, fixture.pick("TEXT", "NUMERIC", "DECIMAL(65, 30)"), &edges, any);
    let price = |rng: &mut Rng| Decimal::new(rng.i64(-999_999_999..999_999_999), 2);
    round_trip(conn, "DECIMAL(12, 2)", &[Decimal::new(100, 2)], price);
}

fn dates_and_times_round_trip(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let years = fixture.pick(-4000..9999, -4000..9999, 1000..9999);
    let instant = |rng: &mut Rng| {
        let day = NaiveDate::from_yo_opt(rng.i32(years.clone()), rng.u32(1..=365)).unwrap();
        let micros = chrono::TimeDelta::microseconds(rng.i64(0..86_400_000_000));
        (day.and_time(NaiveTime::MIN) + micros).and_utc()
    };
    let days = ["1900-02-28", "1900-03-01", "1999-12-31", "2000-02-29", "2400-02-29", "9999-12-31"];
    let days = days.map(|day| day.parse::<NaiveDate>().unwrap());
    let (time, local) = (fixture.pick("TIME", "TIME", "TIME(6)"), "DATETIME(6)");
    let zoned = fixture.pick(local, "TIMESTAMPTZ", local);
    let local = fixture.pick(local, "TIMESTAMP", local);

    round_trip(conn, "DATE", &days, |rng| instant(rng).date_naive());
    round_trip(conn, time, &[NaiveTime::MIN], |rng| instant(rng).time());
    let midnights = days.map(NaiveDateTime::from);
    round_trip(conn, local, &midnights, |rng| instant(rng).naive_utc());
    round_trip(conn, zoned, &[DateTime::UNIX_EPOCH], instant);

    let instant = |rng: &mut Rng| {
        let nanos = i128::from(instant(rng).timestamp_micros()) * 1000;
        time::OffsetDateTime::from_unix_timestamp_nanos(nanos).unwrap()
    };
    round_trip(conn, "DATE", &[], |rng| instant(rng).date());
    round_trip(conn, time, &[], |rng| instant(rng).time());
    round_trip(conn, local, &[], |rng| instant(rng).date().midnight());
    let east = time::UtcOffset::from_hms(5, 30, 0).unwrap();
    round_trip(conn, zoned, &[], |rng| instant(rng).to_offset(east));
}

fn uuids_and_json_round_trip(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let column = fixture.pick("UUID", "UUID", "CHAR(36)");
    round_trip(conn, column, &[Uuid::nil(), Uuid::max()], |rng| Uuid::from_u128(rng.u128(..)));
    let column = fixture.pick("JSON", "JSONB", "JSON");
    let edges = [json!(null), json!(1), json!(0.5), json!("1"), json!([]), json!(true)];
    let any = |rng: &mut Rng| json!({ "n": rng.i64(..), "s": [rng.char('\u{1}'..), "\"\\"] });
    round_trip(conn, column, &edges, any);
    round_trip(conn, "JSON", &[], |rng| Json((rng.u8(..), rng.bool())));
}

/// A mistake made in both directions would pass a round trip.
fn dates_mean_the_same_to_the_database(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let column = fixture.pick("DATETIME", "TIMESTAMPTZ", "TIMESTAMP(6)");
    conn.execute_batch(&format!("CREATE TABLE v (x {column})")).done();
    let instant = DateTime::parse_from_rfc3339("2024-03-01T01:02:03.5+02:00").unwrap();
    conn.execute("INSERT INTO v VALUES (?)", [instant]).done();
    let seconds = fixture.pick("unixepoch(x)", "floor(extract(epoch FROM x))", "floor(unix_timestamp(x))");
    assert_eq!(number(conn, &format!("SELECT {seconds} FROM v")), instant.timestamp());

    let row = conn.query_one("SELECT x, CURRENT_TIMESTAMP FROM v", ()).done();
    assert!(row.get::<String>(0).unwrap().starts_with("2024-02-29 23:02:03.500"));
    assert_eq!(row.get::<NaiveDate>(0).unwrap_err().kind(), ErrorKind::Conversion);
    let now = DateTime::<Utc>::from(std::time::SystemTime::now());
    assert!((now - row.get::<DateTime<Utc>>(1).unwrap()).num_minutes().abs() < 10);
}

fn an_integer_fits_any_column_that_can_hold_it(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_batch("CREATE TABLE v (a SMALLINT, b INT, c BIGINT, d DECIMAL(9, 2), e FLOAT8)")
        .done();
    let insert = "INSERT INTO v VALUES (?, ?, ?, ?, ?)";
    conn.execute(insert, params![1_u64, 2_i128, 3_i8, 4_usize, 5_u16]).done();
    let row = conn.query_one("SELECT a, b, c, sum(d), e FROM v GROUP BY a, b, c, e", ()).done();
    assert_eq!(<(u64, i128, i8, usize, u16)>::try_from(&row).unwrap(), (1, 2, 3, 4, 5));

    let too_large = fixture.pick(u64::MAX, 40_000, 40_000);
    let error = conn.execute(insert, (too_large, 0, 0, 0, 0)).outcome().unwrap_err();
    let expected = match fixture.kind {
        Kind::Sqlite | Kind::Postgres | Kind::PgBouncer => "parameter 1",
        Kind::Mysql => "ut of range",
    };
    assert!(error.to_string().contains(expected), "{error}");
    assert_eq!(number(conn, "SELECT count(*) FROM v"), 1);
}

fn a_lossy_read_names_the_column_and_both_types(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute(INSERT, [(1_i64 << 53) + 1]).done();
    let row = conn.query_one("SELECT id, name, 2.5 AS half FROM t", ()).done();
    let found = fixture.pick("BIGINT", "int8", "BIGINT");
    assert_eq!(
        row.get::<i32>(0).unwrap_err().to_string(),
        format!("cannot read column \"id\" ({found}) as i32: the value does not fit exactly"),
    );
    assert_eq!(row.get::<f64>("half").unwrap(), 2.5);
    for error in [
        row.get::<f64>("id").unwrap_err(),
        row.get::<bool>("id").unwrap_err(),
        row.get::<String>("id").unwrap_err(),
        row.get::<String>("name").unwrap_err(),
        row.get::<i64>("half").unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Conversion);
    }
}
