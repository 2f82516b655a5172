# shellcheck shell=bash
# Installs the C++, Fortran and Python toolchains for the stack capture tests.
debian g++ gfortran python3
