//! Copies cells out of a chunk. Only the cells that are wanted are unshuffled.

use multiversion::multiversion;

use super::cover::Run;
use crate::raw::Chunk;

/// Copies `runs` of cells of `size` bytes from `chunk` to `into`.
pub fn copy(chunk: &Chunk, size: usize, runs: &[Run], into: &mut [u8]) {
    match (chunk, size) {
        (Chunk::Shuffled(planes), 2) => interleave::<2>(planes, runs, into),
        (Chunk::Shuffled(planes), 4) => interleave::<4>(planes, runs, into),
        (Chunk::Shuffled(planes), 8) => interleave::<8>(planes, runs, into),
        (Chunk::Plain(bytes) | Chunk::Shuffled(bytes), _) => {
            for run in runs {
                into[run.to * size..][..run.len * size].copy_from_slice(&bytes[run.from * size..][..run.len * size]);
            }
        }
        (Chunk::Filled(cell), _) => {
            for run in runs {
                into[run.to * size..][..run.len * size].chunks_exact_mut(size).for_each(|to| to.copy_from_slice(cell));
            }
        }
        (Chunk::Texts(_), _) => {}
    }
}

#[multiversion(targets("x86_64+avx2", "x86_64+ssse3"))]
fn interleave<const SIZE: usize>(planes: &[u8], runs: &[Run], into: &mut [u8]) {
    let count = planes.len() / SIZE;
    let (cells, _) = into.as_chunks_mut::<SIZE>();
    for run in runs {
        let planes: [&[u8]; SIZE] = std::array::from_fn(|byte| &planes[byte * count + run.from..][..run.len]);
        for (nth, cell) in cells[run.to..][..run.len].iter_mut().enumerate() {
            for byte in 0..SIZE {
                cell[byte] = planes[byte][nth];
            }
        }
    }
}

/// Undoes the shuffle filter on a whole buffer. Bytes that do not fill a cell stay at the end.
pub fn unshuffle(planes: &[u8], size: usize) -> Vec<u8> {
    let mut bytes = planes.to_vec();
    let count = planes.len() / size.max(1);
    let all = [Run { from: 0, to: 0, len: count }];
    match size {
        2 => interleave::<2>(planes, &all, &mut bytes),
        4 => interleave::<4>(planes, &all, &mut bytes),
        8 => interleave::<8>(planes, &all, &mut bytes),
        _ => (0..count * size).for_each(|at| bytes[at] = planes[at % size * count + at / size]),
    }
    bytes
}

/// Reverses the bytes of each cell. `cells` is aligned for its type.
#[multiversion(targets("x86_64+avx2", "x86_64+ssse3"))]
pub fn swap_bytes(cells: &mut [u8], size: usize) {
    match size {
        2 => bytemuck::cast_slice_mut(cells).iter_mut().for_each(|cell: &mut u16| *cell = cell.swap_bytes()),
        4 => bytemuck::cast_slice_mut(cells).iter_mut().for_each(|cell: &mut u32| *cell = cell.swap_bytes()),
        8 => bytemuck::cast_slice_mut(cells).iter_mut().for_each(|cell: &mut u64| *cell = cell.swap_bytes()),
        _ => {}
    }
}
