package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// systemRoots is libpq's value of sslrootcert for the machine's own trust store.
const systemRoots = "system"

// SSLMode is the URL's sslmode, or its default: verify-full, except on loopback with no certificate
// named, where TLS is used only if the server insists.
func (u Upstream) SSLMode() string {
	network, _ := u.Network()
	switch {
	case u.Params["sslmode"] != "":
		return u.Params["sslmode"]
	case network == "unix":
		return "disable"
	case Loopback(u.Host) && u.Params["sslrootcert"] == "" && u.Params["sslcert"] == "":
		return "allow"
	}
	return "verify-full"
}

// TLSAttempts lists the ways to connect, in order; nil is plaintext. The modes are libpq's. Files are
// read at each call, so a renewed certificate needs no reload.
func (u Upstream) TLSAttempts() ([]*tls.Config, error) {
	config, err := u.tlsFiles()
	if err != nil {
		return nil, err
	}
	mode := u.SSLMode()
	if mode == "verify-full" {
		return []*tls.Config{config}, nil
	}
	// Anyone can get a certificate that the machine's store trusts, so only the host name tells servers apart.
	switch roots := u.Params["sslrootcert"]; {
	case mode == "verify-ca" && (roots == "" || roots == systemRoots):
		return nil, errors.New("sslmode=verify-ca needs sslrootcert to name a CA file, since it would otherwise accept " +
			"any publicly trusted certificate; name the file, or use sslmode=verify-full")
	case roots == systemRoots:
		return nil, errors.New("sslrootcert=system needs sslmode=verify-full, since a weaker mode would accept " +
			"any publicly trusted certificate")
	}
	// The weaker modes skip the host name, which crypto/tls allows only by skipping everything.
	config.InsecureSkipVerify = true
	if u.Params["sslrootcert"] != "" {
		config.VerifyConnection = verifyChain(config.RootCAs)
	}
	switch mode {
	case "disable":
		return []*tls.Config{nil}, nil
	case "allow":
		return []*tls.Config{nil, config}, nil
	case "prefer":
		return []*tls.Config{config, nil}, nil
	case "require", "verify-ca":
		return []*tls.Config{config}, nil
	}
	return nil, errors.New("the URL's sslmode must be disable, allow, prefer, require, verify-ca or verify-full")
}

func (u Upstream) tlsFiles() (*tls.Config, error) {
	config := &tls.Config{ServerName: u.Host, MinVersion: tls.VersionTLS12}
	if path := u.Params["sslrootcert"]; path != "" && path != systemRoots {
		roots, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read sslrootcert: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("sslrootcert %s holds no PEM certificate", path)
		}
	}
	cert, key := u.Params["sslcert"], u.Params["sslkey"]
	if (cert == "") != (key == "") {
		return nil, errors.New("the URL needs both sslcert and sslkey, or neither")
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("cannot load sslcert and sslkey: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}
