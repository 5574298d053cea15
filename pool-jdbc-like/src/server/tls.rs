//! What both databases need from rustls.

use std::io;

use rustls::crypto::CryptoProvider;

/// ring builds with nothing but a C compiler.
#[allow(
    deprecated,
    reason = "newer versions of rustls miss post-quantum key exchange in it"
)]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The TLS failure that an I/O error stands for, if any.
pub fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

pub fn is_bad_certificate(error: &io::Error) -> bool {
    matches!(tls_error(error), Some(rustls::Error::InvalidCertificate(_)))
}
