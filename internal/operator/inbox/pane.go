package inbox

import "writegate/internal/operator/render"

// pane scrolls through rendered lines, and remembers how many it has shown with none skipped.
type pane struct {
	lines             []string
	top, height, seen int
}

// scroll moves for a key, and reports whether it is one that scrolls.
func (p *pane) scroll(key string) bool {
	switch key {
	case "down", "j":
		p.top++
	case "up", "k":
		p.top--
	case "pgdown", "space":
		p.top += p.height
	case "pgup", "b":
		p.top -= p.height
	case "end", "G":
		p.top = len(p.lines)
	case "home", "g":
		p.top = 0
	default:
		return false
	}
	return true
}

// fit keeps the window within the lines. It follows every change.
func (p *pane) fit(height int) {
	p.height = height
	p.top = max(min(p.top, len(p.lines)-height), 0)
	if p.top <= p.seen {
		p.seen = max(p.seen, p.bottom())
	}
}

func (p *pane) bottom() int { return min(p.top+p.height, len(p.lines)) }

func (p *pane) window() []string { return p.lines[p.top:p.bottom()] }

// unseenSQL counts the lines of SQL and values from the first line that has not been on screen.
func (p *pane) unseenSQL() int {
	count := 0
	for _, line := range p.lines[min(p.seen, len(p.lines)):] {
		if render.Quoted(line) {
			count++
		}
	}
	return count
}
