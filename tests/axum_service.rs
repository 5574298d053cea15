//! The web service example, run as its users run it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use pool_jdbc_like::rusqlite;
use pool_tests::{PATIENCE, find_program, wait_until};

/// The example's `max_active`.
const POOL_SIZE: usize = 4;

struct Service {
    process: Child,
    output: BufReader<ChildStdout>,
    address: SocketAddr,
}

impl Service {
    fn start(url: &str) -> Self {
        // On Unix, cargo becomes the program that it runs, so signals reach the service.
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["run", "--locked", "--quiet", "--example", "axum_service"]);
        cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        // Build scripts that watch this package's variables would run again.
        for (name, _) in env::vars() {
            if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        cargo.env("DATABASE_URL", url).env("LISTEN", "127.0.0.1:0");
        let mut process = cargo.stdout(Stdio::piped()).spawn().unwrap();

        let (mut output, mut line) = (
            BufReader::new(process.stdout.take().unwrap()),
            String::new(),
        );
        output.read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on ").expect(&line);
        Self {
            process,
            output,
            address: address.parse().unwrap(),
        }
    }

    fn send(&self, request: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let length = body.len();
        let request = format!("{request} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn ask(&self, request: &str, body: &str) -> (u16, String) {
        answer(self.send(request, body))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

fn answer(stream: TcpStream) -> (u16, String) {
    let response = io::read_to_string(stream).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").expect(&response);
    (
        head.split(' ').nth(1).unwrap().parse().unwrap(),
        body.into(),
    )
}

/// The value of the one sample that has all these parts in its name and labels.
fn sample(metrics: &str, parts: &[&str]) -> Option<usize> {
    let mut samples = metrics.lines().filter(|line| !line.starts_with('#'));
    let line = samples.find(|line| parts.iter().all(|part| line.contains(part)))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[test]
#[ignore = "needs promtool, and builds the example"]
fn the_service_sheds_load_reports_it_and_finishes_its_requests_when_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("notes.db");
    let mut service = Service::start(&format!("sqlite:{}", file.display()));
    assert_eq!(service.ask("PUT /notes/0", "private").0, 201);
    assert_eq!(service.ask("PUT /notes/0", "again").0, 409);
    assert_eq!(service.ask("GET /notes/0", ""), (200, "private".into()));
    assert_eq!(service.ask("GET /notes/9", "").0, 404);

    // While the test holds SQLite's write lock, each write holds on to a connection.
    let other = rusqlite::Connection::open(&file).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let write = |id| service.send(&format!("PUT /notes/{id}"), "late");
    let writes: Vec<_> = (1..=POOL_SIZE).map(write).collect();
    wait_until("the service sheds load", || {
        service.ask("GET /notes/0", "").0 == 503
    });
    let mut metrics = String::new();
    wait_until("the metrics show it", || {
        metrics = service.ask("GET /metrics", "").1;
        sample(
            &metrics,
            &["db_client_connection_count", "\"notes\"", "\"used\""],
        ) == Some(POOL_SIZE)
            && sample(&metrics, &["db_client_connection_timeouts_total"]) >= Some(1)
    });

    let id = service.process.id().to_string();
    let signal = Command::new("sh")
        .args(["-c", "kill -s TERM $0", &id])
        .status();
    assert!(signal.unwrap().success());
    wait_until("it stops listening", || {
        TcpStream::connect(service.address).is_err()
    });
    other.execute_batch("ROLLBACK").unwrap();
    for write in writes {
        assert_eq!(answer(write).0, 201);
    }
    wait_until("it ends", || service.process.try_wait().unwrap().is_some());
    assert!(service.process.wait().unwrap().success());
    let notes = other.query_row("SELECT count(*) FROM note", (), |row| row.get(0));
    assert_eq!(notes, Ok(1 + POOL_SIZE as i64));
    let mut statistics = String::new();
    service.output.read_to_string(&mut statistics).unwrap();
    assert!(statistics.contains("INSERT INTO note"), "{statistics}");

    let scrape = folder.path().join("metrics.txt");
    fs::write(&scrape, &metrics).unwrap();
    let mut promtool = Command::new(find_program("promtool", []));
    promtool.args(["check", "metrics"]);
    let report = promtool.stdin(fs::File::open(scrape).unwrap()).output();
    // Its one objection is to a name that OpenTelemetry has fixed.
    assert_eq!(
        String::from_utf8(report.unwrap().stderr).unwrap().trim(),
        "db_client_connection_count non-histogram and non-summary metrics should not have \
        \"_count\" suffix"
    );
}
