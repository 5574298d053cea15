//! Setting rustls up with the ring provider, and reading its failures.

use std::error::Error;
use std::io;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{AlertDescription, CertificateError, RootCertStore};

/// The ring provider, which builds with nothing but a C compiler.
#[allow(deprecated, reason = "the alternative, aws-lc, is a far heavier build")]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Makes ring the process's provider if it has none. A driver that cannot be given a provider
/// needs this, because rustls panics when its features leave the choice open.
pub fn ensure_default_provider() {
    if CryptoProvider::get_default().is_none() {
        crypto_provider().install_default().ok();
    }
}

/// The certificates to trust.
#[derive(Debug)]
pub struct Roots {
    /// The roots as rustls's verifier takes them.
    pub store: RootCertStore,
    /// The same roots in full, for a verifier that reads more of them.
    pub certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    /// Keeps the certificates that can be read, or returns `None` if there is none.
    pub fn new(mut certificates: Vec<CertificateDer<'static>>) -> Option<Self> {
        let mut store = RootCertStore::empty();
        certificates.retain(|certificate| store.add(certificate.clone()).is_ok());
        (!store.is_empty()).then_some(Self {
            store,
            certificates,
        })
    }

    /// The operating system's roots, or `None` if it has none.
    pub fn system() -> Option<Self> {
        Self::new(rustls_native_certs::load_native_certs().certs)
    }
}

/// Reads a client's private key. Unlike the parser's own error, this one never quotes the key.
pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, &'static str> {
    PrivateKeyDer::from_pem_slice(pem).map_err(|_| "the key is not a private key in PEM")
}

/// Finds the TLS failure among an error and its causes, also inside an I/O error.
pub fn find_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    let mut causes = std::iter::successors(Some(error), |&cause| cause.source());
    causes.find_map(|cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref()?.downcast_ref(),
        None => cause.downcast_ref(),
    })
}

/// Whether the error comes from this client's refusal of the server's certificate.
pub fn is_bad_certificate(error: &(dyn Error + 'static)) -> bool {
    use rustls::Error::InvalidCertificate;
    matches!(find_error(error), Some(InvalidCertificate(_)))
}

/// Says why TLS failed, if it would only fail again and rustls gives just the name of an alert or
/// a rule. `if_self_signed` is the adapter's advice for a server with an authority's certificate.
pub fn explain(error: &(dyn Error + 'static), if_self_signed: &str) -> Option<String> {
    use AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked,
        HandshakeFailure, InsufficientSecurity, ProtocolVersion, UnknownCA,
    };
    use rustls::Error::{AlertReceived, InvalidCertificate, PeerIncompatible};

    let why = match find_error(error)? {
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
            webpki::Error::CaUsedAsEndEntity => &format!(
                "the server's certificate is an authority's, as a self-signed one often is: \
                 {if_self_signed}"
            ),
            _ => return None,
        },
        _ => return None,
    };
    Some(why.into())
}
