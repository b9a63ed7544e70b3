package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	tea "charm.land/bubbletea/v2"

	"writegate/internal/activity"
	"writegate/internal/operator/render"
)

// edited is what the operator's editor made of a card's text.
type edited struct {
	id, original, sql string
	err               error
}

// previewed is a card as it would be with an edit.
type previewed struct {
	id   string
	card *activity.Entry
	err  error
}

// edit hands the terminal to the operator's editor, with the last draft if there is one.
func (m *model) edit() tea.Cmd {
	if m.card.Editable == "" {
		m.notice = render.Cell{Text: "This request cannot be edited.", Tone: render.Caution}
		return nil
	}
	path, err := writeDraft(cmp.Or(m.drafts[m.card.Editable], m.card.Editable))
	if err != nil {
		m.notice = render.Cell{Text: err.Error(), Tone: render.Danger}
		return nil
	}
	id, original := m.card.ID, m.card.Editable
	m.enter(editing)
	// The variable may hold arguments, so a shell reads it, as other tools have it.
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	command := exec.CommandContext(m.ctx, "sh", "-c", editor+` "$1"`, "sh", path)
	return tea.ExecProcess(command, func(err error) tea.Msg {
		defer func() { _ = os.Remove(path) }()
		if err != nil {
			return edited{id: id, err: fmt.Errorf("the editor %s: %w", editor, err)}
		}
		text, err := os.ReadFile(path)
		return edited{id, original, strings.TrimSpace(string(text)), err}
	})
}

func writeDraft(sql string) (path string, err error) {
	file, err := os.CreateTemp("", "writegate-*.sql")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(sql + "\n")
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return "", err
	}
	return file.Name(), nil
}

// previewEdit keeps an edit as a draft, and has it counted if its card is still the one being edited.
func (m *model) previewEdit(edit edited) tea.Cmd {
	changed := edit.sql != "" && edit.sql != strings.TrimSpace(edit.original)
	if changed {
		m.drafts[edit.original] = edit.sql
	}
	if m.stage != editing || !m.showing(edit.id) {
		return nil
	}
	m.deafen()
	switch {
	case edit.err != nil:
		m.notice = render.Cell{Text: edit.err.Error(), Tone: render.Danger}
	case !changed:
		delete(m.drafts, edit.original)
		m.notice = render.Cell{Text: "Nothing was changed.", Tone: render.Caution}
	default:
		m.enter(previewing)
		return m.call(func(ctx context.Context) tea.Msg {
			card, err := m.proxy.Preview(ctx, edit.id, edit.sql)
			card.Editable, card.Original = edit.sql, nil
			return previewed{edit.id, &card, err}
		})
	}
	m.enter(reading)
	return nil
}

// reviewEdit shows an edit's preview for confirmation.
func (m *model) reviewEdit(preview previewed) {
	if m.stage != previewing || !m.showing(preview.id) {
		return
	}
	m.deafen()
	if preview.err != nil {
		m.notice = render.Cell{Text: preview.err.Error(), Tone: render.Danger}
		m.enter(reading)
		return
	}
	m.preview, m.revision = preview.card, m.card.Revision
	m.enter(confirmEdit)
}
