package postgres

/*
#include <pthread.h>

extern void writegateServeParses(void);

static void *serve_parses(void *unused) {
	writegateServeParses();
	return NULL;
}

static int start_parser_thread(size_t stack) {
	pthread_attr_t attr;
	pthread_t thread;
	int err = pthread_attr_init(&attr);
	if (err) return err;
	err = pthread_attr_setstacksize(&attr, stack);
	if (!err) err = pthread_create(&thread, &attr, serve_parses, NULL);
	pthread_attr_destroy(&attr);
	return err;
}
*/
import "C"

import (
	"fmt"
	"sync"
	"syscall"
)

// largeStack is many times what the parser needs for maxDepth.
const largeStack = 64 << 20

var parserThread struct {
	sync.Mutex
	started bool
}

var parserJobs = make(chan func())

// onLargeStack runs job on a thread whose C stack does not depend on `ulimit -s`. Jobs run one at a
// time, which also bounds the memory that large statements take together.
func onLargeStack(job func()) error {
	parserThread.Lock()
	defer parserThread.Unlock()
	if !parserThread.started {
		if errno := C.start_parser_thread(largeStack); errno != 0 {
			return fmt.Errorf("cannot start the parser's thread: %w", syscall.Errno(errno))
		}
		parserThread.started = true
	}
	done := make(chan struct{})
	parserJobs <- func() {
		defer close(done)
		job()
	}
	<-done
	return nil
}

//export writegateServeParses
func writegateServeParses() {
	for job := range parserJobs {
		job()
	}
}
