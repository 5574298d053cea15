//! TLS settings, for rustls with the ring provider.

use std::sync::Arc;

use redis::{ConnectionAddr, RedisResult, TlsCertificates};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};

use crate::error;

/// Empty if no address uses TLS.
#[derive(Default)]
pub(crate) struct Tls(Option<Arc<ClientConfig>>);

impl Tls {
    pub fn new(certificates: &TlsCertificates) -> RedisResult<Self> {
        let builder = ClientConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots(certificates.root_cert.as_deref())?);
        let config = match &certificates.client_tls {
            None => builder.with_no_client_auth(),
            Some(client) => {
                let invalid = |why: String| error::config("invalid client_certificate", why);
                // The parser's own message may quote the key.
                let key = PrivateKeyDer::from_pem_slice(&client.client_key)
                    .map_err(|_| invalid("the key is not a private key in PEM".into()))?;
                let chain = CertificateDer::pem_slice_iter(&client.client_cert).flatten();
                let config = builder.with_client_auth_cert(chain.collect(), key);
                config.map_err(|why| invalid(why.to_string()))?
            }
        };
        Ok(Self(Some(Arc::new(config))))
    }

    /// What a handshake with this address needs, or `None` if it is a plain one.
    pub(super) fn for_address(
        &self,
        address: &ConnectionAddr,
    ) -> RedisResult<Option<(Arc<ClientConfig>, ServerName<'static>)>> {
        let ConnectionAddr::TcpTls { host, .. } = address else {
            return Ok(None);
        };
        let config = self.0.clone().expect("a TLS address comes with settings");
        let name = ServerName::try_from(host.clone())
            .map_err(|why| error::config("invalid TLS host name", why))?;
        Ok(Some((config, name)))
    }
}

#[allow(deprecated, reason = "the alternative, aws-lc, is a far heavier build")]
pub(crate) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn roots(pem: Option<&[u8]>) -> RedisResult<RootCertStore> {
    let mut roots = RootCertStore::empty();
    let (certificates, if_none) = match pem {
        Some(pem) => (
            CertificateDer::pem_slice_iter(pem).flatten().collect(),
            "root_certificates holds no certificate in PEM",
        ),
        None => (
            rustls_native_certs::load_native_certs().certs,
            "the system has none, so set root_certificates",
        ),
    };
    roots.add_parsable_certificates(certificates);
    match roots.is_empty() {
        true => Err(error::config("no trusted TLS root", if_none)),
        false => Ok(roots),
    }
}
