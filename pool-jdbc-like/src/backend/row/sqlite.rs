//! Rows copied out of SQLite, many to an allocation.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::{Stream, StreamExt};
use rusqlite::types::ValueRef;
use smallvec::SmallVec;

use super::{Cells, Columns, Row};
use crate::backend::{Result, Value};

/// A page ends when it has this many rows, or this many bytes.
const MAX_ROWS: usize = 256;
const MAX_BYTES: usize = 64 * 1024;

/// Some rows of one result. A short row fits without any further allocation.
pub struct Page {
    columns: Arc<Columns>,
    cells: SmallVec<[Cell; 4]>,
    bytes: SmallVec<[u8; 48]>,
    rows: usize,
}

/// How many cells and bytes a page will probably need.
#[derive(Clone, Copy, Default)]
pub struct Room(usize, usize);

#[derive(Clone, Copy)]
enum Cell {
    Null,
    Int(i64),
    Float(f64),
    /// The length and the start. SQLite's values are under 2 GiB.
    Text(u32, usize),
    Bytes(u32, usize),
}

impl Page {
    #[inline]
    pub fn new(columns: Arc<Columns>, Room(cells, bytes): Room) -> Self {
        Self {
            cells: SmallVec::with_capacity(cells.max(columns.list.len())),
            bytes: SmallVec::with_capacity(bytes.max(8 * columns.list.len())),
            columns,
            rows: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, row: &rusqlite::Row<'_>) -> rusqlite::Result<()> {
        let width = self.columns.list.len();
        for at in 0..width {
            let cell = match row.get_ref(at)? {
                ValueRef::Null => Cell::Null,
                ValueRef::Integer(int) => Cell::Int(int),
                ValueRef::Real(float) => Cell::Float(float),
                ValueRef::Text(text) => Cell::Text(text.len() as u32, self.store(text)),
                ValueRef::Blob(bytes) => Cell::Bytes(bytes.len() as u32, self.store(bytes)),
            };
            self.cells.push(cell);
        }
        self.rows += 1;
        Ok(())
    }

    #[inline]
    fn store(&mut self, bytes: &[u8]) -> usize {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        start
    }

    /// For the next page of the same result.
    pub fn room(&self) -> Room {
        let bytes = self.bytes.len().min(MAX_BYTES);
        Room(self.cells.len(), bytes + bytes / 8)
    }

    /// A row that is kept keeps its whole page, so pages stay small.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.bytes.len() + size_of_val(&*self.cells) >= MAX_BYTES
    }

    #[inline]
    pub fn into_rows(self) -> PageRows {
        let count = self.rows;
        PageRows(std::iter::repeat_n(Arc::new(self), count), 0)
    }
}

/// With the index of the next row's first cell.
pub struct PageRows(std::iter::RepeatN<Arc<Page>>, usize);

impl Iterator for PageRows {
    type Item = Row;

    #[inline]
    fn next(&mut self) -> Option<Row> {
        let (page, first) = (self.0.next()?, self.1);
        self.1 += page.columns.list.len();
        Some(Row(Cells::Sqlite(PageRow(page, first))))
    }
}

/// The rows of these pages.
pub struct Flat<S> {
    pages: S,
    current: Option<PageRows>,
}

impl<S> Flat<S> {
    pub fn new(pages: S) -> Self {
        let current = None;
        Self { pages, current }
    }

    #[inline(always)]
    pub fn next_in_page(&mut self) -> Option<Row> {
        self.current.as_mut()?.next()
    }
}

impl<S: Stream<Item = Result<Page>> + Unpin> Stream for Flat<S> {
    type Item = Result<Row>;

    #[inline(always)]
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(row) = self.next_in_page() {
                return Poll::Ready(Some(Ok(row)));
            }
            match ready!(self.pages.poll_next_unpin(context)?) {
                Some(page) => self.current = Some(page.into_rows()),
                None => return Poll::Ready(None),
            }
        }
    }
}

/// A page, and the index of one row's first cell.
#[derive(Clone)]
pub struct PageRow(Arc<Page>, usize);

impl PageRow {
    #[inline]
    pub fn columns(&self) -> &Columns {
        &self.0.columns
    }

    #[inline(always)]
    pub fn value(&self, at: usize) -> Value<'_> {
        let Self(page, first) = self;
        let bytes = |length: u32, start: usize| &page.bytes[start..][..length as usize];
        match page.cells[first + at] {
            Cell::Null => Value::Null,
            Cell::Int(int) => Value::Int(int),
            Cell::Float(float) => Value::Float(float),
            Cell::Text(length, start) => Value::text_or_bytes(bytes(length, start)),
            Cell::Bytes(length, start) => Value::Bytes(bytes(length, start).into()),
        }
    }
}
