//! The property-test kit catches two bugs in a factory, and passes it once they are fixed.

use pool_core::testing::Check;
use pool_core::{BoxError, Condition, PooledObjectFactory};

#[derive(Default)]
struct Session {
    in_transaction: bool,
    role: Option<&'static str>,
    is_disconnected: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    ResetForgetsTheRole,
    ValidateAlwaysPasses,
}

struct Sessions(Option<Bug>);

impl PooledObjectFactory for Sessions {
    type Object = Session;
    type Error = BoxError;

    fn create(&self) -> Result<Session, BoxError> {
        Ok(Session::default())
    }

    fn validate(&self, session: &mut Session) -> Result<(), BoxError> {
        if session.is_disconnected && self.0 != Some(Bug::ValidateAlwaysPasses) {
            return Err("no answer to a ping".into());
        }
        Ok(())
    }

    fn passivate(&self, session: &mut Session) -> Result<Condition, BoxError> {
        Ok(match session.in_transaction || session.role.is_some() {
            true => Condition::NeedsReset,
            false => Condition::Ready,
        })
    }

    fn reset(&self, session: &mut Session) -> Result<Condition, BoxError> {
        session.in_transaction = false;
        if self.0 != Some(Bug::ResetForgetsTheRole) {
            session.role = None;
        }
        Ok(Condition::Ready)
    }
}

fn check(bug: Option<Bug>) -> Check<Session> {
    Check::blocking(move || Sessions(bug))
        .dirty("BEGIN", |session| {
            session.in_transaction = true;
            Ok(())
        })
        .dirty("SET ROLE admin", |session| {
            session.role = Some("admin");
            Ok(())
        })
        .broken("lose the connection", |session| {
            session.is_disconnected = true;
            Ok(())
        })
        .clean(|session| match session.role {
            _ if session.is_disconnected => Err("it is disconnected".into()),
            _ if session.in_transaction => Err("a transaction is open".into()),
            Some(role) => Err(format!("its role is {role}").into()),
            None => Ok(()),
        })
}

fn main() {
    for (bug, title) in [
        (Bug::ResetForgetsTheRole, "A reset that forgets the role"),
        (Bug::ValidateAlwaysPasses, "A validate that always passes"),
    ] {
        let failure = check(Some(bug)).try_run().expect_err("the kit finds it");
        println!("== {title}\n{failure}\n");
    }
    check(None).run();
    println!("== With both bugs fixed, the factory passes.");
}
