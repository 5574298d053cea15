//! What both databases need from rustls.

use std::error::Error;
use std::io;

use rustls::crypto::CryptoProvider;
use rustls::{AlertDescription, CertificateError};

use super::FactoryError;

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

/// A permanent error that says why, if a failure of TLS would only recur. rustls itself gives just
/// the name of an alert or a rule.
pub fn explain_tls(error: &(dyn Error + 'static)) -> Option<FactoryError> {
    use AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked,
        HandshakeFailure, InsufficientSecurity, ProtocolVersion, UnknownCA,
    };
    use rustls::Error::{AlertReceived, InvalidCertificate, PeerIncompatible};

    let mut causes = std::iter::successors(Some(error), |&cause| cause.source());
    let failure = causes.find_map(|cause| {
        cause
            .downcast_ref()
            .or_else(|| tls_error(cause.downcast_ref()?))
    })?;
    Some(FactoryError::permanent(match failure {
        AlertReceived(HandshakeFailure | InsufficientSecurity) => {
            "the server's key or ciphers are not supported: the key must be RSA, P-256, P-384 or \
             Ed25519, not P-521 or Ed448"
        }
        AlertReceived(ProtocolVersion) | PeerIncompatible(_) => {
            "the server has no TLS version in common with this client, which needs 1.2 or later"
        }
        AlertReceived(
            BadCertificate | CertificateExpired | CertificateRequired | CertificateRevoked
            | UnknownCA,
        ) => "the server wants a client certificate that it trusts",
        InvalidCertificate(CertificateError::Other(other)) => match other.0.downcast_ref()? {
            webpki::Error::UnsupportedCertVersion => {
                "an X.509 version 1 certificate cannot be used here: issue it again with a \
                 subjectAltName, which makes it version 3"
            }
            webpki::Error::CaUsedAsEndEntity => {
                "the server's certificate is an authority's, as a self-signed one often is: for \
                 PostgreSQL put it in sslrootcert, and for MySQL issue it again with CA:FALSE"
            }
            _ => return None,
        },
        _ => return None,
    }))
}
