package audit

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
)

const (
	// untrimmed is the most that a search gathers beyond its limit.
	untrimmed = 100_000
	// maxTableLists bounds the lists of tables that a search remembers having decoded.
	maxTableLists = 1000
	// blockBufferBytes is how much of a block is read at a time.
	blockBufferBytes = 64 << 10
)

// search is one call of Find.
type search struct {
	filter  activity.Filter
	table   activity.TableName
	plain   []byte
	digests *digests
	found   []ReadRef

	buffer, lowered []byte
	tableLists      map[string][]activity.TableName
}

func (f *ReadFiles) newSearch() *search {
	return &search{digests: f.digests, buffer: make([]byte, blockBufferBytes), tableLists: map[string][]activity.TableName{}}
}

// Find gives the newest entries that match, up to the filter's Limit, newest first.
func (f *ReadFiles) Find(filter activity.Filter) (found []ReadRef, err error) {
	s := f.newSearch()
	s.filter, s.table, s.plain = filter, activity.ParseTable(filter.Table), []byte(activity.PlainPart(filter.Text))
	if filter.AdmitsReads() {
		err = s.stream(f.reads)
	}
	if filter.AdmitsRefusals() && err == nil {
		err = s.stream(f.refusals)
	}
	s.trim()
	return s.found, err
}

// trim sorts what was found: a read is recorded when it ends, so the lines are not quite in order.
func (s *search) trim() {
	slices.SortFunc(s.found, func(a, b ReadRef) int { return b.Compare(a.Ref) })
	if len(s.found) >= s.filter.Limit {
		s.found = s.found[:s.filter.Limit]
		s.filter.Since = s.found[s.filter.Limit-1].Time.Truncate(time.Microsecond)
	}
}

// stream goes through blocks from the last, until one was logged before all that is wanted.
func (s *search) stream(files rotation) error {
	for _, file := range files {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		name := blockName{file: identityOf(file)}
		for name.number = info.Size() / blockBytes; name.number >= 0; name.number-- {
			d := s.digests.get(name)
			if d == nil || d.mayMatch(&s.filter, s.table) {
				if d, err = s.block(file, name, info.Size(), d, s.consider); err != nil {
					return err
				}
			}
			if d.logged > 0 && !s.filter.Since.IsZero() && d.logged < s.filter.Since.UnixMicro() {
				return nil
			}
		}
	}
	return nil
}

// block shows each line of a block to visit, if that is not nil. It gives its digest, which it makes unless it is known.
func (s *search) block(file *os.File, name blockName, size int64, known *digest, visit func(*summary, []byte, ReadRef)) (*digest, error) {
	start, d := name.number*blockBytes, known
	if known == nil {
		d = newDigest()
	}
	var head summary
	err := scanBackFrom(file, min(start+blockBytes, size), s.buffer, false, func(line []byte, offset int64) bool {
		if offset+int64(len(line)) < start {
			return false
		}
		if head.read(line) != nil {
			return true
		}
		if known == nil {
			d.addLine(&head, s.tablesOf(line))
		}
		if visit != nil {
			visit(&head, line, ReadRef{file: file, offset: offset, length: len(line)})
		}
		return true
	})
	if err == nil && known == nil && start+blockBytes <= size {
		s.digests.put(name, d)
	}
	return d, err
}

func (s *search) consider(head *summary, line []byte, at ReadRef) {
	if !head.mayMatch(&s.filter) || s.filter.Table != "" && !slices.ContainsFunc(s.tablesOf(line), s.table.Matches) {
		return
	}
	at.Ref = activity.Ref{ID: string(head.id), Time: parseTime(head.time)}
	if !s.filter.Spans(at.Ref) || !s.hasText(line) {
		return
	}
	if s.found = append(s.found, at); len(s.found)-s.filter.Limit >= min(s.filter.Limit, untrimmed) {
		s.trim()
	}
}

// mayMatch is the part of Filter.Matches that the start of a line answers.
func (s *summary) mayMatch(filter *activity.Filter) bool {
	chooses := func(want string, have []byte) bool { return want == "" || want == string(have) }
	return filter.HasConnection(string(s.connection)) && chooses(filter.Agent, s.agent) && chooses(string(filter.Status), s.status) &&
		(filter.Kind == nil || filter.Kind.String() == string(s.kind)) && (!filter.Writes || classify.Read.String() != string(s.kind))
}

func (s *search) hasText(line []byte) bool {
	if s.filter.Text == "" {
		return true
	}
	_, statements, _ := bytes.Cut(line, []byte(`"statements":`))
	s.lowered = append(s.lowered[:0], statements...)
	for i, c := range s.lowered {
		if 'A' <= c && c <= 'Z' {
			s.lowered[i] = c + 'a' - 'A'
		}
	}
	if !bytes.Contains(s.lowered, s.plain) {
		return false
	}
	decoded, err := decodeRecord(line)
	return err == nil && decoded.HasText(s.filter.Text)
}

// tablesOf gives a line's tables, as a rule without decoding it. The key cannot be inside a string,
// where its quotes would be escaped.
func (s *search) tablesOf(line []byte) []activity.TableName {
	const key = `,"tables":`
	_, rest, found := bytes.Cut(line, []byte(key))
	if !found {
		return nil
	}
	list := rest[:bytes.IndexByte(rest, ']')+1]
	if !bytes.Contains(rest, []byte(key)) {
		if names, ok := s.tableLists[string(list)]; ok {
			return names
		}
		var entry activity.Entry
		if json.Unmarshal(list, &entry.Tables) == nil {
			if len(s.tableLists) == maxTableLists {
				clear(s.tableLists)
			}
			s.tableLists[string(list)] = entry.TableNames()
			return s.tableLists[string(list)]
		}
	}
	decoded, err := decodeRecord(line)
	if err != nil {
		return nil
	}
	return decoded.TableNames()
}
