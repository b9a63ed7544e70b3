package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
)

func TestSpansCountUTF16AndStopAtDoubt(t *testing.T) {
	assert.Equal(t, []span{{"string", 0, 4}, {"keyword", 5, 7}, {"comment", 8, 12}}, spans(classify.Postgres, "'😀' or -- é"))
	assert.Equal(t, []span{{"keyword", 0, 6}}, spans(classify.MySQL, `SELECT '\', 1 -- ', 2`))
	assert.Equal(t, "DROP", verb(classify.MySQL, "# c\ndrop table t"))
	assert.Equal(t, "other", verb(classify.MySQL, "/*! DROP TABLE t */ SELECT 1"))
}

func TestSpansNeedALogin(t *testing.T) {
	reply := httptest.NewRecorder()
	readTexts(&logins{}, spans)(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("{}")))
	assert.Equal(t, http.StatusUnauthorized, reply.Code)
}
