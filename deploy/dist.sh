#!/bin/bash
# Builds dist/: an archive for this machine's platform, a .deb where dpkg-deb is installed, and checksums.
# VERSION names the release, and MAINTAINER the package's maintainer.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

# A tag such as v1.2.0 gives the version. Without one, the count of commits makes later builds sort later.
describe() {
  git describe --tags --match 'v[0-9]*' 2>/dev/null ||
    echo "0.0.0+$(git rev-list --count HEAD 2>/dev/null || echo 0).$(git rev-parse --short HEAD 2>/dev/null || echo local)"
}

version=${VERSION:-$(describe)}
version=${version#v}
if [[ ! $version =~ ^[0-9][0-9A-Za-z.+~-]*$ ]]; then
  echo "VERSION must start with a digit and have only letters, digits and . + ~ -, not: $version" >&2
  exit 2
fi

name=writegate_${version}_$(go env GOOS)_$(go env GOARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/$name" "$work/out"

build_archive() {
  CGO_ENABLED=1 go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$work/$name/writegate" ./cmd/writegate
  deploy/notices.sh >"$work/$name/THIRD_PARTY_NOTICES"
  mkdir "$work/$name/deploy"
  # The manual links to the classifier's lists.
  tar -cf - README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md docs classify/*/data | tar -xf - -C "$work/$name"
  cp -R deploy/{systemd,prometheus,grafana,kubernetes} "$work/$name/deploy"
  chmod -R u=rwX,go=rX "$work/$name"
  tar -czf "$work/out/$name.tar.gz" --owner=0 --group=0 -C "$work" "$name"
}

build_deb() {
  local root=$work/deb binary=$work/$name/writegate arch libc control
  arch=$(dpkg --print-architecture)
  libc=$(getconf GNU_LIBC_VERSION)
  install -D "$binary" "$root/usr/bin/writegate"
  install -D -m 0644 deploy/systemd/writegate.service "$root/usr/lib/systemd/system/writegate.service"
  install -d "$root"/usr/share/{doc/writegate,writegate,bash-completion/completions}
  cp -R "$work/$name"/{README.md,CHANGELOG.md,CONTRIBUTING.md,SECURITY.md,THIRD_PARTY_NOTICES,docs,classify} "$root/usr/share/doc/writegate"
  cp -R "$work/$name"/deploy/{prometheus,grafana,kubernetes} "$root/usr/share/writegate"
  ln -s ../../writegate "$root/usr/share/doc/writegate/deploy"
  "$binary" completion bash >"$root/usr/share/bash-completion/completions/writegate"

  control=$(<deploy/debian/control)
  control=${control/@VERSION@/"$version"}
  control=${control/@ARCH@/"$arch"}
  control=${control/@LIBC@/"${libc#glibc }"}
  control=${control/@MAINTAINER@/"${MAINTAINER:-writegate developers}"}
  control=${control/@SIZE@/"$(du -sk "$root" | cut -f1)"}
  install -D -t "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
  echo "$control" >"$root/DEBIAN/control"
  (cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
  dpkg-deb --root-owner-group --build "$root" "$work/out/writegate_${version}_$arch.deb" >/dev/null
}

build_archive
if [[ $OSTYPE == linux* ]] && command -v dpkg-deb >/dev/null; then
  build_deb
else
  echo "No .deb is built: that needs Linux and dpkg-deb." >&2
fi

checksum=$(command -v sha256sum || echo "shasum -a 256")
(cd "$work/out" && $checksum writegate_* >SHA256SUMS)
rm -rf dist
mv "$work/out" dist
ls -1 dist/*
