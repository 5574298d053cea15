//! libpq's `sslmode`, on rustls.

use std::sync::Arc;

use pool_core::BoxError;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::server::{FactoryError, Result, Url, crypto_provider};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "disable" => Self::Disable,
            "allow" => Self::Allow,
            "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => return None,
        })
    }
}

/// The URL's TLS parameters.
#[derive(Default)]
pub struct TlsOptions {
    pub mode: Option<SslMode>,
    pub root: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl TlsOptions {
    pub fn build(self) -> Result<(SslMode, MakeRustlsConnect)> {
        let root = self.root.as_deref();
        let mode = match (self.mode, root) {
            (None | Some(SslMode::VerifyFull), Some("system")) => SslMode::VerifyFull,
            // Anyone can get a certificate that a public authority has signed.
            (Some(_), Some("system")) => {
                return Err(Url::invalid("sslrootcert=system needs sslmode=verify-full"));
            }
            (Some(SslMode::VerifyCa), None) => {
                return Err(Url::invalid("sslmode=verify-ca needs sslrootcert"));
            }
            (mode, _) => mode.unwrap_or(SslMode::Prefer),
        };
        let checks_name = mode == SslMode::VerifyFull;
        let root = root.or(checks_name.then_some("system"));
        let root = root.filter(|_| mode != SslMode::Disable);
        let roots = root.map(load_roots).transpose();

        let provider = Arc::new(crypto_provider());
        let verifier = Verifier {
            roots: roots.map_err(unusable("sslrootcert"))?,
            checks_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let chain = load_certificates(certificate).map_err(unusable("sslcert"))?;
                let key = PrivateKeyDer::from_pem_file(key).map_err(unusable("sslkey"))?;
                let config = builder.with_client_auth_cert(chain, key);
                config.map_err(unusable("sslkey"))?
            }
            _ => return Err(Url::invalid("sslcert and sslkey need each other")),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok((mode, MakeRustlsConnect::new(config)))
    }
}

fn unusable<E: Into<BoxError>>(name: &str) -> impl FnOnce(E) -> FactoryError {
    move |error| FactoryError::permanent(format!("could not use {name}")).caused_by(error)
}

fn load_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let certificates = CertificateDer::pem_file_iter(path)?;
    Ok(certificates.collect::<Result<_, _>>()?)
}

fn load_roots(source: &str) -> Result<RootCertStore, BoxError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match source {
        "system" => rustls_native_certs::load_native_certs().certs,
        path => load_certificates(path)?,
    });
    if roots.is_empty() {
        return Err("it holds no certificate".into());
    }
    Ok(roots)
}

/// Checks the chain whenever there are roots, as libpq does, and the name under verify-full.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let all = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
