package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"writegate/internal/config"
)

const (
	queueLength   = 256
	tryTimeout    = 10 * time.Second
	maxRetryAfter = 60
)

type retries struct {
	first time.Duration
	tries uint
}

// receiver has its own queue and goroutine, so that it holds up no other and gets events in order.
type receiver struct {
	config.Receiver
	queue  chan *message
	client *http.Client
	abort  func()
}

func (n *Notifier) start(c config.Receiver) *receiver {
	ctx, abort := context.WithCancel(n.ctx)
	r := &receiver{Receiver: c, queue: make(chan *message, queueLength), abort: abort, client: &http.Client{
		Timeout:   tryTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute},
		// A redirect would take a signed message somewhere that the config does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	n.workers.Go(func() {
		defer r.client.CloseIdleConnections()
		for m := range r.queue {
			if err := r.deliver(ctx, m, n.retries); err != nil {
				n.failed(m.Connection)
				n.logger.Warn("a notification was not delivered", "receiver", r.Name, "event", m.Event,
					"connection", m.Connection, "error", err)
			}
		}
	})
	return r
}

func (r *receiver) deliver(ctx context.Context, m *message, policy retries) error {
	var content any = m
	if r.Format == config.Slack {
		content = m.slack()
	}
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = policy.first, 2
	_, err = backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, r.post(ctx, body) },
		backoff.WithBackOff(pauses), backoff.WithMaxTries(policy.tries))
	return err
}

func (r *receiver) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(errors.New("its URL is not valid"))
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "writegate")
	if r.Secret != "" {
		timestamp := strconv.FormatInt(time.Now().Unix(), 10)
		mac := hmac.New(sha256.New, []byte(r.Secret))
		mac.Write(append([]byte(timestamp+"."), body...))
		request.Header.Set("X-Writegate-Timestamp", timestamp)
		request.Header.Set("X-Writegate-Signature", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	}
	response, err := r.client.Do(request)
	if err != nil {
		return withoutAddress(err)
	}
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10)
	_ = response.Body.Close()
	return judge(response)
}

// judge says whether an answer is a success, worth another try, or final.
func judge(response *http.Response) error {
	status := response.StatusCode
	err := fmt.Errorf("it answered with status %d", status)
	switch {
	case status/100 == 2:
		return nil
	case status/100 != 5 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout:
		return backoff.Permanent(err)
	}
	if seconds, bad := strconv.Atoi(response.Header.Get("Retry-After")); bad == nil && seconds > 0 {
		return fmt.Errorf("%w: %w", err, backoff.RetryAfter(min(seconds, maxRetryAfter)))
	}
	return err
}

// withoutAddress words a failure afresh. The errors of net and net/http quote the URL or its host,
// and whoever knows a Slack URL can post to it.
func withoutAddress(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("its host name could not be resolved")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("its TLS certificate is not trusted, has expired, or is for another host")
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call
	}
	if os.IsTimeout(err) {
		return errors.New("it did not answer in time")
	}
	return errors.New("the connection ended without an HTTP answer")
}
