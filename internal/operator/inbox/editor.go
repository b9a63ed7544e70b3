package inbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	tea "charm.land/bubbletea/v2"

	"writegate/internal/operator/render"
)

// edited is what the operator's editor made of a card's text.
type edited struct {
	id, sql string
	err     error
}

// edit hands the terminal to the operator's editor, with the last draft if there is one.
func (m *model) edit() tea.Cmd {
	if m.card.Editable == "" {
		m.notice = render.Cell{Text: "This request cannot be edited.", Tone: render.Caution}
		return nil
	}
	path, err := writeDraft(cmp.Or(m.draft, m.card.Editable))
	if err != nil {
		m.notice = render.Cell{Text: err.Error(), Tone: render.Danger}
		return nil
	}
	id := m.card.ID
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
		return edited{id, strings.TrimSpace(string(text)), err}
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

// reviewEdit shows an edit for confirmation, if its card is still the one being edited.
func (m *model) reviewEdit(edit edited) {
	if m.stage != editing || !m.showing(edit.id) {
		return
	}
	m.deafen()
	switch {
	case edit.err != nil:
		m.notice = render.Cell{Text: edit.err.Error(), Tone: render.Danger}
	case edit.sql == "" || edit.sql == strings.TrimSpace(m.card.Editable):
		m.draft, m.notice = "", render.Cell{Text: "Nothing was changed.", Tone: render.Caution}
	default:
		m.draft = edit.sql
		m.enter(confirmEdit)
		return
	}
	m.enter(reading)
}
