//! The loops of element-wise operations, compiled for the widest vectors that the processor has.

use multiversion::multiversion;

/// Like `collect`, which is not inlined, and so would not get its caller's instructions.
#[inline(always)]
#[allow(unsafe_code, reason = "filling the vector with zeros first costs as much as a cheap operation")]
fn collected<R>(results: impl ExactSizeIterator<Item = R>) -> Vec<R> {
    let mut all = Vec::with_capacity(results.len());
    let mut written = 0;
    for (slot, result) in all.spare_capacity_mut().iter_mut().zip(results) {
        slot.write(result);
        written += 1;
    }
    // SAFETY: the loop has written just this many slots, from the first on.
    unsafe { all.set_len(written) };
    all
}

#[multiversion(targets("x86_64+avx2"))]
pub fn of_each<T: Clone, R>(cells: &[T], mut f: impl FnMut(T) -> R) -> Vec<R> {
    collected(cells.iter().map(|cell| f(cell.clone())))
}

#[multiversion(targets("x86_64+avx2"))]
pub fn of_pairs<A: Clone, B: Clone, R>(a: &[A], b: &[B], mut f: impl FnMut(A, B) -> R) -> Vec<R> {
    collected(a.iter().zip(b).map(|(a, b)| f(a.clone(), b.clone())))
}
