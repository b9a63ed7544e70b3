package audit

import (
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	"writegate/internal/activity"
)

// line is a record on its way to the chain.
type line struct {
	object []byte
	texts  activity.LongTexts
}

func newLine(b body) (l *line, err error) {
	l = &line{}
	b.Entry = l.texts.SetAside(b.Entry)
	l.object, err = activity.Marshal(&b)
	return l, err
}

// seal writes the whole line and fills in to.Hash. A failure is the writer's to remember.
func (l *line) seal(w io.Writer, logged time.Time, to *link) {
	hash := sha256.New()
	hashed := io.MultiWriter(hash, w)
	fmt.Fprint(hashed, opening, logged.UTC().Format(time.RFC3339Nano), `",`)
	l.texts.Write(hashed, l.object[1:len(l.object)-1], appendString)
	fmt.Fprintf(hashed, linkKey+`%d,"prev":%q`, to.Seq, to.Prev)
	to.Hash = fmt.Sprintf("%x", hash.Sum(nil))
	fmt.Fprint(w, hashKey, to.Hash, "\"}\n")
}
