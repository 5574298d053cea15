//! Rows copied out of SQLite, many to an allocation.

use std::sync::Arc;

use rusqlite::types::ValueRef;
use smallvec::SmallVec;

use super::{Cells, Columns, Row};
use crate::backend::Value;

/// A page ends at this many rows or bytes. A row that is kept keeps its whole page,
/// so pages are small.
const MAX_ROWS: usize = 256;
const MAX_BYTES: usize = 64 * 1024;

/// Some rows of one result. A short row fits without any further allocation.
pub struct Page {
    columns: Arc<Columns>,
    cells: SmallVec<[Cell; 4]>,
    bytes: SmallVec<[u8; 48]>,
    rows: usize,
}

/// Copies the rows of one result into pages.
#[derive(Default)]
pub struct PageWriter {
    page: Option<Page>,
    /// The next page reserves as much as the last one needed.
    cell_capacity: usize,
    byte_capacity: usize,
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

impl PageWriter {
    /// Adds a row, and says whether the page is now full. Only a new page asks for the columns.
    #[inline(always)]
    pub fn push(
        &mut self,
        row: &rusqlite::Row<'_>,
        columns: impl FnOnce() -> Arc<Columns>,
    ) -> rusqlite::Result<bool> {
        let page = self.page.get_or_insert_with(|| {
            let columns = columns();
            Page {
                cells: SmallVec::with_capacity(self.cell_capacity.max(columns.list.len())),
                bytes: SmallVec::with_capacity(self.byte_capacity.max(8 * columns.list.len())),
                columns,
                rows: 0,
            }
        });
        page.push(row)?;
        Ok(page.rows >= MAX_ROWS || page.bytes.len() + size_of_val(&*page.cells) >= MAX_BYTES)
    }

    /// Ends the current page, if one has been begun.
    #[inline]
    pub fn take(&mut self) -> Option<Page> {
        let page = self.page.as_ref()?;
        let bytes = page.bytes.len().min(MAX_BYTES);
        (self.cell_capacity, self.byte_capacity) = (page.cells.len(), bytes + bytes / 8);
        self.page.take()
    }
}

impl Page {
    #[inline(always)]
    fn push(&mut self, row: &rusqlite::Row<'_>) -> rusqlite::Result<()> {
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

    #[inline]
    pub fn into_rows(self) -> PageRows {
        let count = self.rows;
        PageRows(std::iter::repeat_n(Arc::new(self), count), 0)
    }
}

/// The page once for each of its remaining rows, and the index of the next row's first cell.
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
