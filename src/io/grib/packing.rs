//! The two packings that most data have: plain bits, and CCSDS 121.0-B, an adaptive Rice code.
//!
//! With libaec, which the crate `grib-reader` calls for the second, unpacking is most of the time of a daily mean.

use multiversion::multiversion;

/// From a packed number to its value.
#[derive(Clone, Copy)]
pub struct Scale {
    pub reference: f64,
    pub binary: f64,
    pub decimal: f64,
}

impl Scale {
    #[inline(always)]
    fn apply(self, packed: &[u32], into: &mut [f32]) {
        for (cell, number) in into.iter_mut().zip(packed) {
            *cell = ((self.reference + f64::from(*number) * self.binary) * self.decimal) as f32;
        }
    }
}

/// Past the end, all bits are 0.
struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    /// At least the next 57 bits, from the top down.
    #[inline(always)]
    fn window(&self, at: usize) -> u64 {
        let rest = self.bytes.get(at / 8..).unwrap_or_default();
        let word =
            rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|nth| *rest.get(nth).unwrap_or(&0)));
        u64::from_be_bytes(word) << (at % 8)
    }

    /// `count` is from 1 to 32.
    #[inline(always)]
    fn take(&mut self, count: usize) -> u32 {
        self.at += count;
        (self.window(self.at - count) >> (64 - count)) as u32
    }

    /// Puts the next `count` bits below those of each of `numbers`.
    #[inline(always)]
    fn append(&mut self, count: usize, numbers: &mut [u32]) {
        for group in numbers.chunks_mut(56 / count) {
            let mut window = self.window(self.at);
            self.at += count * group.len();
            for number in group {
                *number = (u64::from(*number) << count | window >> (64 - count)) as u32;
                window <<= count;
            }
        }
    }

    /// For each of `numbers`, the count of zeros before the next one.
    #[inline(always)]
    fn count_zeros(&mut self, numbers: &mut [u32]) -> Option<()> {
        let (mut start, mut ones) = (self.at, (self.window(self.at) & !0xff).reverse_bits());
        for number in numbers {
            while ones == 0 {
                start = Some(start + 56).filter(|start| *start < 8 * self.bytes.len())?;
                ones = (self.window(start) & !0xff).reverse_bits();
            }
            let one = start + ones.trailing_zeros() as usize;
            (*number, self.at) = ((one - self.at) as u32, one + 1);
            ones &= ones - 1;
        }
        Some(())
    }

    fn is_within(&self) -> bool {
        self.at <= 8 * self.bytes.len()
    }
}

/// Numbers of up to 32 `bits` each. `None` if there are too few.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
pub fn simple(bytes: &[u8], bits: usize, scale: Scale, into: &mut [f32]) -> Option<()> {
    let mut source = Bits { bytes, at: 0 };
    for cells in into.chunks_mut(1024) {
        let numbers = &mut [0; 1024][..cells.len()];
        if bits > 0 {
            source.append(bits, numbers);
        }
        scale.apply(numbers, cells);
    }
    source.is_within().then_some(())
}

/// A stream of unsigned samples, each predicted by the one before.
#[derive(Clone, Copy)]
pub struct Ccsds {
    /// Of a sample, from 1 to 32.
    pub bits: usize,
    /// Samples in a block, an even number.
    pub block: usize,
    /// Blocks from one sample that is given in full to the next.
    pub interval: usize,
}

impl Ccsds {
    /// Decodes the block that starts at `rest`, the `nth` of its interval. Gives the number of blocks that this was.
    #[inline(always)]
    fn read_block(self, source: &mut Bits, nth: usize, rest: &mut [u32]) -> Option<usize> {
        const SEGMENT: usize = 64;
        let width = if self.bits > 16 { 5 } else { 3 + usize::from(self.bits > 8) };
        let option = source.take(width) as usize;
        let has_pairs = option == 0 && source.take(1) == 1;
        let first = usize::from(nth == 0);
        if nth == 0 {
            rest[0] = source.take(self.bits);
        }
        let coded = &mut rest[first..self.block];
        match option {
            0 if has_pairs => {
                for at in (0..self.block).step_by(2) {
                    let mut joint = [0];
                    source.count_zeros(&mut joint)?;
                    let sum = ((8 * u64::from(joint[0]) + 1).isqrt() - 1) / 2;
                    let second = u64::from(joint[0]) - sum * (sum + 1) / 2;
                    rest[at.max(first)] = (sum - second) as u32;
                    rest[at + 1] = second as u32;
                }
            }
            0 => {
                let mut code = [0];
                source.count_zeros(&mut code)?;
                let blocks = match code[0] as usize {
                    few @ 0..4 => few + 1,
                    4 => (self.interval - nth).min(SEGMENT - nth % SEGMENT),
                    many => many,
                };
                rest.get_mut(first..blocks.checked_mul(self.block)?)?.fill(0);
                return Some(blocks);
            }
            _ if option + 1 == 1 << width => {
                coded.fill(0);
                source.append(self.bits, coded);
            }
            _ => {
                source.count_zeros(coded)?;
                if option > 1 {
                    source.append(option - 1, coded);
                }
            }
        }
        Some(1)
    }

    /// From the first sample and the folded errors of prediction, to the samples.
    #[inline(always)]
    fn predict(self, numbers: &mut [u32]) {
        let largest = u32::MAX >> (32 - self.bits);
        let Some((first, rest)) = numbers.split_first_mut() else { return };
        let mut sample = *first;
        for number in rest {
            let size = number.div_ceil(2);
            if size <= sample && size <= largest.wrapping_sub(sample) {
                sample = sample.wrapping_add((*number >> 1) ^ (*number & 1).wrapping_neg());
            } else {
                std::hint::cold_path();
                sample = if sample > largest / 2 { largest.wrapping_sub(*number) } else { *number };
            }
            *number = sample;
        }
    }
}

/// `None` if the stream is damaged or too short.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
pub fn ccsds(bytes: &[u8], coding: Ccsds, scale: Scale, into: &mut [f32]) -> Option<()> {
    let mut source = Bits { bytes, at: 0 };
    let mut numbers = vec![0; coding.interval * coding.block];
    for cells in into.chunks_mut(numbers.len()) {
        let mut nth = 0;
        while nth * coding.block < cells.len() {
            nth += coding.read_block(&mut source, nth, &mut numbers[nth * coding.block..])?;
        }
        coding.predict(&mut numbers[..cells.len()]);
        if !source.is_within()
            || numbers[..cells.len()].iter().fold(0, |all, it| all | it) > u32::MAX >> (32 - coding.bits)
        {
            return None;
        }
        scale.apply(&numbers, cells);
    }
    Some(())
}
