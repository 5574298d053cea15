//! What the borrowers do, and their record of what must and must not have been written.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use pool_core::{BoxError, PoolStats};

/// How long [`Step::Stall`] takes: more than an abandoned query is given to finish.
pub const STALL: Duration = Duration::from_millis(200);
/// How long a borrower waits for a silent server.
pub const TIMEOUT: Duration = Duration::from_millis(500);

/// The size of a large parameter under load.
const LARGE: usize = 256 * 1024;

/// A pool of either flavour. The futures of a blocking one block.
pub trait Lender: Send + Sync {
    fn borrow(&self) -> BoxFuture<'_, Result<Box<dyn Loan>, BoxError>>;
    fn stats(&self) -> PoolStats;
}

pub trait Loan: Send {
    fn take(&mut self, step: Step) -> BoxFuture<'_, Result<(), BoxError>>;
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Asserts that the session shows nothing of an earlier borrower's.
    Inspect,
    Begin,
    Write(i64),
    Commit,
    /// A write inside the client's own kind of transaction.
    GuardedWrite {
        id: i64,
        commits: bool,
    },
    /// Asks the server for this number, and asserts that it is the answer.
    Echo(i64),
    /// Changes the session so that later writes would go elsewhere.
    Divert,
    /// Has a stored function name a tenant for the rest of the session.
    CallFunction,
    /// Has a trigger do the same.
    FireTrigger,
    /// Sends a parameter of so many bytes, and asserts that they all arrive.
    Upload(usize),
    /// Starts a statement that is new to the connection. An async borrower drops it at once.
    CancelPrepare(i64),
    Stall,
}

impl Step {
    fn writes(&self) -> bool {
        matches!(self, Self::Write(_) | Self::GuardedWrite { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Acknowledged,
    /// Nothing that would commit it was sent.
    Abandoned,
    /// It was sent for good, but no answer came.
    Unknown,
}

/// One round's work on one pool.
pub struct Load {
    pub is_over: AtomicBool,
    pub fates: Mutex<Vec<(i64, Fate)>>,
}

/// The payload of a borrower's own panic.
struct OnPurpose;

impl Load {
    pub fn new() -> Self {
        Self {
            is_over: AtomicBool::new(false),
            fates: Mutex::default(),
        }
    }

    /// Borrows again and again until the round is over.
    pub async fn work(&self, lender: &dyn Lender, is_async: bool, mut random: Rng) {
        while !self.is_over.load(Relaxed) {
            let (id, mut fate) = (new_id(), Fate::Abandoned);
            let script = script(id, &mut random);
            let panics = random.u8(..50) == 0;
            let polls = match is_async && random.u8(..4) == 0 {
                // The inspection waits too, and a statement may have to be prepared first.
                true => random.usize(1..=2 * script.len() + 4),
                false => usize::MAX,
            };
            let attempt = cancel_after(polls, attempt(lender, &script, panics, &mut fate));
            match AssertUnwindSafe(attempt).catch_unwind().await {
                Err(panic) if !panic.is::<OnPurpose>() => resume_unwind(panic),
                _ => {}
            }
            if script.iter().any(Step::writes) {
                self.fates.lock().push((id, fate));
            }
            let pause = Duration::from_millis(random.u64(..40));
            match is_async {
                true => tokio::time::sleep(pause).await,
                false => std::thread::sleep(pause),
            }
        }
    }
}

pub fn new_id() -> i64 {
    static IDS: AtomicI64 = AtomicI64::new(1);
    IDS.fetch_add(1, Relaxed)
}

fn script(id: i64, random: &mut Rng) -> Vec<Step> {
    use Step::*;
    match random.u8(..100) {
        0..30 => vec![Write(id)],
        30..45 => vec![Begin, Write(id), Commit],
        45..60 => vec![GuardedWrite {
            id,
            commits: random.bool(),
        }],
        60..70 => vec![Begin, Write(id)],
        70..72 => vec![Begin, Write(id), Stall],
        72..75 => vec![Stall],
        75..80 => vec![Divert],
        80..83 => vec![CallFunction],
        83..86 => vec![FireTrigger],
        86..88 => vec![Upload(LARGE)],
        88..90 => vec![CancelPrepare(id)],
        90..92 => vec![CancelPrepare(id), Echo(id)],
        _ => vec![Echo(id)],
    }
}

async fn attempt(
    lender: &dyn Lender,
    script: &[Step],
    panics: bool,
    fate: &mut Fate,
) -> Result<(), BoxError> {
    let mut loan = lender.borrow().await?;
    loan.take(Step::Inspect).await?;
    for &step in script {
        let commits = matches!(
            step,
            Step::Commit | Step::GuardedWrite { commits: true, .. }
        ) || matches!(script, [Step::Write(_)]);
        if commits {
            *fate = Fate::Unknown;
        }
        loan.take(step).await?;
        if commits {
            *fate = Fate::Acknowledged;
        }
        if panics && step.writes() {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new(OnPurpose));
        }
    }
    Ok(())
}

/// Drops the future when it has to wait for the `polls`th time. A timer is too coarse to land
/// between a request and its reply.
async fn cancel_after(mut polls: usize, future: impl Future) {
    let mut future = pin!(future);
    let poll = poll_fn(|context| {
        polls -= 1;
        match future.as_mut().poll(context) {
            Poll::Pending if polls > 0 => Poll::Pending,
            _ => Poll::Ready(()),
        }
    });
    poll.await;
}
