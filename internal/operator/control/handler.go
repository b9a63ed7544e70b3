package control

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"writegate/approvals"
	"writegate/internal/operator/roles"
)

const (
	smallBody = 64 << 10
	// sqlBody is for a body that carries SQL. Those past smallBody take turns.
	sqlBody = 16 << 20

	readTimeout = 30 * time.Second
	// stallTimeout is how long a client may accept nothing before it is dropped.
	stallTimeout = 10 * time.Second
)

// Error is an answer of the API other than success.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func failure(status int, format string, args ...any) *Error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

// api serves a Backend.
type api struct {
	backend  Backend
	identify Identify
}

// Handler serves the API on the control socket, where only what widens access needs a token.
func Handler(backend Backend) http.Handler {
	return HandlerFor(backend, func(r *http.Request) (roles.Operator, error) {
		if operator, ok := BearerOf(backend, r); ok {
			return operator, nil
		}
		return backend.Config().Tokenless(), nil
	})
}

// HandlerFor serves the API to the callers that identify lets in.
func HandlerFor(backend Backend, identify Identify) http.Handler {
	api := &api{backend, identify}
	return api.mux(api.routes())
}

// call is one request to the API.
type call struct {
	*http.Request
	writer http.ResponseWriter
	caller roles.Operator
	// operator is the caller's name, which is empty for one with no token.
	operator string
}

// route answers with a value to send as JSON, nil for no content, or a stream.
type route struct {
	pattern string
	// needs is roles.Administer unless the route says otherwise.
	needs  roles.Right
	answer func(call) (any, error)
}

// stream is an answer that writes itself.
type stream func()

func (a *api) mux(routes []route) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		method, path, _ := strings.Cut(route.pattern, " ")
		mux.Handle(route.pattern, a.serve(route))
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", method)
			replyError(w, failure(http.StatusMethodNotAllowed, "this route takes %s, not %s", method, r.Method))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		replyError(w, failure(http.StatusNotFound, "there is no route %q", r.URL.Path))
	})
	return mux
}

func (a *api) serve(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
		}
		caller, err := a.identify(r)
		c := call{r, w, caller, caller.Name}
		if err == nil {
			err = a.authorize(c, route)
		}
		if err != nil {
			replyError(w, err)
			return
		}
		if r.Method != http.MethodGet && (r.ContentLength < 0 || r.ContentLength > smallBody) {
			if largeBodies.Acquire(r.Context(), 1) != nil {
				return
			}
			defer largeBodies.Release(1)
		}
		answer, err := route.answer(c)
		if err == nil {
			answer, err = shown(caller, answer)
		}
		if err != nil {
			replyError(w, err)
			return
		}
		switch answer := answer.(type) {
		case nil:
			w.WriteHeader(http.StatusNoContent)
		case stream:
			answer()
		default:
			reply(w, http.StatusOK, answer)
		}
	}
}

// largeBodies bounds the memory that operators' calls take together.
var largeBodies = semaphore.NewWeighted(2)

// decode reads the body, which may be empty, into a struct.
func (c call) decode(limit int64, into any) error {
	body, err := io.ReadAll(http.MaxBytesReader(c.writer, c.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return failure(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", limit)
	}
	if err != nil {
		return failure(http.StatusBadRequest, "reading the body: %v", err)
	}
	// The decoder would quietly replace such bytes, and an edit must run as it was written.
	if !utf8.Valid(body) {
		return failure(http.StatusBadRequest, "the body is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return failure(http.StatusBadRequest, "the body is not what this route takes: %v", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return failure(http.StatusBadRequest, "the body goes on after its JSON object")
	}
	return nil
}

func replyError(w http.ResponseWriter, err error) {
	answer, ok := errors.AsType[*Error](err)
	switch {
	case ok:
	case errors.Is(err, ErrNotFound), errors.Is(err, approvals.ErrNotPending):
		answer = &Error{http.StatusNotFound, err.Error()}
	case errors.Is(err, approvals.ErrAdminOnly):
		answer = &Error{http.StatusForbidden, err.Error()}
	default:
		answer = &Error{http.StatusConflict, err.Error()}
	}
	reply(w, answer.Status, answer)
}

func jsonHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
}

func reply(w http.ResponseWriter, status int, value any) {
	jsonHeaders(w)
	w.WriteHeader(status)
	// The only failure left is a client that has gone.
	if out := bufio.NewWriter(impatient{w}); writeJSON(out, value) == nil {
		_ = out.WriteByte('\n')
		_ = out.Flush()
	}
}

// impatient fails when the client stalls, however long a large answer takes in all.
type impatient struct{ http.ResponseWriter }

func (w impatient) Write(p []byte) (written int, err error) {
	const piece = 64 << 10
	controller := http.NewResponseController(w.ResponseWriter)
	for written < len(p) && err == nil {
		_ = controller.SetWriteDeadline(time.Now().Add(stallTimeout))
		var n int
		n, err = w.ResponseWriter.Write(p[written:min(written+piece, len(p))])
		written += n
	}
	return written, err
}
