//! The signatures that a server may use: ring's, and the ECDSA forms that Go has and ring lacks.

use std::sync::LazyLock;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use rustls::SignatureScheme::{
    ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ECDSA_NISTP521_SHA512,
};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::alg_id::{
    ECDSA_P256, ECDSA_P384, ECDSA_P521, ECDSA_SHA256, ECDSA_SHA384, ECDSA_SHA512,
};
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm};
use sha2::{Digest, Sha256, Sha384, Sha512};

/// A way to verify a signature.
pub type Algorithm<'a> = &'a dyn SignatureVerificationAlgorithm;

/// All algorithms that are accepted, and which of them serve each TLS signature scheme.
pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let ring = super::tls::provider().signature_verification_algorithms;
    let p521_sha256: Algorithm = &Ecdsa(ECDSA_P521, ECDSA_SHA256);
    let p521_sha384: Algorithm = &Ecdsa(ECDSA_P521, ECDSA_SHA384);
    // TLS 1.3 takes only the first of a scheme's algorithms.
    let sha512: &[Algorithm] = &[
        &Ecdsa(ECDSA_P521, ECDSA_SHA512),
        &Ecdsa(ECDSA_P384, ECDSA_SHA512),
        &Ecdsa(ECDSA_P256, ECDSA_SHA512),
    ];
    let mapping = ring.mapping.iter().map(|&(scheme, known)| match scheme {
        ECDSA_NISTP256_SHA256 => (scheme, &*[known, &[p521_sha256]].concat().leak()),
        ECDSA_NISTP384_SHA384 => (scheme, &*[known, &[p521_sha384]].concat().leak()),
        _ => (scheme, known),
    });
    WebPkiSupportedAlgorithms {
        all: [ring.all, sha512, &[p521_sha256, p521_sha384]]
            .concat()
            .leak(),
        mapping: mapping
            .chain([(ECDSA_NISTP521_SHA512, sha512)])
            .collect::<Vec<_>>()
            .leak(),
    }
});

/// ECDSA with this curve and this hash.
#[derive(Debug)]
struct Ecdsa(AlgorithmIdentifier, AlgorithmIdentifier);

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let hash = match self.1 {
            hash if hash == ECDSA_SHA256 => Sha256::digest(message).to_vec(),
            hash if hash == ECDSA_SHA384 => Sha384::digest(message).to_vec(),
            _ => Sha512::digest(message).to_vec(),
        };
        macro_rules! verify {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    key.verify_prehash(&hash, &$curve::ecdsa::Signature::from_der(signature)?)
                })
            };
        }
        let verdict = match self.0 {
            curve if curve == ECDSA_P256 => verify!(p256),
            curve if curve == ECDSA_P384 => verify!(p384),
            _ => verify!(p521),
        };
        verdict.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.1
    }
}

/// Verifies the signature of an edited certificate against the bytes that it had before the edit.
/// The edit must keep its length.
#[derive(Debug)]
pub struct Unedited<'a> {
    /// The algorithm that does the verifying.
    pub algorithm: Algorithm<'a>,
    /// The certificate as webpki sees it.
    pub edited: &'a [u8],
    /// The certificate as the server sent it.
    pub original: &'a [u8],
}

impl SignatureVerificationAlgorithm for Unedited<'_> {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let start = self
            .edited
            .windows(message.len().max(1))
            .position(|part| part == message);
        let signed = match start {
            Some(start) => &self.original[start..][..message.len()],
            None => message,
        };
        self.algorithm.verify_signature(key, signed, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
