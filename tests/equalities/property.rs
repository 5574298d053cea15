//! Runs seeded cases, and reports the shortest that fail.

use std::env;
use std::fmt::Debug;

use fastrand::Rng;
use pool_jdbc_like::Result;

use crate::client::Db;

pub enum Verdict {
    /// Both ways worked, and agreed.
    Equal,
    /// Nothing was wrong, but an error left little to compare.
    Inconclusive,
    /// What was done, and both answers.
    Unequal(String),
}

/// Each case has a seed of its own, so that it can be run alone.
pub fn check(db: &Db, cases: u64, mut case: impl FnMut(&mut Rng) -> Verdict) {
    let setting = |name| Some(env::var(name).ok()?.parse::<u64>().expect(name));
    // The flavours share most of their code, so they may as well meet different cases.
    let first = setting("POOL_TEST_SEED").unwrap_or(u64::from(db.is_async) * 1_000_000);
    let cases = setting("POOL_TEST_CASES").unwrap_or(cases);
    let (mut equal, mut stories) = (0, Vec::new());
    for seed in first..first + cases {
        match case(&mut Rng::with_seed(seed)) {
            Verdict::Equal => equal += 1,
            Verdict::Inconclusive => {}
            Verdict::Unequal(story) => {
                stories.push(format!("POOL_TEST_SEED={seed} POOL_TEST_CASES=1\n{story}"));
            }
        }
    }
    let (server, unequal) = (db.kind, stories.len());
    let summary = format!("{server:?}: {equal} equal and {unequal} unequal of {cases} cases");
    println!("{summary}");
    stories.sort_by_key(String::len);
    stories.truncate(setting("POOL_TEST_STORIES").unwrap_or(3) as usize);
    assert!(unequal == 0, "{summary}\n\n{}\n", stories.join("\n\n"));
    assert!(equal * 2 > cases, "{summary}: too few were compared");
}

/// Whether both gave the same answer, or the same kind of error.
pub fn agree<T: PartialEq>(one: &Result<T>, other: &Result<T>) -> bool {
    let [one, other] = [one, other].map(|it| it.as_ref().map_err(|error| error.kind()));
    one == other
}

pub fn tell(outcome: &Result<impl Debug, impl ToString>) -> String {
    match outcome {
        Ok(answer) => format!("{answer:?}"),
        Err(error) => format!("error: {}", error.to_string()),
    }
}

pub trait Choose {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T;
    fn one_in(&mut self, times: u32) -> bool;
}

impl Choose for Rng {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.usize(..items.len())].clone()
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.u32(..times) == 0
    }
}
