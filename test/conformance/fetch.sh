# Puts the tests of the installed PostgreSQL's Debian source package in a new directory, with the C
# functions that they load in lib/. apt keeps its lists of sources there too, so the machine's stay as they are.
# Arguments: the server's package, its version, the server's lib directory, the new directory.
set -euo pipefail
readonly package=$1 version=$2 libdir=$3 target=$4
readonly major=${package#postgresql-}

work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial parts tests/lib

# A line of madison's reads: package | version | URI suite/component architecture Packages
apt-cache madison "$package" |
  awk -v version="$version" '$3 == version && $NF == "Packages" { sub("/", " ", $6); print "deb-src", $5, $6 }' >sources.list
if [[ ! -s sources.list ]]; then
  echo "apt does not offer $package $version, which is installed. Run apt-get update, and upgrade the package." >&2
  exit 1
fi
private=(-qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/parts"
  -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work")
chmod 755 "$work"
apt-get "${private[@]}" update
apt-get "${private[@]}" source --download-only "$package=$version"
tar -xf ./*.orig.tar.* -C tests --strip-components=3 --wildcards '*/src/test/regress' '*/src/test/isolation'

# The headers are unpacked and not installed, because their package depends on LLVM.
apt-get -qq download "postgresql-server-dev-$major=$version"
dpkg-deb --extract ./*.deb headers
"${CC:-gcc}" -shared -fPIC -fwrapv -fno-strict-aliasing -D_GNU_SOURCE -I"headers/usr/include/postgresql/$major/server" \
  -o tests/lib/regress.so tests/regress/regress.c
cp "$libdir"/{autoinc,refint}.so tests/lib

chmod -R a+rX tests
mv -T tests "$target"
