//! A private certificate authority.

use std::fs;
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use crate::{Server, find_program};

/// An authority, and a certificate that it has signed, by default for `localhost` only. All in PEM.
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
        Self::issue(CertificateParams::new(["localhost".to_owned()]).expect("a valid name"))
    }

    /// A certificate without alternative names, like those that MySQL generates for itself.
    pub fn with_common_name(name: &str) -> Self {
        let mut leaf = CertificateParams::default();
        leaf.distinguished_name.push(DnType::CommonName, name);
        leaf.is_ca = IsCa::ExplicitNoCa;
        Self::issue(leaf)
    }

    fn issue(leaf: CertificateParams) -> Self {
        let generate = || {
            let mut authority = CertificateParams::default();
            authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            let name = &mut authority.distinguished_name;
            name.push(DnType::CommonName, "test authority");
            let (root_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
            let root = authority.self_signed(&root_key)?;
            let certificate = leaf.signed_by(&key, &Issuer::new(authority, root_key))?;
            Ok::<_, rcgen::Error>(Self {
                root: root.pem(),
                certificate: certificate.pem(),
                key: key.serialize_pem(),
            })
        };
        generate().expect("generating certificates")
    }

    /// As `openssl req -x509` makes one: it is its own root, marked as an authority, and has only a
    /// common name. `key` is the argument of `-newkey`, with any options.
    pub fn self_signed(key: &str) -> Self {
        let folder = Server::new();
        let request = format!(
            "req -x509 -nodes -newkey {key} -subj /CN=localhost -keyout key.pem \
             -addext basicConstraints=critical,CA:TRUE -out root.pem"
        );
        openssl(&folder, &request);
        Self::read(&folder, "root.pem")
    }

    /// An X.509 version 1 certificate. Every root has the same name, and these extensions.
    pub fn version_1(root_extensions: &[&str]) -> Self {
        let folder = Server::new();
        let extensions: String = root_extensions
            .iter()
            .flat_map(|it| [" -addext ", it])
            .collect();
        let root = "req -x509 -nodes -newkey rsa:2048 -subj /CN=root -keyout root.key -out root.pem \
            -addext basicConstraints=critical,CA:TRUE";
        openssl(&folder, &format!("{root}{extensions}"));
        // OpenSSL makes version 1 by itself before 3.2, and only with this option since.
        let help = Command::new(find_program("openssl", []))
            .args(["req", "-help"])
            .output();
        let help = help.expect("running openssl");
        let has_option =
            String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains("-x509v1");
        let request = "req -nodes -newkey rsa:2048 -subj /CN=localhost -keyout key.pem";
        let signing = "-CA root.pem -CAkey root.key -out certificate.pem";
        if has_option {
            openssl(&folder, &format!("{request} -x509v1 {signing}"));
        } else {
            openssl(&folder, &format!("{request} -out request.pem"));
            openssl(&folder, &format!("x509 -req -in request.pem {signing}"));
        }
        Self::read(&folder, "certificate.pem")
    }

    /// A certificate that is its own root, marked as an authority, and long out of date.
    pub fn expired() -> Self {
        let mut fields = CertificateParams::new(["localhost".to_owned()]).expect("a valid name");
        fields.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        fields.not_after = rcgen::date_time_ymd(2001, 1, 1);
        let key = KeyPair::generate().expect("generating a key");
        let root = fields.self_signed(&key).expect("signing").pem();
        Self {
            certificate: root.clone(),
            root,
            key: key.serialize_pem(),
        }
    }

    fn read(folder: &Server, certificate: &str) -> Self {
        let read = |name| fs::read_to_string(folder.folder().join(name)).expect("openssl's output");
        Self {
            root: read("root.pem"),
            certificate: read(certificate),
            key: read("key.pem"),
        }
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

/// It runs without the machine's configuration, which would add extensions.
fn openssl(folder: &Server, command: &str) {
    folder.write("openssl.cnf", "[req]\ndistinguished_name = name\n[name]\n");
    let config = command
        .starts_with("req")
        .then_some(["-config", "openssl.cnf"]);
    let args = command.split(' ').chain(config.into_iter().flatten());
    folder.run(find_program("openssl", []), args);
}
