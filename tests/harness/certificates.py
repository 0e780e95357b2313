"""Certificates for servers on loopback, and for their clients."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


def _write(paths, name, issuer=None, host=LOOPBACK, days_left=30):
    """Without an issuer's name and key it is an authority's own. Gives its name and key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer_name, issuer_key = issuer or (subject, key)
    certificate = (
        x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=10))
        .not_valid_after(now + timedelta(days=days_left))
        .add_extension(x509.SubjectAlternativeName([host]), critical=False)
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
        .sign(issuer_key, hashes.SHA256())
    )
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    paths[0].write_bytes(certificate.public_bytes(PEM))
    paths[1].write_bytes(key.private_bytes(PEM, *plain))
    return subject, key


def self_signed(directory):
    """Makes cert.pem and key.pem, for 127.0.0.1."""
    paths = directory / "cert.pem", directory / "key.pem"
    _write(paths, "peer")
    return paths


class Authority:
    def __init__(self, directory, name="authority"):
        self.directory, self.certificate = directory, directory / f"{name}.pem"
        self.issuer = _write([self.certificate, directory / f"{name}.key"], name)

    def issue(self, name, host=None, days_left=30):
        """Gives the paths of the certificate and its key, which replace any of this name."""
        paths = self.directory / f"{name}.pem", self.directory / f"{name}.key"
        _write(paths, name, self.issuer, x509.DNSName(host) if host else LOOPBACK, days_left)
        return paths
