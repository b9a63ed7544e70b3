package control

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWideningThatIsLateOrUnfoundedChangesNothing(t *testing.T) {
	backend := newFake(t)
	for _, c := range [][3]string{
		{"unlock", `{"not_after": "2020-01-01T00:00:00Z"}`, "too late"},
		{"mode", `{"mode": "full-access", "not_after": "2020-01-01T00:00:00Z"}`, "too late"},
		{"unlock", `{"mode": "full-access", "extend": true}`, "nothing to extend"},
	} {
		response := send(t, Handler(backend), "POST /v1/connections/shop/"+c[0], c[1], "Bearer "+goodToken)
		assert.Equal(t, http.StatusConflict, response.Code)
		assert.Contains(t, response.Body.String(), c[2])
	}
	assert.Empty(t, backend.calls)
}
