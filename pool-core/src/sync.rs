//! The synchronisation primitives of the pool. `--cfg pool_loom` swaps in loom's, so that the
//! models check the real code.

#[cfg(not(pool_loom))]
pub(crate) use {
    crate::lock::Mutex, crossbeam_utils::atomic::AtomicCell, std::sync::atomic::AtomicU64,
};
#[cfg(pool_loom)]
pub(crate) use {
    loom::sync::atomic::AtomicU64,
    twins::{AtomicCell, Mutex},
};

#[cfg(pool_loom)]
mod twins {
    use std::sync::atomic::Ordering::AcqRel;

    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    /// Stands in for crossbeam's cell by swapping an index with the same ordering. The values are
    /// in a table that loom cannot see, so the table adds no synchronisation to the model.
    pub(crate) struct AtomicCell<T> {
        index: loom::sync::atomic::AtomicUsize,
        values: crate::lock::Mutex<slab::Slab<T>>,
    }

    impl<T: Default> Default for AtomicCell<T> {
        fn default() -> Self {
            let mut values = slab::Slab::new();
            Self {
                index: values.insert(T::default()).into(),
                values: crate::lock::Mutex::new(values),
            }
        }
    }

    impl<T> AtomicCell<T> {
        pub(crate) fn swap(&self, value: T) -> T {
            let new = self.values.lock().insert(value);
            let old = self.index.swap(new, AcqRel);
            self.values.lock().remove(old)
        }
    }
}
