# shellcheck shell=bash
# Shared functions of the scripts. Installs dependencies from Debian's packages, or from conda-forge into .tools/.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root" || exit
PATH=$PATH:/usr/sbin

# missing DESCRIPTION: reports a missing dependency. Fails if CI=true; otherwise the tests that need it are skipped.
missing() {
  echo "missing: $*" >&2
  [[ ${CI:-} != true ]]
}

# debian PACKAGE...: installs each Debian package that is not installed yet.
debian() {
  local package missing_packages=() sudo_command=()
  command -v apt-get >/dev/null || { missing "apt-get, to install: $*"; return; }
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing_packages+=("$package")
  done
  ((${#missing_packages[@]})) || return 0
  ((EUID == 0)) || sudo_command=(sudo)
  echo "installing ${missing_packages[*]}" >&2
  # The tests start their own servers on loopback, so no packaged service should start.
  { "${sudo_command[@]}" apt-get update -qq &&
    "${sudo_command[@]}" env DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 SYSTEMD_OFFLINE=1 apt-get install -qq -y --no-install-recommends "${missing_packages[@]}"; } >/dev/null ||
    missing "${missing_packages[*]}"
}

# conda NAME PACKAGE...: installs conda-forge packages into .tools/NAME, unless that prefix is complete.
conda() {
  [[ -e .tools/$1/.complete ]] && return
  command -v micromamba >/dev/null || { missing "micromamba, to install: ${*:2}"; return; }
  echo "installing ${*:2}" >&2
  rm -rf ".tools/$1"
  if micromamba create -q -y -p "$root/.tools/$1" -c conda-forge "${@:2}" >&2; then touch ".tools/$1/.complete"; else missing "${*:2}"; fi
}

# jdk VERSION: prints the home directory of JDK 8, 17 or 25, and installs that JDK if necessary.
jdk() {
  local home version_pattern="\"$1[.\"+]" conda_prefix=$root/.tools/jdk$1
  (($1 > 8)) || version_pattern='"1\.8'
  for home in ${JAVA_HOME:+"$JAVA_HOME"} /usr/lib/jvm/* "$conda_prefix/lib/jvm" "$conda_prefix"; do
    [[ -x $home/bin/javac && $("$home/bin/java" -fullversion 2>&1) =~ $version_pattern ]] && echo "$home" && return
  done
  conda "jdk$1" "openjdk=$1" || return
  for home in "$conda_prefix/lib/jvm" "$conda_prefix"; do [[ -x $home/bin/javac ]] && echo "$home" && break; done
  return 0
}

install_build_tools() {
  command -v cc >/dev/null || debian gcc libc6-dev
  command -v make >/dev/null || debian make
  command -v javac >/dev/null || debian openjdk-17-jdk-headless
  command -v mvn >/dev/null || debian maven
}

# Builds the project if a source or build file is newer than the last build.
build_if_stale() {
  local last_build_output=it-tests/target/stage/jobs/jobs.jar
  [[ -e $last_build_output && -z $(find pom.xml ./*/pom.xml agent/Makefile ./*/src -newer $last_build_output -type f -print -quit) ]] && return
  install_build_tools
  packaging/stack-tools fetch
  echo "building" >&2
  mvn -B -q -DskipTests package >&2
}

# run_staged_java JAVA_ARGUMENT...: runs Java with the class path of the staged integration tests.
run_staged_java() {
  local stage=$root/it-tests/target/stage jdk_homes
  jdk_homes=$(jdk 17):$(jdk 25):$(jdk 8)
  java -Dit.stage="$stage" -Dit.jdks="$jdk_homes" -cp "$stage/tests/classes:$stage/tests/*:$stage/stallwatch-agent.jar" "$@"
}

# Builds the release archive for this machine's architecture, and unpacks it into it-tests/target/stage/release.
stage_release() {
  local archive release_directory=it-tests/target/stage/release
  rm -rf $release_directory
  command -v micromamba >/dev/null || { missing "micromamba, to build the release archive"; return; }
  archive=$(scripts/release "$(uname -m)")
  mkdir -p $release_directory
  tar -C $release_directory --strip-components=1 -xf "$archive"
}

install_cross_compilers() {
  debian gcc-aarch64-linux-gnu libc6-dev-arm64-cross binutils
  conda sysroot-x86_64 --no-deps sysroot_linux-64=2.17 kernel-headers_linux-64=3.10
  conda sysroot-aarch64 --no-deps sysroot_linux-aarch64=2.17 kernel-headers_linux-aarch64
}
