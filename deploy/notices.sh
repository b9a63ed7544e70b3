#!/bin/bash
# Prints the licences of Go and of every module that is linked into the binary.
set -euo pipefail
cd "$(dirname "$0")/.."

# notice prints a title and the licence files in a directory. A module without one fails the build.
notice() {
  local files
  files=$(find -L "$2" -maxdepth "$3" -type f ! -name '*.go' \
    \( -iname 'licen[sc]e*' -o -iname 'copying*' -o -iname 'copyright*' -o -iname 'notice*' -o -iname 'patents*' \) | LC_ALL=C sort)
  if [[ -z $files ]]; then
    echo "$1 has no licence file in $2" >&2
    return 1
  fi
  printf '\n======== %s ========\n' "$1"
  while read -r file; do
    printf '\n-- %s --\n\n' "${file#"$2"/}"
    cat "$file"
  done <<<"$files"
}

echo "writegate includes the following software, under these licences."
# Go's distributors do not all keep its licence in GOROOT. The Go project's modules have the same one.
notice "Go $(go env GOVERSION)" "$(go list -m -f '{{.Dir}}' golang.org/x/sys)" 1
CGO_ENABLED=1 go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/writegate |
  LC_ALL=C sort -u | while read -r path version dir; do
  notice "$path $version" "$dir" 3
done

# The parser's module bundles two C libraries, whose licences are the first comments of their sources.
parser=$(go list -m -f '{{.Dir}}' github.com/pganalyze/pg_query_go/v6)/parser
for library in protobuf-c xxhash; do
  printf '\n======== %s ========\n\n' "$library"
  sed '/\*\//q' "$parser/$library.c"
done
