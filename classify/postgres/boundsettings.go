package postgres

import (
	"regexp"
	"slices"
	"strconv"

	"writegate/classify"
)

const computedSetting = "set_config() needs a literal or a bound value as the setting's name, " +
	"since a computed one could switch the read-only guard off"

// plainSettingName matches the names that no conversion to text would trim or cut.
var plainSettingName = regexp.MustCompile(`^[A-Za-z_][\w.$-]{0,62}$`)

// parameterNumber gives the number of the parameter that an expression is, or 0.
func parameterNumber(n *node) int {
	number, err := strconv.ParseUint(n.str("number"), 10, 16)
	if !n.is("ParamRef") || err != nil {
		return 0
	}
	return int(number)
}

// deferSetting leaves set_config($1, value, local) for WithSettings, and reports whether it did.
func (w *walker) deferSetting(args []node) bool {
	// With more arguments, the server could drop the first.
	if !w.bindable || len(args) != 3 {
		return false
	}
	call := classify.BoundSetting{NameParam: parameterNumber(w.uncast(&args[0], "text")), Vouched: w.vouchedSettings}
	if call.NameParam == 0 {
		return false
	}
	call.ValueParam = parameterNumber(&args[1])
	call.Value, call.Literal = w.constant(&args[1])
	w.boundSettings = append(w.boundSettings, call)
	w.traits |= classify.Settings
	return true
}

// judgeBoundSettings judges deferred calls. text gives a parameter's value, and reports whether it is known.
func (w *walker) judgeBoundSettings(calls []classify.BoundSetting, text func(param int) (string, bool)) {
	for _, call := range calls {
		name, known := text(call.NameParam)
		if !known || !plainSettingName.MatchString(name) {
			w.forbid("the value that is bound as set_config()'s first argument must be the name of a setting")
			return
		}
		w.setting(name, func() (string, bool) {
			if call.ValueParam > 0 {
				return text(call.ValueParam)
			}
			return call.Value, call.Literal
		})
	}
}

// WithSettings completes the verdict on a prepared statement that binds the names of settings. text gives
// the value of a parameter, counted from 1, and reports whether it has one.
func WithSettings(verdict *classify.Verdict, text func(param int) (string, bool)) *classify.Verdict {
	if len(verdict.Statements) != 1 || len(verdict.Statements[0].BoundSettings) == 0 || verdict.Fault != nil {
		return verdict
	}
	whole := *verdict
	whole.Statements = slices.Clone(verdict.Statements)
	s := &whole.Statements[0]
	w := walker{classifier: &classifier{vouchedSettings: s.BoundSettings[0].Vouched}}
	w.judgeBoundSettings(s.BoundSettings, text)
	w.settle()
	s.Traits |= w.traits
	if w.kind > s.Kind {
		s.Kind, s.Reason, s.Traits = w.kind, w.reason, s.Traits&^(classify.Unfenced|classify.Rowless)
	}
	whole.Kind, whole.Reason, whole.Fault = s.Kind, s.Reason, w.fault
	return &whole
}
