package codec

const (
	HeaderSize = 4
	// MaxPayload is the size of a packet that another continues.
	MaxPayload = 1<<24 - 1
)

// PayloadSize reads the length in a packet's header.
func PayloadSize(header []byte) int { return int(header[0]) | int(header[1])<<8 | int(header[2])<<16 }

func appendHeader(dst []byte, size int, seq byte) []byte {
	return append(dst, byte(size), byte(size>>8), byte(size>>16), seq)
}
