package guard

import (
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
)

// Failure gives the error that a client gets for err, if err fails one statement and leaves
// the session fit for use.
func Failure(err error) (*mysql.MyError, bool) {
	if err == nil {
		return nil, false
	}
	if denial, ok := errors.AsType[*engine.Denial](err); ok {
		return &mysql.MyError{Code: denial.Code.MySQL, State: denial.Code.MySQLState, Message: denial.Error()}, true
	}
	return errors.AsType[*mysql.MyError](err)
}
