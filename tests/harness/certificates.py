import subprocess


def self_signed(directory):
    """Makes cert.pem and key.pem, for 127.0.0.1."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=peer"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(f"openssl {request} {files}".split(), cwd=directory, check=True)
    return directory / "cert.pem", directory / "key.pem"
