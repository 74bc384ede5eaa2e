//! The ops that only move values, and so need no instruction set.

use super::rowwise::TASK_LEN;
use crate::pool::Pool;

/// Calls `kernel` with the index and the content of each row of `out`.
pub fn for_rows(pool: &mut Pool, out: &mut [f32], width: usize, kernel: &(dyn Fn(usize, &mut [f32]) + Sync)) {
    let task_rows = TASK_LEN.div_ceil(width);
    pool.for_chunks(out, task_rows * width, |task, rows| {
        (task * task_rows..).zip(rows.chunks_mut(width)).for_each(|(index, row)| kernel(index, row));
    });
}

/// Fills each head of `out`, which is `len` wide, from column `first` on of a head of `x`, which is `whole` wide.
pub fn slice(pool: &mut Pool, x: &[f32], [whole, first, len]: [usize; 3], out: &mut [f32]) {
    for_rows(pool, out, len, &|head, out| out.copy_from_slice(&x[head * whole + first..][..len]));
}

/// Joins heads of these widths.
pub fn concat(pool: &mut Pool, [a, b]: [&[f32]; 2], [left, right]: [usize; 2], out: &mut [f32]) {
    for_rows(pool, out, left + right, &|head, out| {
        out[..left].copy_from_slice(&a[head * left..][..left]);
        out[left..].copy_from_slice(&b[head * right..][..right]);
    });
}
