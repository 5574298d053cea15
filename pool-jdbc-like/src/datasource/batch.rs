//! Running one statement for many sets of parameters, a bounded chunk at a time.

use super::holder::{Statements, report};
use super::mode::Mode;
use crate::backend::{Error, ErrorKind, ParamSets, Params, Result, Value, Values, bind};

/// A chunk takes sets until their values have this many bytes.
const CHUNK_BYTES: usize = 1 << 20;

/// The caller has opened a transaction for it.
pub async fn execute_many<M: Mode, P: Params>(
    holder: &mut (impl Statements<M> + ?Sized),
    sql: &str,
    sets: impl Iterator<Item = P>,
) -> Result<u64> {
    let (run, max_sets) = holder.start_many(sql).await?;
    let mut sets = sets.fuse();
    let work = async {
        let (mut next, mut is_first, mut changed) = (sets.next(), true, 0);
        while next.is_some() {
            let chunk = boxcar::Vec::new();
            let mut rest = next.take().into_iter().chain(&mut sets);
            let values = bind_chunk(&mut rest, &chunk, max_sets)?;
            next = rest.next();
            let sets = ParamSets {
                values: &values,
                count: chunk.count(),
                is_first,
                is_last: next.is_none(),
            };
            changed += holder.execute_chunk(sql, sets).await?;
            is_first = false;
        }
        Ok(changed)
    };
    report(run, work.await, u64::clone)
}

/// Moves sets into `chunk` until it is full, and returns their values, which borrow from it.
fn bind_chunk<P: Params>(
    sets: impl Iterator<Item = P>,
    chunk: &boxcar::Vec<P>,
    most: usize,
) -> Result<Values<'_>> {
    let (mut values, mut width, mut bytes) = (Values::new(), None, 0);
    for set in sets.take(most) {
        let start = values.len();
        bind(&chunk[chunk.push(set)], &mut values)?;
        let bound = &values[start..];
        if *width.get_or_insert(bound.len()) != bound.len() {
            let message = "the parameter sets differ in length";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        bytes += bound.iter().map(Value::size).sum::<usize>();
        if bytes >= CHUNK_BYTES {
            break;
        }
    }
    Ok(values)
}
