//! Checks a server's certificate as libpq does.
//!
//! webpki does the work, except for three kinds that it refuses and that PostgreSQL's manual has
//! people make: X.509 version 1, a self-signed authority, and a host named only in the common name.

use std::io;
use std::sync::Arc;

use pool_net::tls::Roots;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme};
use webpki::RawPublicKeyEntity;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{ExtendedKeyUsage, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate, Version};

/// Checks the chain whenever there are roots, and the name under verify-full.
#[derive(Debug)]
pub struct Verifier {
    pub roots: Option<Roots>,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Accepts only a certificate that a root without name constraints has signed directly, because
    /// this code checks neither constraints nor intermediates.
    fn check_signed_by_root(
        &self,
        certificate: &Certificate,
        roots: &Roots,
        now: UnixTime,
    ) -> Result<(), Error> {
        let fields = &certificate.tbs_certificate;
        let body = fields.to_der().map_err(bad_encoding)?;
        let signature = certificate.signature.raw_bytes();
        let has_signed = |root: TbsCertificate| {
            root.subject == fields.issuer
                && matches!(root.get::<NameConstraints>(), Ok(None))
                && (root.subject_public_key_info.to_der())
                    .is_ok_and(|key| is_signed(&key.into(), self.algorithms.all, &body, signature))
        };
        let mut roots = (roots.certificates.iter()).flat_map(|root| Certificate::from_der(root));
        if !roots.any(|root| has_signed(root.tbs_certificate)) {
            let reason = io::Error::other(
                "UnknownIssuer: a certificate that is self-signed, of X.509 version 1 or without a \
                 subjectAltName must be signed directly by one in sslrootcert, with SHA-256 or \
                 better and without name constraints",
            );
            return Err(CertificateError::Other(OtherError(Arc::new(reason))).into());
        }
        let purposes = fields.get::<ExtendedKeyUsage>().map_err(bad_encoding)?;
        if purposes.is_some_and(|(_, purposes)| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
            return Err(CertificateError::InvalidPurpose.into());
        }
        if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        Ok(())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let certificate = Certificate::from_der(der);
        if let Ok(it) = &certificate
            && (it.tbs_certificate.version == Version::V1 || roots.certificates.contains(der))
        {
            self.check_signed_by_root(it, roots, now)?;
        } else {
            let parsed = ParsedCertificate::try_from(der)?;
            let (store, all) = (&roots.store, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, store, intermediates, now, all)?;
        }
        match &certificate {
            _ if !self.checks_name => {}
            Ok(it) if matches!(it.tbs_certificate.get::<SubjectAltName>(), Ok(None)) => {
                // webpki applies name constraints only to alternative names.
                self.check_signed_by_root(it, roots, now)?;
                check_common_name(&it.tbs_certificate, name)?;
            }
            _ => verify_server_name(&ParsedCertificate::try_from(der)?, name)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let is_valid = self.algorithms.mapping.iter().any(|(scheme, algorithms)| {
            *scheme == signed.scheme && is_signed(&key, algorithms, message, signed.signature())
        });
        (is_valid.then(HandshakeSignatureValid::assertion))
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Tries webpki and then x509-cert, because each reads some certificates that the other refuses.
pub fn public_key(der: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    if let Ok(parsed) = ParsedCertificate::try_from(der) {
        return Ok(parsed.subject_public_key_info());
    }
    let certificate = Certificate::from_der(der).map_err(bad_encoding)?;
    let key = certificate.tbs_certificate.subject_public_key_info.to_der();
    key.map(Into::into).map_err(bad_encoding)
}

fn is_signed(
    key: &SubjectPublicKeyInfoDer<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        (algorithms.iter()).any(|&it| key.verify_signature(it, message, signature).is_ok())
    })
}

/// As in libpq, only the first common name counts, and a leading `*` stands for one label.
fn check_common_name(fields: &TbsCertificate, expected: &ServerName<'_>) -> Result<(), Error> {
    let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let common = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    let common = common.map(|attribute| String::from_utf8_lossy(attribute.value.value()));
    let host = expected.to_str();
    let is_match = common.as_ref().is_some_and(|common| {
        match (common.strip_prefix("*."), host.split_once('.'), expected) {
            (Some(domain), Some((_, rest)), ServerName::DnsName(_)) => {
                domain.eq_ignore_ascii_case(rest)
            }
            _ => common.eq_ignore_ascii_case(&host),
        }
    });
    let mismatch = || CertificateError::NotValidForNameContext {
        expected: expected.to_owned(),
        presented: common.into_iter().map(Into::into).collect(),
    };
    is_match.then_some(()).ok_or_else(|| mismatch().into())
}

fn bad_encoding(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}
