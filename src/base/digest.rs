//! Fingerprints of text.

use sha2::{Digest, Sha256};

/// The SHA-256 of `texts`, one after another, in hexadecimal.
pub fn digest<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts
        .into_iter()
        .fold(Sha256::new(), Sha256::chain_update)
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
