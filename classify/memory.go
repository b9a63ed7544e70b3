package classify

// MaxSettingBytes is the most of the server's memory that a read may ask for with one setting.
const MaxSettingBytes = 256 << 20

// MemoryReason is the Reason of a statement that sets a memory setting to more, or to a value that cannot be read.
func MemoryReason(setting string) string {
	return "sets " + setting + " to a value that may claim more than 256 MB of the server's memory; give it a smaller, literal value"
}
