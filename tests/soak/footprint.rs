//! What this process holds.

use std::alloc::System;
use std::{fmt, fs};

use cap::Cap;
use pool_tests::wait_until;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

pub struct Footprint {
    /// Bytes allocated and not freed. Unlike the resident size, it ignores the allocator's reserves.
    pub heap: usize,
    threads: usize,
    descriptors: usize,
}

impl Footprint {
    pub fn now() -> Self {
        let entries = |folder| fs::read_dir(folder).expect(folder).count();
        Self {
            heap: HEAP.allocated(),
            threads: entries("/proc/self/task"),
            descriptors: entries("/proc/self/fd"),
        }
    }

    pub fn once_back_to(before: &Self) -> Self {
        wait_until("the threads end", || Self::now().threads <= before.threads);
        wait_until("the descriptors are closed", || {
            Self::now().descriptors <= before.descriptors
        });
        Self::now()
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (heap, threads, descriptors) = (self.heap / 1024, self.threads, self.descriptors);
        write!(
            f,
            "{heap} KiB, {threads} threads, {descriptors} descriptors"
        )
    }
}
