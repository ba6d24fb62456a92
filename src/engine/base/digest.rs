//! Fingerprints of text.

use std::io::Read;

use sha2::{Digest, Sha256};

use super::Result;

fn hexadecimal(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The SHA-256 of `texts`, one after another, in hexadecimal.
pub fn digest<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    hexadecimal(texts.into_iter().fold(Sha256::new(), Sha256::chain_update))
}

/// The same, of plain data.
pub fn digest_of(data: &impl serde::Serialize) -> String {
    hexadecimal(Sha256::new_with_prefix(postcard::to_stdvec(data).expect("it is plain data")))
}

/// The same, of all that is left of `input`.
pub fn digest_rest(mut input: impl Read) -> Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(hexadecimal(hasher)),
            length => hasher.update(&buffer[..length]),
        }
    }
}
