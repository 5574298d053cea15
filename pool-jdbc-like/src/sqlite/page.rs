//! Rows copied out of SQLite, many to an allocation.

use std::sync::Arc;

use rusqlite::types::ValueRef;
use smallvec::SmallVec;

use crate::datasource::{BATCH_BYTES, BATCH_ROWS};
use crate::row::{Cells, Columns};
use crate::{Row, Value};

/// Some rows of one result. A short row fits without any further allocation.
pub struct Page {
    columns: Arc<Columns>,
    cells: SmallVec<[Cell; 4]>,
    bytes: SmallVec<[u8; 48]>,
    rows: usize,
}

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
    pub fn new(columns: Arc<Columns>) -> Self {
        Self {
            columns,
            cells: SmallVec::new(),
            bytes: SmallVec::new(),
            rows: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, row: &rusqlite::Row<'_>) -> rusqlite::Result<()> {
        let width = self.columns.list.len();
        // A result with a second row probably has many.
        let room = if self.rows == 1 { BATCH_ROWS / 8 } else { 1 };
        self.cells.reserve(room * width);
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

    /// A row that is kept keeps its whole page, so pages stay small.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS || self.bytes.len() + size_of_val(&*self.cells) >= BATCH_BYTES
    }

    #[inline]
    pub fn into_rows(self, rows: &mut impl Extend<Row>) {
        let (count, width) = (self.rows, self.columns.list.len());
        let pages = std::iter::repeat_n(Arc::new(self), count);
        let row = |(row, page)| Row(Cells::Sqlite(PageRow(page, row * width)));
        rows.extend(pages.enumerate().map(row));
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
