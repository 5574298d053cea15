//! TLS settings, for rustls with the ring provider.

use std::sync::Arc;

use pool_net::tls::{Roots, crypto_provider, private_key};
use redis::{ConnectionAddr, RedisResult, TlsCertificates};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};

use crate::error;

/// The client's TLS settings, which are `None` if no address uses TLS.
#[derive(Clone, Default)]
pub(crate) struct Tls(Option<Arc<ClientConfig>>);

impl Tls {
    pub fn new(certificates: &TlsCertificates) -> RedisResult<Self> {
        let roots = match &certificates.root_cert {
            Some(pem) => Roots::new(CertificateDer::pem_slice_iter(pem).flatten().collect())
                .ok_or("root_certificates holds no certificate in PEM"),
            None => Roots::system().ok_or("the system has none, so set root_certificates"),
        };
        let roots = roots.map_err(|why| error::config("no trusted TLS root", why))?;
        let builder = ClientConfig::builder_with_provider(Arc::new(crypto_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots.store);
        let config = match &certificates.client_tls {
            None => builder.with_no_client_auth(),
            Some(client) => {
                let invalid = |why: &str| error::config("invalid client_certificate", why);
                let key = private_key(&client.client_key).map_err(invalid)?;
                let chain = CertificateDer::pem_slice_iter(&client.client_cert).flatten();
                let config = builder.with_client_auth_cert(chain.collect(), key);
                config.map_err(|why| invalid(&why.to_string()))?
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
