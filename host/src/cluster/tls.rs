//! TLS that accepts what kubectl accepts, including X.509 v1 client certificates and a server's
//! certificate that is itself an authority.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::signatures::{ALGORITHMS, Algorithm, Unedited};
use crate::advice::advised;

/// The cryptography that all connections use.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds everywhere with only a C compiler"
)]
pub(super) fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// Which certificates of a server are accepted.
#[derive(Clone, Debug)]
pub enum Trust {
    /// Any certificate, as with `insecure-skip-tls-verify`.
    Anyone,
    /// Those that the system's authorities have signed.
    System,
    /// These certificates, and those that they have signed.
    Listed(Vec<CertificateDer<'static>>),
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

impl Trust {
    /// Chooses from the kubeconfig's certificate authority, in PEM, and its
    /// `insecure-skip-tls-verify`.
    pub fn new(authority: Option<&[u8]>, insecure: bool) -> Result<Self> {
        let Some(pem) = authority else {
            return Ok(if insecure { Self::Anyone } else { Self::System });
        };
        ensure!(
            !insecure,
            advised(
                "it has both a certificate authority and insecure-skip-tls-verify",
                "drop one"
            )
        );
        let trusted = certificates(pem);
        ensure!(
            !trusted.is_empty(),
            advised(
                "the certificate authority holds no PEM certificate",
                "check certificate-authority"
            )
        );
        Ok(Self::Listed(trusted))
    }

    /// Builds a client's TLS settings, with a client certificate if one is given.
    pub fn config(&self, identity: Option<Arc<CertifiedKey>>) -> Result<ClientConfig> {
        let verifier = Arc::new(Verifier {
            trust: self.clone(),
            roots: Default::default(),
        });
        let builder = ClientConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?;
        let builder = builder
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        Ok(match identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        })
    }
}

/// Pairs a client certificate with its key, both in PEM. rustls' usual constructor parses the
/// certificate to compare it with the key, and so refuses X.509 v1.
pub fn identity(certificate: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>> {
    let chain = certificates(certificate);
    ensure!(
        !chain.is_empty(),
        advised(
            "the client certificate is not PEM",
            "check client-certificate"
        )
    );
    let key = PrivateKeyDer::from_pem_slice(key)
        .ok()
        .and_then(|key| ring::sign::any_supported_type(&key).ok());
    let key = key.ok_or_else(|| {
        advised(
            "the client key cannot be used",
            "give an unencrypted PEM key: RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519",
        )
    })?;
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

/// Finds the byte in a DER certificate that says `CA:TRUE`.
fn ca_flag_position(certificate: &[u8]) -> Option<usize> {
    // The identifier of basicConstraints, perhaps "critical", and a sequence that begins with true.
    (0..certificate.len()).find_map(|at| {
        match certificate[at..].strip_prefix(&[6, 3, 0x55, 0x1d, 0x13])? {
            [4, _, 0x30, _, 1, 1, 0xff, ..] => Some(at + 11),
            [1, 1, 0xff, 4, _, 0x30, _, 1, 1, 0xff, ..] => Some(at + 14),
            _ => None,
        }
    })
}

/// Verifies that the server's certificate leads to one of the roots. webpki refuses one that says
/// `CA:TRUE`, and Go does not, so webpki is shown a copy that says otherwise.
fn verify_chain(
    leaf: &CertificateDer,
    roots: &RootCertStore,
    chain: &[CertificateDer],
    now: UnixTime,
) -> Result<(), Error> {
    let mut edited = leaf.to_vec();
    if let Some(position) = ca_flag_position(leaf) {
        edited[position] = 0;
    }
    let unedited = ALGORITHMS.all.iter().map(|&algorithm| Unedited {
        algorithm,
        edited: &edited,
        original: leaf,
    });
    let unedited: Vec<_> = unedited.collect();
    let algorithms: Vec<_> = unedited
        .iter()
        .map(|algorithm| algorithm as Algorithm)
        .collect();
    let copy = CertificateDer::from(&*edited);
    verify_server_cert_signed_by_trust_anchor(
        &ParsedCertificate::try_from(&copy)?,
        roots,
        chain,
        now,
        &algorithms,
    )
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    /// Loaded on first use, since the system's are slow to read.
    roots: std::sync::OnceLock<RootCertStore>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let listed = match &self.trust {
            Trust::Anyone => return Ok(ServerCertVerified::assertion()),
            Trust::System => None,
            Trust::Listed(listed) => Some(listed),
        };
        let roots = self.roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                listed
                    .cloned()
                    .unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
            );
            roots
        });
        let parsed = ParsedCertificate::try_from(leaf)?;
        match verify_chain(leaf, roots, chain, now) {
            // A certificate that is itself trusted needs no issuer. Its dates are checked first,
            // and still count.
            Err(Error::InvalidCertificate(
                CertificateError::UnknownIssuer
                | CertificateError::BadSignature
                | CertificateError::Other(_),
            )) if listed.is_some_and(|listed| listed.contains(leaf)) => {}
            result => result?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signed, &ALGORITHMS)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signed, &ALGORITHMS)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
