#!/bin/sh
# Writes fresh secrets to .env for compose.yaml, and prints the operator's token, which is stored nowhere.
set -eu
cd "$(dirname "$0")"
if [ -e .env ]; then
  echo ".env exists already, and the databases keep the passwords that they were made with." >&2
  exit 1
fi

secret() { od -An -N20 -tx1 /dev/urandom | tr -d ' \n'; }
token=$(secret)
checksum=$(command -v sha256sum || echo "shasum -a 256")

umask 077
for name in ADMIN_PASSWORD UPSTREAM_PASSWORD CODER_PASSWORD GRAFANA_PASSWORD; do
  echo "$name=$(secret)"
done >.env
echo "OPERATOR_TOKEN_SHA256=$(printf %s "$token" | $checksum | cut -d' ' -f1)" >>.env

echo "Wrote .env. The operator's token, shown only now: $token"
