package gate

import (
	"context"
	"unsafe"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

// What the gate's own values take of the process's memory.
const (
	// verdictBytes is for each statement of a verdict.
	verdictBytes = 400
	// stepBytes is for each statement of a request that is decided on, and paramBytes for each of its values.
	stepBytes  = 2 << 10
	paramBytes = 64
	// freeBytes is too little to count.
	freeBytes = 64 << 10
	// parsingBytes is how much text may be parsed at once, apart from short ones. A longer text is parsed alone.
	parsingBytes = 128 << 10
)

// takeTurn has long texts wait for each other, since a syntax tree is many times the size of its text.
func (g *Gate) takeTurn(size int) (done func()) {
	if size <= keptKeyBytes {
		return func() {}
	}
	weight := int64(min(size, parsingBytes))
	_ = g.parsing.Acquire(context.Background(), weight) // Only a context's end fails it.
	return func() { g.parsing.Release(weight) }
}

// keepVerdict counts a verdict of many statements, and gives a refusal in its place if there is no room.
func (s *Session) keepVerdict(verdict *classify.Verdict) *classify.Verdict {
	size := len(verdict.Statements) * verdictBytes
	if size <= freeBytes {
		return verdict
	}
	denial := engine.Keep(s.memory, &verdict.Statements[0], size)
	if denial == nil {
		return verdict
	}
	return &classify.Verdict{
		Kind: classify.Unknown, Reason: "is refused", Masked: verdict.Masked, Missing: true,
		Fault: &classify.Fault{Cause: classify.TooComplex, Message: denial.Text},
	}
}

// keepSteps counts what deciding on a request takes for each of its statements, before any of that is made.
func (s *Session) keepSteps(request *engine.Request) *engine.Denial {
	size := 0
	for _, part := range request.Parts {
		size += len(part.Verdict.Statements) * (stepBytes + len(part.Params)*paramBytes)
	}
	if size <= freeBytes {
		return nil
	}
	return engine.Keep(s.memory, &request.Parts[0], size)
}

// keepText counts a request's text, with the copies that storing it and showing it to an operator take. The
// claim lasts as long as the text does, so it covers a card that outlives its call.
func (s *Session) keepText(statements []activity.Statement) *engine.Denial {
	size, longest := 0, ""
	add := func(text string) {
		size += len(text) + 2*escapedSize(text)
		if len(text) > len(longest) {
			longest = text
		}
	}
	for _, statement := range statements {
		add(statement.SQL)
		size += 2 * escapedSize(statement.Body)
		for _, param := range statement.Params {
			if param != nil {
				add(*param)
			}
		}
	}
	if size <= freeBytes || longest == "" {
		return nil
	}
	return engine.Keep(s.memory, unsafe.StringData(longest), size)
}

// escapedSize is the size of a text in JSON, or a little more.
func escapedSize(text string) int {
	size := len(text)
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"', c == '\\', c == '\n', c == '\r', c == '\t':
			size++
		case c < ' ', c == '<', c == '>', c == '&':
			size += len(`\u0000`) - 1
		}
	}
	return size
}

// unjudged is a request that was too large to look into, as the record has it.
func unjudged(request *engine.Request, denial *engine.Denial) *engine.Request {
	part := request.Parts[0]
	verdict := &classify.Verdict{Kind: classify.Unknown, Reason: "is refused", Masked: part.Verdict.Masked}
	return &engine.Request{Parts: []engine.Part{{SQL: part.SQL, Verdict: verdict}}, Charset: request.Charset, Refusal: denial}
}
