//! A statement's parameters.

use pool_core::BoxError;
use smallvec::SmallVec;

use super::{ToValue, Value};
use crate::backend::Error;

/// A statement's parameters, of any types: `params![id, "name", None::<i64>]`. It borrows them.
#[macro_export]
macro_rules! params {
    ($($param:expr),* $(,)?) => {
        &[$(&$param as &(dyn $crate::ToValue + Sync)),*] as &[&(dyn $crate::ToValue + Sync)]
    };
}

/// One set of parameters: [`params!`], `()`, a tuple, or an array, slice or `Vec` of one type. For
/// a list that is built at run time, use a `Vec` of [`Value`]s.
pub trait Params {
    /// The values, in the order of their placeholders.
    fn values(&self) -> impl Iterator<Item = Result<Value<'_>, BoxError>>;
}

pub(crate) type Values<'a> = SmallVec<[Value<'a>; 4]>;

/// Appends a set's values.
#[inline]
pub(crate) fn bind<'a>(params: &'a impl Params, values: &mut Values<'a>) -> Result<(), Error> {
    for (index, value) in params.values().enumerate() {
        values.push(value.map_err(|cause| Error::parameter(index, &cause).caused_by(cause))?);
    }
    Ok(())
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<T: ToValue, $($generics)*> Params for $type {
            #[inline]
            fn values(&self) -> impl Iterator<Item = Result<Value<'_>, BoxError>> {
                self.iter().map(T::to_value)
            }
        }
    )*};
}

lists! {
    [] [T];
    [] Vec<T>;
    [const N: usize] [T; N];
}

impl<P: Params + ?Sized> Params for &P {
    #[inline]
    fn values(&self) -> impl Iterator<Item = Result<Value<'_>, BoxError>> {
        P::values(self)
    }
}

macro_rules! tuples {
    () => {
        impl Params for () {
            #[inline]
            fn values(&self) -> impl Iterator<Item = Result<Value<'_>, BoxError>> {
                std::iter::empty()
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: ToValue, $($rest: ToValue),*> Params for ($first, $($rest,)*) {
            #[inline]
            #[expect(non_snake_case)]
            fn values(&self) -> impl Iterator<Item = Result<Value<'_>, BoxError>> {
                let ($first, $($rest,)*) = self;
                [$first.to_value(), $($rest.to_value()),*].into_iter()
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
