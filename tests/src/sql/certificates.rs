//! A private certificate authority.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use crate::Server;

/// A new authority, and a certificate that it has signed for the name `localhost` only. All in PEM.
pub struct Certificates {
    /// The authority's certificate.
    pub root: String,
    /// The signed certificate, good for a server or a client.
    pub certificate: String,
    /// Its private key.
    pub key: String,
}

impl Certificates {
    /// Makes new keys and certificates.
    pub fn generate() -> Self {
        let generate = || {
            let mut authority = CertificateParams::default();
            authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            let name = &mut authority.distinguished_name;
            name.push(DnType::CommonName, "test authority");
            let (root_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
            let root = authority.self_signed(&root_key)?;
            let leaf = CertificateParams::new(["localhost".to_owned()])?;
            let certificate = leaf.signed_by(&key, &Issuer::new(authority, root_key))?;
            Ok::<_, rcgen::Error>(Self {
                root: root.pem(),
                certificate: certificate.pem(),
                key: key.serialize_pem(),
            })
        };
        generate().expect("generating certificates")
    }

    /// Writes the root, the certificate and the key to a server's folder, and returns their paths.
    pub fn install(&self, server: &Server) -> [String; 3] {
        let files = [
            ("root.pem", &self.root),
            ("certificate.pem", &self.certificate),
            ("key.pem", &self.key),
        ];
        files.map(|(name, pem)| server.write(name, pem).display().to_string())
    }
}
