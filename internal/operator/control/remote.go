package control

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"writegate/internal/config"
)

const connectTimeout = 10 * time.Second

// NewRemoteClient makes a client of the proxy whose console is at an address. caFile, if not empty, has the
// certificates to trust in place of the system's.
func NewRemoteClient(address, caFile, token string) (*Client, error) {
	base, err := url.Parse(address)
	switch {
	case err != nil || base.Hostname() == "" || base.Scheme != "https" && base.Scheme != "http":
		return nil, errors.New("it must be the console's address, such as https://writegate.example.com:7878")
	case base.User != nil || base.RawQuery != "" || base.Fragment != "":
		return nil, errors.New("it must not have a user, a query or a fragment")
	case base.Scheme == "http" && !config.Loopback(base.Hostname()):
		return nil, errors.New("it must start with https:// unless it is on this machine, since every call carries a token")
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		certificates, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("the certificates to trust cannot be read: %w", err)
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s has no certificate in PEM form", caFile)
		}
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, base, err)
		}
		return conn, nil
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dial, TLSClientConfig: secure, TLSHandshakeTimeout: connectTimeout}
	return newClient(strings.TrimRight(base.String(), "/"), transport, token), nil
}
