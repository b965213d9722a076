"""Authorities and certificates of a test's own, made by the `openssl` program."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

LOCAL_NAMES = "DNS:localhost,IP:127.0.0.1"


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path

    def issue(self, name: str, hosts: str = LOCAL_NAMES, *, authority: bool = False) -> "Identity":
        """The new certificate's file has its chain too."""
        options = ["-CA", self.certificate, "-CAkey", self.key]
        if not authority:
            options += ["-addext", f"subjectAltName={hosts}"]
        issued = make(self.certificate.parent, name, authority, *options)
        issued.certificate.write_text(issued.certificate.read_text() + self.certificate.read_text())
        return issued

    def flags(self, clients: "Identity | None" = None) -> list[str]:
        """To serve both ports as this identity, and only to those whom `clients` vouches for."""
        values = {"server-cert": self.certificate, "server-key": self.key, "use-ssl": 1}
        if clients:
            values |= {"root-cert": clients.certificate, "use-ssl-mutual": 1}
        return [f"--{port}-{k}={v}" for port in ("http", "grpc") for k, v in values.items()]

    def trusted(self, own: "Identity | None" = None, protocol: str = "") -> ssl.SSLContext:
        """For a client that trusts this authority."""
        context = ssl.create_default_context(cafile=self.certificate)
        if own:
            context.load_cert_chain(own.certificate, own.key)
        if protocol:
            context.set_alpn_protocols([protocol])
        return context


def make(folder: Path, name: str, authority: bool, *options: str | Path) -> Identity:
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-config", "/dev/null", "-subj", f"/CN={name}", "-nodes"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-days", "30"]
    command += ["-addext", f"basicConstraints=critical,CA:{str(authority).upper()}"]
    command += ["-addext", f"keyUsage={'keyCertSign' if authority else 'digitalSignature'}"]
    files = ["-out", made.certificate, "-keyout", made.key]
    subprocess.run([*command, *files, *options], check=True, capture_output=True)
    return made


def make_authority(folder: Path, name: str = "authority") -> Identity:
    return make(folder, name, True)


@dataclass(frozen=True)
class Identities:
    root: Identity
    server: Identity  # by way of an intermediate authority
    client: Identity
    other_root: Identity
    stranger: Identity  # whom only that one vouches for


def make_identities(folder: Path) -> Identities:
    root, other = make_authority(folder), make_authority(folder, "other")
    server = root.issue("intermediate", authority=True).issue("server")
    return Identities(root, server, root.issue("client"), other, other.issue("stranger"))
