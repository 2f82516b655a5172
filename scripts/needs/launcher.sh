# shellcheck shell=bash
# Installs the compilers and interpreters of the programs that are compared with and without "stallwatch run".
debian musl-tools python3 perl make openmpi-bin libopenmpi-dev
