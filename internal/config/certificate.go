package config

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
)

// The self-signed pair's files in the state directory.
const (
	CertFile = "tls-cert.pem"
	KeyFile  = "tls-key.pem"
)

// Certificate loads the listeners' pair. With none configured it is a self-signed one, made on the
// first call and kept in the state directory, which must exist.
func (c *Config) Certificate() (tls.Certificate, error) {
	cert, key := c.TLS.Cert, c.TLS.Key
	if cert == "" {
		cert, key = filepath.Join(c.StateDir, CertFile), filepath.Join(c.StateDir, KeyFile)
		if _, err := os.Stat(cert); errors.Is(err, fs.ErrNotExist) {
			if err := selfSign(cert, key, c.hosts()); err != nil {
				return tls.Certificate{}, fmt.Errorf("cannot make a TLS certificate: %w", err)
			}
		}
	}
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("cannot load the TLS certificate %s and its key: %w", cert, err)
	}
	return pair, nil
}

// hosts lists the names by which clients may reach this proxy.
func (c *Config) hosts() []string {
	hosts := []string{
		"localhost", "127.0.0.1", "::1",
		// The service in the compose file, and in the Kubernetes manifests.
		"writegate", "writegate.writegate", "writegate.writegate.svc", "writegate.writegate.svc.cluster.local",
	}
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
	}
	if console, err := url.Parse(c.ConsoleLink()); err == nil {
		hosts = append(hosts, console.Hostname())
	}
	for _, connection := range c.Connections {
		host, _, _ := net.SplitHostPort(connection.Listen)
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return everyInterface(host) || !validHost(host) })
}

// selfSign writes the certificate last, so that where it exists the key does too.
func selfSign(certPath, keyPath string, hosts []string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "writegate"},
		NotBefore:             time.Now().Add(-24 * time.Hour),
		NotAfter:              time.Now().AddDate(10, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := writePEM(keyPath, "PRIVATE KEY", private); err != nil {
		return err
	}
	return writePEM(certPath, "CERTIFICATE", cert)
}

func writePEM(path, kind string, der []byte) error {
	return renameio.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600,
		renameio.WithTempDir(filepath.Dir(path)))
}
