//! The login for a new connection.

use std::pin::Pin;
use std::sync::Arc;

use pool_core::BoxError;

use crate::secret::Secret;

/// A user name and a password or token, for one new connection. `Debug` hides the password.
#[derive(Clone, Debug)]
pub struct Credentials {
    user: String,
    password: Secret,
}

impl Credentials {
    /// Credentials that replace those in the URL. The user of a Redis server with just
    /// `requirepass` is `"default"`.
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        let (user, password) = (user.into(), Secret::from(password));
        Self { user, password }
    }

    /// The user name.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The password or token.
    pub fn password(&self) -> &Secret {
        &self.password
    }
}

type Fetch = Pin<Box<dyn Future<Output = Result<Credentials, BoxError>> + Send>>;

/// A callback that gives the credentials for each new connection, as rotating tokens need.
#[derive(Clone)]
pub struct CredentialsCallback(Arc<dyn Fn() -> Fetch + Send + Sync>);

impl CredentialsCallback {
    /// Wraps a callback without calling it.
    pub fn new<F>(callback: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, BoxError>> + Send + 'static,
    {
        Self(Arc::new(move || Box::pin(callback())))
    }

    /// Calls the callback and waits for its answer.
    pub async fn fetch(&self) -> Result<Credentials, BoxError> {
        (self.0)().await
    }
}
