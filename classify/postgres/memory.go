package postgres

import (
	"strconv"
	"strings"

	"writegate/classify"
)

// memorySettings gives the bytes that 1 stands for in each setting that claims memory. A multiplier
// of work_mem counts in units that allow it to reach 8.
var memorySettings = map[string]float64{
	"work_mem": 1 << 10, "maintenance_work_mem": 1 << 10, "logical_decoding_work_mem": 1 << 10,
	"gin_pending_list_limit": 1 << 10, "vacuum_buffer_usage_limit": 1 << 10, "temp_buffers": 8 << 10,
	"hash_mem_multiplier": classify.MaxSettingBytes / 8, "hnsw.scan_mem_multiplier": classify.MaxSettingBytes / 8,
}

var memoryUnits = map[string]float64{"B": 1, "kB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}

// memorySetting judges the value of a setting that claims memory.
func (w *walker) memorySetting(name string, value func() (string, bool)) {
	unit, claims := memorySettings[name]
	if !claims {
		return
	}
	text, known := value()
	text = strings.TrimSpace(text)
	digits := strings.TrimRight(text, "BkMGT")
	if suffix := text[len(digits):]; suffix != "" {
		unit = memoryUnits[suffix]
	}
	// The server also reads octal, which is less than the same digits in decimal, and hex, which fails here.
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if small := number*unit <= classify.MaxSettingBytes; !known || err != nil || unit == 0 || !small {
		w.raise(classify.Admin, classify.MemoryReason(name))
	}
}
