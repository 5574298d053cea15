//! A web service that sheds load when its pool is exhausted, serves the pool's metrics, and
//! finishes its requests before it stops.
//!
//! ```sh
//! cargo run --example axum_service
//! curl -X PUT -d hello localhost:3000/notes/1
//! curl localhost:3000/notes/1
//! curl localhost:3000/metrics
//! ```
//!
//! `DATABASE_URL` replaces the temporary SQLite file, and `LISTEN` the address `127.0.0.1:3000`.

use std::time::Duration;
use std::{env, io};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use pool_core::{BoxError, PoolConfig};
use pool_jdbc_like::{AsyncDataSource, DataSourceConfig, Error, ErrorKind, params};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // The recorder comes first, since a pool publishes from the moment that it is made.
    let metrics = install_metrics()?;

    let folder = tempfile::tempdir()?;
    let url = env::var("DATABASE_URL")
        .unwrap_or_else(|_| format!("sqlite:{}", folder.path().join("notes.db").display()));
    // A short wait turns overload into quick refusals instead of an ever longer queue.
    let pool = PoolConfig::default()
        .name("notes")
        .max_active(4)
        .initial_size(4)
        .max_wait(Duration::from_millis(250));
    let db = AsyncDataSource::new(DataSourceConfig::new(url).pool(pool)).await?;
    let schema = "CREATE TABLE IF NOT EXISTS note (id BIGINT PRIMARY KEY, body TEXT NOT NULL)";
    db.get_connection().await?.execute_batch(schema).await?;

    let app = Router::new()
        .route("/notes/{id}", get(read_note).put(create_note))
        .route("/metrics", get(async move || metrics.render()))
        .with_state(db.clone());
    let stop = stop_signal()?;
    let address = env::var("LISTEN").unwrap_or_else(|_| "127.0.0.1:3000".into());
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(stop)
        .await?;

    // Only now, so that the last requests could still borrow.
    db.close_gracefully(Duration::from_secs(10)).await?;
    println!("{}", db.sql_stats());
    Ok(())
}

async fn create_note(
    State(db): State<AsyncDataSource>,
    Path(id): Path<i64>,
    body: String,
) -> Result<StatusCode, Failure> {
    let mut connection = db.get_connection().await?;
    let sql = "INSERT INTO note (id, body) VALUES (?, ?)";
    connection.execute(sql, params![id, body]).await?;
    Ok(StatusCode::CREATED)
}

async fn read_note(
    State(db): State<AsyncDataSource>,
    Path(id): Path<i64>,
) -> Result<String, Failure> {
    let mut connection = db.get_connection().await?;
    let sql = "SELECT body FROM note WHERE id = ?";
    Ok(connection.query_one(sql, params![id]).await?.get(0)?)
}

struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self.0.kind() {
            ErrorKind::NoRows => StatusCode::NOT_FOUND.into_response(),
            ErrorKind::UniqueViolation => StatusCode::CONFLICT.into_response(),
            ErrorKind::PoolExhausted | ErrorKind::Unavailable | ErrorKind::Closed => {
                let retry = [(header::RETRY_AFTER, "1")];
                (StatusCode::SERVICE_UNAVAILABLE, retry).into_response()
            }
            // The details are for the log, not for the client.
            _ => {
                eprintln!("{}", self.0);
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            }
        }
    }
}

fn install_metrics() -> Result<PrometheusHandle, BoxError> {
    let handle = PrometheusBuilder::new()
        .with_recommended_naming(true)
        .set_buckets(&[0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 1.0, 5.0, 10.0])?
        .install_recorder()?;
    // Without upkeep, samples pile up while nobody scrapes.
    let upkeep = handle.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(handle)
}

/// Resolves on Ctrl-C, or on the SIGTERM that a service manager sends.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
