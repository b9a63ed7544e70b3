package mysql

import (
	"slices"
	"strconv"
	"strings"

	"writegate/classify"
)

// memorySettings are the session variables that size a buffer, or cap memory, in bytes.
var memorySettings = strings.Fields(`aria_sort_buffer_size bulk_insert_buffer_size connection_memory_chunk_size
	connection_memory_limit histogram_generation_max_mem_size innodb_ddl_buffer_size
	join_buffer_size join_buffer_space_limit max_heap_table_size max_rowid_filter_size max_session_mem_used
	mrr_buffer_size myisam_sort_buffer_size optimizer_trace_max_mem_size parser_max_mem_size preload_buffer_size
	query_alloc_block_size query_prealloc_size range_alloc_block_size range_optimizer_max_mem_size read_buffer_size
	read_rnd_buffer_size rowid_merge_buff_size select_into_buffer_size set_operations_buffer_size sort_buffer_size
	tmp_memory_table_size tmp_table_size transaction_alloc_block_size transaction_prealloc_size`)

// claimsMemory reports whether an assignment may claim more of the server's memory than a read may.
func (p *parser) claimsMemory(name string, v value) bool {
	if !slices.Contains(memorySettings, name) {
		return false
	}
	p.particular = true
	if v.form == byDefault {
		return false
	}
	// A hint's number may end in a unit.
	digits, shift := v.text, 0
	if n := len(digits); n > 0 {
		if shift = 10 * (1 + strings.IndexByte("kmg", digits[n-1])); shift > 0 {
			digits = digits[:n-1]
		}
	}
	bytes, err := strconv.ParseUint(digits, 10, 64)
	unlimited := bytes == 0 && name == "range_optimizer_max_mem_size"
	return err != nil || unlimited || bytes > classify.MaxSettingBytes>>shift
}
