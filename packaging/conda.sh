# shellcheck shell=bash
# Installs the conda-forge packages whose files ship in a release, and writes their notices.
# shellcheck source=scripts/tools.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/tools.sh"

# install_packages NAME MICROMAMBA_ARGUMENT...: prints the prefix, or nothing if the packages are unavailable.
# The prefix's name has a checksum of the arguments, so a changed version never reuses an older prefix.
install_packages() {
  local name prefix metadata
  name=$1-$(cksum <<<"${*:2}" | cut -d' ' -f1)
  prefix=.tools/$name
  # Without package-info the prefix is incomplete, and conda installs it again.
  [[ -d $prefix/package-info ]] || rm -f "$prefix/.complete"
  conda "$name" "${@:2}" || return
  [[ -e $prefix/.complete ]] || return 0
  if [[ ! -d $prefix/package-info ]]; then
    # Licences and recipes are only in micromamba's package cache, which may be cleaned before the prefix is.
    mkdir "$prefix/package-info.new" || return
    for metadata in "$prefix"/conda-meta/*.json; do
      cp -rL "$(jq -r .extracted_package_dir "$metadata")/info" "$prefix/package-info.new/$(basename "$metadata" .json)" || return
    done
    mv "$prefix/package-info.new" "$prefix/package-info" || return
  fi
  echo "$prefix"
}

# get_license METADATA_FILE PACKAGE_FILE: prints the SPDX expression of one file of a package.
# conda-forge gives one licence for a whole package, which is wrong for these files.
get_license() {
  case $(jq -r .name "$1"):$2 in
    elfutils:bin/*) echo 'GPL-3.0-or-later' ;;
    elfutils:lib/*) echo 'LGPL-3.0-or-later OR GPL-2.0-or-later' ;;
    openjdk:*) echo 'GPL-2.0-only WITH Classpath-exception-2.0' ;;
    *) jq -r .license "$1" ;;
  esac
}

# write_source_offer PACKAGE_INFO_DIRECTORY OUTPUT_DIRECTORY: says where a GPL package's corresponding source is.
write_source_offer() {
  local recipe=$1/recipe/rendered_recipe.yaml
  [[ -e $recipe ]] || recipe=$1/recipe/meta.yaml
  cp -rLT "$1/recipe" "$2/recipe"
  # It lists the paths and package URLs of conda-forge's build machine, and recipe.yaml is its input.
  rm -f "$2/recipe/rendered_recipe.yaml"
  {
    cat <<TEXT
Source offer for $(basename "$1")

The complete corresponding source of this package is available to anyone at no charge. It consists of
the archives listed below, and the patches and build scripts in recipe/. Stallwatch changes no source.
If you redistribute these binaries, their licence requires that you make this source available too.

TEXT
    sed -En '/^ {0,2}source:/,/^ {0,2}build:/p' "$recipe" | sed -E '/^ {0,2}build:/,$d'
    [[ $1 != */elfutils-* ]] || printf '\nelfutils publishes its releases at https://sourceware.org/elfutils/ftp/.\n'
  } >"$2/SOURCE"
  grep -q 'sha256: ' "$2/SOURCE" || { echo "$recipe names no source archive" >&2 && return 1; }
}

# add_notices PREFIX LEGAL_DIRECTORY PACKAGE_FILE SHIPPED_FILE...
# Records that each SHIPPED_FILE (relative to LEGAL_DIRECTORY's parent) is from the package that has PACKAGE_FILE.
# It copies that package's licences, and appends to README and to components.jsonl, which packaging/sbom reads.
add_notices() {
  local prefix=$1 legal_directory=$2 metadata package license file
  metadata=$(grep -lF "\"$3\"" "$prefix"/conda-meta/*.json)
  package=$(basename "$metadata" .json)
  license=$(get_license "$metadata" "$3")
  local info=$prefix/package-info/$package output_directory=$legal_directory/$package

  mkdir -p "$output_directory"
  [[ ! -d $info/licenses ]] || cp -rLT "$info/licenses" "$output_directory"
  jq -r '.files[] | select(startswith("share/licenses/"))' "$metadata" | while read -r file; do
    cp -L "$prefix/$file" "$output_directory/"
  done
  [[ -n $(ls "$output_directory") ]] || { echo "package $package has no licence file" >&2 && return 1; }
  [[ $license != *GPL* ]] || write_source_offer "$info" "$output_directory"
  # The packages of elfutils and of GCC's libraries omit the text of the GPL.
  [[ $license != *GPL-3* ]] || cp /usr/share/common-licenses/GPL-3 "$output_directory/"

  for file in "${@:4}"; do echo "$file: $package, $license"; done >>"$legal_directory/README"
  jq -c --arg license "$license" '{name, version, build, subdir, $license, files: $ARGS.positional}' "$metadata" \
    --args "${@:4}" >>"$legal_directory/components.jsonl"
}
