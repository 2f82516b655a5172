# shellcheck shell=bash
# Installs the dependencies of the multi-rank tests under Slurm and mpirun.
debian openmpi-bin libopenmpi-dev iproute2
