//! Asking a server whether it is still at work for a connection that has gone quiet.
//!
//! A slow statement and a network that swallows packets look the same from the connection itself. So
//! the question goes over a spare connection, and one answer serves all of a pool's connections.

use std::collections::HashSet;
use std::io::ErrorKind::{HostUnreachable, NetworkUnreachable, TimedOut, WouldBlock};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::server::{SessionId, session_id, working_sessions};
use super::{BoxFuture, PrivateRuntime, Result, Session, Settings};
use crate::sql::Database;
use crate::sql::postgres::SSL_REQUEST;

/// How long the spare connection may take to log in and ask.
const SURVEY_TIME: Duration = Duration::from_millis(2500);
/// After that, how long the server may take to send a first byte on another.
const GREETING_TIME: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Working,
    /// The session waits for its client or is gone, or nothing answers at the server's address.
    Stopped,
    /// The spare connection was refused, or cannot see the session.
    Unknown,
}

enum Survey {
    Working(HashSet<u64>),
    Unknown,
    Unreachable,
}

/// A server's address and, unless a pooler is in the way, its identity.
type Server = (SocketAddr, Option<String>);
type Pending = watch::Receiver<Option<Survey>>;
type Surveyor = dyn Fn(Server) -> BoxFuture<'static, Survey> + Send + Sync;

/// Runs one pool's surveys, one at a time. A survey asks a server which of its sessions are working.
pub struct Monitor {
    surveyor: Box<Surveyor>,
    /// The latest survey of each server, with the time at which it started.
    surveys: Mutex<Vec<(Server, Instant, Pending)>>,
}

impl Monitor {
    pub fn new<S: Session>(target: &Arc<S::Target>, settings: &Arc<Settings>) -> Self {
        let (target, settings) = (Arc::clone(target), Arc::clone(settings));
        let surveyor = move |server| -> BoxFuture<'static, _> {
            Box::pin(survey::<S>(
                Arc::clone(&target),
                Arc::clone(&settings),
                server,
            ))
        };
        Self {
            surveyor: Box::new(surveyor),
            surveys: Mutex::default(),
        }
    }

    /// The survey to wait for, with its start if it is recent enough. Without one, it is another
    /// server's or an older one, and the caller asks again when that has ended.
    fn survey_since(&self, server: &Server, since: Instant) -> (Pending, Option<Instant>) {
        let mut surveys = self.surveys.lock();
        if let Some((_, start, survey)) = surveys.iter().find(|it| it.0 == *server && it.1 >= since)
        {
            return (survey.clone(), Some(*start));
        }
        if let Some((.., running)) = surveys
            .iter()
            .find(|it| it.2.has_changed().is_ok() && it.2.borrow().is_none())
        {
            return (running.clone(), None);
        }
        let ((sender, receiver), start) = (watch::channel(None), Instant::now());
        let work = (self.surveyor)(server.clone());
        // A blocking connection's runtime stops with its call, while others may wait for the answer.
        let run =
            move || PrivateRuntime::new().map(|it| sender.send(Some(it.block_on(work))).is_ok());
        thread::Builder::new()
            .name("pool-monitor".into())
            .spawn(run)
            .ok();
        surveys.retain(|it| it.0 != *server && it.1.elapsed() < 4 * SURVEY_TIME);
        surveys.push((server.clone(), start, receiver.clone()));
        (receiver, Some(start))
    }
}

/// One connection, as its pool's monitor knows it.
#[derive(Clone)]
pub struct Monitored {
    pub monitor: Arc<Monitor>,
    pub address: SocketAddr,
    pub session: Option<SessionId>,
}

impl Monitored {
    /// What the session was doing at some time after `since`, and that time.
    pub async fn activity(&self, since: Instant) -> (Activity, Instant) {
        let server = (
            self.address,
            self.session.as_ref().map(|it| it.server.clone()),
        );
        loop {
            let (mut receiver, start) = self.monitor.survey_since(&server, since);
            let survey = receiver.wait_for(Option::is_some).await;
            let Some(start) = start else { continue };
            let activity = match (survey.as_deref(), &self.session) {
                (Ok(Some(Survey::Working(busy))), Some(it)) if busy.contains(&it.number) => {
                    Activity::Working
                }
                (Ok(Some(Survey::Working(_) | Survey::Unreachable)), _) => Activity::Stopped,
                _ => Activity::Unknown,
            };
            return (activity, start);
        }
    }
}

async fn survey<S: Session>(
    target: Arc<S::Target>,
    settings: Arc<Settings>,
    (address, identity): Server,
) -> Survey {
    let ask = async {
        let mut spare = S::connect(&target, &settings).await?;
        let own = session_id(&mut spare)
            .await?
            .filter(|it| Some(&it.server) == identity.as_ref());
        let busy = working_sessions(&mut spare).await?;
        spare.close().await;
        // A list that lacks the session that asked for it says nothing about any other.
        Result::<_>::Ok(
            own.is_some_and(|own| busy.contains(&own.number))
                .then_some(busy),
        )
    };
    match timeout(SURVEY_TIME, ask).await {
        Ok(Ok(Some(busy))) => Survey::Working(busy),
        Ok(Ok(None)) if identity.is_none() => Survey::Unknown,
        Ok(Err(refusal)) if !refusal.is_fatal() => Survey::Unknown,
        _ if answers(address, S::DATABASE) => Survey::Unknown,
        _ => Survey::Unreachable,
    }
}

/// Tells a server that is only slow to log in from one that cannot be reached. A refusal is an
/// answer. It blocks, which a survey's own thread may do.
fn answers(address: SocketAddr, database: Database) -> bool {
    let start = Instant::now();
    let greet = || {
        let mut stream = TcpStream::connect_timeout(&address, GREETING_TIME)?;
        let time_left = GREETING_TIME.saturating_sub(start.elapsed());
        stream.set_read_timeout(Some(time_left.max(Duration::from_millis(1))))?;
        // MySQL speaks first.
        if database == Database::Postgres {
            stream.write_all(&SSL_REQUEST)?;
        }
        stream.read_exact(&mut [0])
    };
    let failure = greet().err().map(|error| error.kind());
    !matches!(
        failure,
        Some(HostUnreachable | NetworkUnreachable | TimedOut | WouldBlock)
    )
}
