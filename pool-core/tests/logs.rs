//! What a pool logs.

use std::io;
use std::sync::{Mutex, Once};
use std::time::Duration;

use pool_core::testing::{Fault, Faults, Faulty, Method, Sandbox};
use pool_core::{Pool, PoolConfig, PooledObjectFactory};

static OUTPUT: Mutex<String> = Mutex::new(String::new());

struct Capture;

impl io::Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = str::from_utf8(bytes).unwrap();
        if text.contains("pool=\"explosive\"") {
            std::panic::resume_unwind(Box::new("the subscriber panics"));
        }
        OUTPUT.lock().unwrap().push_str(text);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Fails validation with an error that tries to forge a log line.
struct Forger;

impl PooledObjectFactory for Forger {
    type Object = ();
    type Error = &'static str;

    fn create(&self) -> Result<(), Self::Error> {
        Ok(())
    }

    fn validate(&self, (): &mut ()) -> Result<(), Self::Error> {
        Err("gone\nERROR forged")
    }
}

struct Logged {
    sandbox: Sandbox,
    faults: Faults,
    pool: Pool<Faulty<Forger>>,
}

impl Logged {
    fn new(config: PoolConfig) -> Self {
        static SUBSCRIBE: Once = Once::new();
        SUBSCRIBE.call_once(|| {
            let format = tracing_subscriber::fmt().without_time().with_target(false);
            let format = format
                .with_ansi(false)
                .with_max_level(tracing::Level::DEBUG);
            format.with_writer(|| Capture).init();
        });
        let (sandbox, faults) = (Sandbox::new(), Faults::new());
        let pool = sandbox.pool(faults.wrap(Forger), config).unwrap();
        Self {
            sandbox,
            faults,
            pool,
        }
    }

    fn pass(&self, seconds: u64) {
        for _ in 0..seconds * 10 {
            self.sandbox.clock().advance(Duration::from_millis(100));
            self.sandbox.run_jobs();
        }
    }

    fn lines(&self) -> Vec<String> {
        let name = format!("pool={:?}", self.pool.stats().name);
        let output = OUTPUT.lock().unwrap();
        let ours = output.lines().filter(|line| line.contains(&name));
        ours.map(|line| line.trim().into()).collect()
    }
}

fn named(name: &str) -> PoolConfig {
    PoolConfig::default().name(name)
}

#[test]
fn an_outage_is_logged_every_ten_seconds_with_a_count_and_so_is_its_end() {
    let logged = Logged::new(named("outage").min_idle(1));
    logged.faults.always(Method::Create, Fault::Fail);
    logged.pool.try_get().unwrap();
    logged.pass(25);
    logged.faults.heal();
    logged.pass(1);

    let lines = logged.lines();
    let failed = r#"WARN create failed pool="outage" error="injected failure" in_a_row="#;
    assert_eq!(lines.len(), 4, "{lines:#?}");
    assert_eq!(lines[0], format!("{failed}1 suppressed=0"));
    let (in_a_row, suppressed) = lines[1][failed.len()..].split_once(" suppressed=").unwrap();
    assert_eq!(
        in_a_row.parse::<u32>(),
        suppressed.parse().map(|n: u32| n + 2)
    );
    assert!(lines[3].starts_with("INFO create works again"));
}

#[test]
fn an_abandoned_loan_is_logged_once_with_its_call_site() {
    let logged = Logged::new(named("leaky").initial_size(2).log_abandoned(true));
    let (_leaks, line) = ([logged.pool.get(), logged.pool.get()], line!());
    logged.pass(400);
    let lines = logged.lines();
    assert_eq!(lines.len(), 2);
    assert!(lines[0].contains(&format!("site={}:{line}:", file!())));
    assert!(lines[0].ends_with("held=300s"), "{lines:?}");
}

#[test]
fn statistics_are_logged_at_their_period_and_run_on() {
    let period = Duration::from_millis(2_500);
    let logged = Logged::new(
        named("counted")
            .initial_size(1)
            .time_between_log_stats(period),
    );
    drop(logged.pool.get());
    logged.pass(5);
    let lines = logged.lines();
    assert_eq!(lines.len(), 2);
    assert!(lines.iter().all(|line| line.contains(" borrows=1 ")));
}

#[test]
fn failures_are_logged_and_their_text_stays_on_its_line() {
    let logged = Logged::new(named("two\nlines").initial_size(2));
    logged.faults.once(Method::Passivate, Fault::FailFatally);
    drop(logged.pool.get());
    logged.sandbox.run_job(1);
    logged.sandbox.clock().advance(Duration::from_secs(2));
    let expected = [
        r#"WARN fatal error: checking all objects pool="two\nlines" error="injected failure" suppressed=0"#,
        r#"DEBUG destroying an object pool="two\nlines" error="gone\nERROR forged" reason=Invalid suppressed=0"#,
        r#"WARN factory call timed out pool="two\nlines" call=Destroy after=2s suppressed=0"#,
    ];
    assert_eq!(logged.lines(), expected);
}

#[test]
fn a_subscriber_that_panics_does_no_harm() {
    let logged = Logged::new(named("explosive").initial_size(1).max_active(1));
    logged.faults.once(Method::Passivate, Fault::FailFatally);
    drop(logged.pool.get());
    drop(logged.sandbox.block_on(logged.pool.get_async()).unwrap());
    assert_eq!(logged.pool.stats().created, 2);
}
