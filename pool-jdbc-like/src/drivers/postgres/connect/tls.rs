//! libpq's `sslmode`, on rustls.

use std::sync::Arc;

use pool_core::BoxError;
use pool_net::tls::{Roots, crypto_provider, private_key};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::verifier::{Verifier, public_key};
use crate::drivers::url::Url;
use crate::session::{FactoryError, Result};

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum SslMode {
    Disable,
    Allow,
    #[default]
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

/// The number after the dot in libpq's name for a TLS version.
pub fn minor_version(name: &str) -> Option<usize> {
    let names = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
    names.iter().position(|it| it.eq_ignore_ascii_case(name))
}

/// The URL's TLS parameters.
#[derive(Default)]
pub struct TlsOptions {
    pub mode: Option<SslMode>,
    pub root: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
    pub withholds_certificate: bool,
    pub withholds_name: bool,
    pub min_version: Option<usize>,
    pub max_version: Option<usize>,
}

impl TlsOptions {
    /// Checks that the options agree with each other, and says which mode they mean.
    pub fn check(&self) -> Result<SslMode> {
        if self.certificate.is_some() != self.key.is_some() {
            return Err(Url::invalid(
                "sslcert and sslkey need each other (an authority's certificate goes in sslrootcert)",
            ));
        }
        if self.versions().is_empty() {
            return Err(Url::invalid(
                "ssl_min_protocol_version and ssl_max_protocol_version must allow TLSv1.2 or TLSv1.3",
            ));
        }
        match (self.mode, self.root.as_deref()) {
            (None | Some(SslMode::VerifyFull), Some("system")) => Ok(SslMode::VerifyFull),
            // Anyone can get a certificate that a public authority has signed.
            (Some(_), Some("system")) => {
                Err(Url::invalid("sslrootcert=system needs sslmode=verify-full"))
            }
            (Some(SslMode::VerifyCa), None) => {
                Err(Url::invalid("sslmode=verify-ca needs sslrootcert"))
            }
            (mode, _) => Ok(mode.unwrap_or_default()),
        }
    }

    /// Reads the files that the options name.
    pub fn load(&self, mode: SslMode) -> Result<MakeRustlsConnect> {
        let checks_name = mode == SslMode::VerifyFull;
        let root = self.root.as_deref().or(checks_name.then_some("system"));
        let root = root.filter(|_| mode != SslMode::Disable);
        let roots = root.map(load_roots).transpose();

        let provider = Arc::new(crypto_provider());
        let verifier = Verifier {
            roots: roots.map_err(unusable("sslrootcert"))?,
            checks_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&self.versions())
            .expect("ring supports both versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) if !self.withholds_certificate => {
                let identity = load_identity(certificate, key, &provider)?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            _ => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.enable_sni = !self.withholds_name;
        Ok(MakeRustlsConnect::new(config))
    }

    fn versions(&self) -> Vec<&'static SupportedProtocolVersion> {
        let allowed = self.min_version.unwrap_or(2)..=self.max_version.unwrap_or(3);
        let known = [(3, &TLS13), (2, &TLS12)].into_iter();
        let versions = known.filter(|(minor, _)| allowed.contains(minor));
        versions.map(|(_, version)| version).collect()
    }
}

fn unusable<E: Into<BoxError>>(name: &str) -> impl FnOnce(E) -> FactoryError {
    move |error| FactoryError::permanent(format!("could not use {name}")).caused_by(error)
}

fn load_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let certificates = CertificateDer::pem_file_iter(path)?;
    Ok(certificates.collect::<Result<_, _>>()?)
}

fn load_roots(source: &str) -> Result<Roots, BoxError> {
    let roots = match source {
        "system" => Roots::system(),
        path => Roots::new(load_certificates(path)?),
    };
    Ok(roots.ok_or("it holds no certificate")?)
}

/// rustls's own way to pair a key with its certificate refuses X.509 version 1.
fn load_identity(certificate: &str, key: &str, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let chain = load_certificates(certificate).map_err(unusable("sslcert"))?;
    let first = chain.first().ok_or("it holds no certificate");
    let certified = public_key(first.map_err(unusable("sslcert"))?).map_err(unusable("sslcert"))?;
    let pem = std::fs::read(key).map_err(unusable("sslkey"))?;
    let key = private_key(&pem).map_err(unusable("sslkey"))?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(unusable("sslkey"))?;
    if key.public_key().is_some_and(|public| public != certified) {
        return Err(unusable("sslkey")("it is not the key of sslcert"));
    }
    Ok(CertifiedKey::new(chain, key))
}
